package dataplane

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// route is a compiled route. It never changes, and refers to sessions only by
// identity, so one that survives many rollouts keeps no old plan alive.
type route struct {
	id, receiverID string
	policy         config.Policy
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

// drops reports whether the policy discards such a failure rather than dead-letter it.
func (r *route) drops(failure *Failure) bool {
	if failure.Category == CategoryExpired {
		return r.policy.OnExpired == config.Drop
	}
	return r.policy.OnPermanentFailure == config.Drop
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
