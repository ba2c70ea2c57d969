package listener

import (
	"context"
	"errors"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const subscriptionKey = "inbound"

var via = []uint32{dataplane.TagOf(subscriptionKey)}

// Receiver is the part of a dataplane.Endpoint that is the same for every receiver that listens.
type Receiver struct {
	// Identity is the port or path, so that a renamed receiver keeps its clients and messages.
	Identity string
}

// Traits implements dataplane.Endpoint. A producer that gets no answer sends again.
func (r Receiver) Traits() dataplane.Traits {
	return dataplane.Traits{Identity: r.Identity, Redelivers: true, Overflow: dataplane.OverflowDecline}
}

// Subscriptions implements dataplane.Endpoint.
func (Receiver) Subscriptions(r *config.Receiver) ([]dataplane.Subscription, error) {
	if len(r.Topics) > 0 {
		return nil, errors.New("this receiver takes all that is sent to it: remove topics, and choose with a resolver or a filter")
	}
	return []dataplane.Subscription{{Key: subscriptionKey, QoS: 1}}, nil
}

var errOnlyReceives = errors.New("a receiver cannot send")

// Target implements dataplane.Endpoint.
func (Receiver) Target(*config.Sender) (dataplane.Target, error) {
	return dataplane.Target{}, errOnlyReceives
}

// NewSource returns a connection that, once subscribed, leads from a service's door to an inlet.
func NewSource[S Service](service S, door *Door, inlet dataplane.Inlet) dataplane.Conn {
	return &source[S]{Tenure: Tenure[S]{Service: service}, door: door, inlet: inlet}
}

type source[S Service] struct {
	Tenure[S]
	door  *Door
	inlet dataplane.Inlet
	// closed is guarded by door.passing.
	closed bool
}

func (s *source[S]) Subscribe(_ context.Context, subs []dataplane.Subscription) []error {
	s.lead(s.inlet, false)
	return make([]error, len(subs))
}

func (s *source[S]) Unsubscribe(context.Context, []string) error {
	s.lead(nil, false)
	return nil
}

func (s *source[S]) Close(ctx context.Context, farewell dataplane.Farewell) {
	s.lead(nil, true)
	s.Tenure.Close(ctx, farewell)
}

func (s *source[S]) lead(inlet dataplane.Inlet, closing bool) {
	s.door.passing.Lock()
	defer s.door.passing.Unlock()
	if !s.closed {
		s.closed = closing
		s.door.setInlet(inlet)
	}
}

func (*source[S]) SendWindow() int                  { return 1 }
func (*source[S]) Send([]*dataplane.Dispatch) error { return errOnlyReceives }
