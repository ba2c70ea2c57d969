package dataplane

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// route is a compiled route. It never changes, and refers to sessions only by
// identity, so one that survives many rollouts keeps no old plan alive.
type route struct {
	id, receiverID string
	policy         config.Policy
	subs           []Subscription
	bindings       []*binding
	spec           routeSpec
}

// routeSpec is everything in a config that a route's behaviour depends on.
type routeSpec struct {
	Route    config.Route
	Receiver config.Receiver
	Source   endpointSettings
	Bindings []bindingSpec
}

type bindingSpec struct {
	Binding     config.Binding
	Sender      config.Sender
	Destination endpointSettings
}

// binding is a compiled binding of one route.
type binding struct {
	id string
	// index is its place in the route's list.
	index       int
	destination string
	target      Target
	address     address
	timeout     time.Duration
}

func (r *route) sameAs(other *route) bool {
	return other != nil && (r == other || reflect.DeepEqual(&r.spec, &other.spec))
}

// prepare turns an arrival into the message to send and the bindings to send it to.
func (r *route) prepare(a *Arrival) (*Message, []*binding, *Failure) {
	m := &a.Message
	if a.FullSize > 0 {
		err := fmt.Errorf("the payload of %d bytes is over the source's max_payload_bytes", a.FullSize)
		return m, nil, &Failure{CategoryRejected, CodeTooLarge, err}
	}
	if len(m.Headers) > 0 && !r.spec.Route.TrustBridgeHeaders {
		m = m.Without(isReserved)
	}
	if r.spec.Route.DispatchMode == config.FanOut {
		return m, r.bindings, nil
	}
	return m, r.bindings[:1], nil
}

// filterFor picks the filter whose wildcards the addresses mean. It differs from
// the one that brought the message when the route has taken over from another version.
func (r *route) filterFor(brought *Subscription, topic string) (_ Filter, own bool) {
	if slices.ContainsFunc(r.subs, func(sub Subscription) bool { return sub.Key == brought.Key }) {
		return brought.Filter, true
	}
	for _, sub := range r.subs {
		if sub.Filter != nil && sub.Filter.Match(topic) {
			return sub.Filter, true
		}
	}
	return brought.Filter, false
}

// drops reports whether the policy discards such a failure rather than dead-letter it.
func (r *route) drops(failure *Failure) bool {
	switch failure.Category {
	case CategoryUnrouted:
		return false
	case CategoryExpired:
		return r.policy.OnExpired == config.Drop
	default:
		return r.policy.OnPermanentFailure == config.Drop
	}
}

func (b *binding) addressFor(m *Message, filter Filter) (string, *Failure) {
	rendered, err := b.address.render(m, filter)
	if err == nil && !b.address.fixed() {
		err = b.checkRendered(rendered)
	}
	if err != nil {
		return "", &Failure{CategoryRejected, CodeInvalidAddress, err}
	}
	return rendered, nil
}

func (b *binding) checkRendered(rendered string) error {
	if rendered == "" {
		return errors.New("the address came out empty")
	}
	if b.target.CheckAddress == nil {
		return nil
	}
	return b.target.CheckAddress(rendered, b.address[0].kind != partLiteral)
}
