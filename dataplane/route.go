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
//
// A shared_outbox route becomes one that stores into a queue for each binding,
// and one that drains each queue.
type route struct {
	// id is unique in a plan; name is the config's id for it.
	id, name   string
	receiverID string
	source     string
	policy     config.Policy
	subs       []Subscription
	steps      []step
	resolve    resolver
	bindings   []*binding
	// mark and sourcePlace go into the trails of its messages.
	mark, sourcePlace uint64

	stores, drains bool
	// onlyBinding is the binding of a route that drains.
	onlyBinding string
	spec        routeSpec
}

// step is a processor of a route.
type step struct {
	Processor
	entry config.Processor
}

// routeSpec is everything in a config that a route's behaviour depends on.
type routeSpec struct {
	Route      config.Route
	Receiver   config.Receiver
	Source     endpointSettings
	Bindings   []bindingSpec
	Processors []config.Processor
	Limits     QueueLimits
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
	// place is zero for a destination from which messages cannot come back.
	place uint64
	// stores is true when the destination is the outbox, and the address is for later.
	stores      bool
	marksResend bool
}

func (r *route) sameAs(other *route) bool {
	return other != nil && (r == other || reflect.DeepEqual(&r.spec, &other.spec))
}

// binding returns the binding with an id as a list, or nil.
func (r *route) binding(id string) []*binding {
	if at := slices.IndexFunc(r.bindings, func(b *binding) bool { return b.id == id }); at >= 0 {
		return r.bindings[at : at+1]
	}
	return nil
}

// prepare turns a delivery's arrival into the message to send and the bindings
// to send it to. An error is a *Failure or a *Busy.
func (r *route) prepare(d *delivery) (*Message, []*binding, error) {
	a := d.arrival
	m, chosen := &a.Message, ""
	switch {
	case !r.chooseFilter(d) && d.feed.unconfirmed, len(r.bindings) == 0:
		return m, nil, failNoRoute
	case a.FullSize > 0:
		return m, nil, Rejected(CodeTooLarge, fmt.Errorf("the payload of %d bytes is over the source's max_payload_bytes", a.FullSize))
	case !m.Processed:
		if failure := d.trail.begin(r, d.arrival); failure != nil {
			return m, nil, failure
		}
		var err error
		if m, chosen, err = r.process(d, r.admitHeaders(a)); err != nil {
			return m, nil, err
		}
	}
	if injected := a.injection(); injected != nil && injected.bindingID != "" {
		chosen = injected.bindingID
	}
	var bindings []*binding
	if chosen != "" {
		bindings = r.binding(chosen)
	} else {
		bindings = r.resolve(m, r.bindings)
	}
	if len(bindings) == 0 {
		return m, nil, failNoBinding
	}
	return m, bindings, nil
}

func (r *route) admitHeaders(a *Arrival) *Message {
	switch injected := a.injection(); {
	case len(a.Headers) == 0:
		return &a.Message
	case injected != nil && injected.trusted, injected == nil && r.spec.Route.TrustBridgeHeaders:
		return a.Without(isInternal)
	default:
		return a.Without(isReserved)
	}
}

func (r *route) process(d *delivery, m *Message) (_ *Message, binding string, _ error) {
	if len(r.steps) == 0 {
		return m, "", nil
	}
	w := &Work{Message: *m, RouteID: r.name}
	for _, s := range r.steps {
		if err := guarded(func() error { return s.Process(w) }); err != nil {
			w.tell(ErrNoOutcome)
			return m, "", s.classify(err)
		}
	}
	d.work = w
	return &w.Message, w.Binding, nil
}

func (s step) classify(err error) error {
	if errors.Is(err, ErrFiltered) {
		return failFiltered
	}
	named := fmt.Errorf("processor %q: %w", s.entry.ID, err)
	if busy, wait := errors.AsType[*Busy](err); wait {
		return &Busy{busy.RetryAfter, named}
	}
	if failure, coded := errors.AsType[*Failure](err); coded {
		return Rejected(failure.Code, named)
	}
	return Rejected(CodeInvalidPayload, named)
}

// chooseFilter picks the filter whose wildcards the addresses mean, and reports
// whether the route asks for such a message. It differs from the one that brought
// the message when the route has taken over from another version.
func (r *route) chooseFilter(d *delivery) (wanted bool) {
	a, brought := d.arrival, &d.feed.sub
	if a.origin == nil && slices.ContainsFunc(r.subs, func(sub Subscription) bool { return sub.Key == brought.Key }) {
		d.filter = brought.Filter
		return true
	}
	if d.filter = r.matchingFilter(a.Topic); d.filter != nil {
		return true
	}
	if a.origin != nil {
		d.filter = a.origin.filter
		return true
	}
	d.filter = brought.Filter
	return false
}

func (r *route) matchingFilter(topic string) Filter {
	for _, sub := range r.subs {
		if sub.Filter != nil && sub.Filter.Match(topic) {
			return sub.Filter
		}
	}
	return nil
}

// drops reports whether the policy discards such a failure rather than dead-letter it.
func (r *route) drops(failure *Failure) bool {
	switch failure.Category {
	case CategoryUnrouted:
		return false
	case CategoryDiscarded:
		return true
	case CategoryExpired:
		return r.policy.OnExpired == config.Drop
	case CategoryFiltered:
		return r.policy.OnFiltered == config.Drop
	default:
		return r.policy.OnPermanentFailure == config.Drop
	}
}

func (b *binding) addressFor(m *Message, d *delivery) (string, *Failure) {
	if b.stores && len(d.trail.before) == 0 {
		return "", nil // rendered when it is sent, so that a corrected address applies to the backlog
	}
	rendered, err := b.address.render(m, d.filter)
	if err == nil && !b.address.fixed() {
		err = b.checkRendered(rendered)
	}
	switch {
	case err == nil && d.trail.visited(b.place, rendered):
		return "", failLooped
	case err != nil && !b.stores:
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
