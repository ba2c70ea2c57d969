package dataplane

import (
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// An arrival becomes one delivery for each route that takes it, and a delivery
// one dispatch for each binding. The first of each is stored inline, so the
// usual message costs one allocation. Unless noted, the source's intake.mu
// guards all three.

type arrivalState struct {
	at time.Duration
	// number counts the source's arrivals up to this one, and position the reliable ones.
	number, position uint64
	size             int
	// holds counts what must still happen before the source is acked.
	holds int
	// declined is set when we let go of the message and leave it to the source.
	declined     error
	unrepeatable bool
	// checksum is that of the payload, if summed. Neither changes after Deliver.
	summed   bool
	checksum uint64
	// origin is nil for a message that is fresh from a transport.
	origin *origin
	first  delivery
}

// origin is what the runtime knows of a message that it stored or was handed.
type origin struct {
	// filter stands in for that of the feed, and may be nil.
	filter Filter
	queue  string
	// injection is set for a message from an operator.
	injection *injection
}

// delivery is an arrival on its way through one route.
type delivery struct {
	arrival *Arrival
	feed    *feed
	lane    *lane
	// prev and next link the feed's deliveries in order of arrival.
	prev, next *delivery
	since      time.Duration
	// served lists the bindings that are done with, so that a move skips them.
	served     []string
	dispatches *Dispatch
	// open counts the dispatches that have no outcome yet.
	open int
	// admitted is true while the delivery counts against max_in_flight.
	admitted bool
	// withdrawn is true once a move has taken it from its lane.
	withdrawn bool
	// awaited is true while a move waits for its answers.
	awaited bool
	// failure is the first that was final.
	failure *Failure
	filter  Filter
	// work is set when processors are watching for the outcome.
	work  *Work
	trail trail
	first Dispatch
}

// Dispatch is a message to be sent to one address.
type Dispatch struct {
	Message *Message
	Address string

	delivery *delivery
	binding  *binding
	outlet   *outlet
	sibling  *Dispatch
	// failure is set while the dispatch waits for a retry or for a trial's outcome.
	failure  *Failure
	attempts int
	// spent is the time that its attempts and the pauses between them took, which leaves outages out.
	spent time.Duration
	// sendable is true once it has an address.
	sendable bool
	closed   bool

	state atomic.Int32
	// sentAt and kills are guarded by outlet.mu.
	kills  int32
	sentAt time.Duration
}

const (
	dispatchQueued = iota
	dispatchSent
	// dispatchAbandoned is sent and unanswered, and its route has stopped waiting.
	dispatchAbandoned
	dispatchFinished
)

// Settings are those of the sender's Target.
func (d *Dispatch) Settings() config.Options { return d.binding.target.Settings }

// Done reports the outcome: nil once the destination has the message, a
// Failure when the message is at fault, ErrDiscarded, or any other error for an outage.
func (d *Dispatch) Done(err error) {
	if failure, settled := d.outlet.answer(d, err); settled {
		d.delivery.lane.intake.answered(d, failure)
	}
}

func (a *Arrival) newDelivery() *delivery {
	if a.first.arrival == nil {
		return &a.first
	}
	return new(delivery)
}

// newDispatch opens a dispatch. The binding is nil for a message that failed before one was chosen.
func (d *delivery) newDispatch(m *Message, b *binding) *Dispatch {
	x := &d.first
	if d.dispatches != nil {
		x = new(Dispatch)
	}
	x.Message, x.binding, x.delivery = m, b, d
	if b != nil {
		x.outlet = &d.lane.destinations[b.index].outlet
	}
	x.sibling, d.dispatches = d.dispatches, x
	d.open++
	return x
}

// deliveryList is an intrusive list, oldest first.
type deliveryList struct{ head, tail *delivery }

func (l *deliveryList) push(d *delivery) {
	if d.prev = l.tail; l.tail == nil {
		l.head = d
	} else {
		l.tail.next = d
	}
	l.tail = d
}

func (l *deliveryList) remove(d *delivery) {
	if d.prev == nil {
		l.head = d.next
	} else {
		d.prev.next = d.next
	}
	if d.next == nil {
		l.tail = d.prev
	} else {
		d.next.prev = d.prev
	}
	d.prev, d.next = nil, nil
}
