package dataplane

import (
	"slices"
	"sync"
	"time"
)

// roomPatience is how long a source's reads pause for memory that is not being freed.
const roomPatience = 250 * time.Millisecond

// intake is the receiving side of a session: it holds each arrival until every
// route is done with it, and bounds what is held. It outlives connections.
type intake struct {
	session *session
	// room is raised when memory is freed, and refetch when a reconnect should fetch what was declined.
	room, refetch signal
	// resubscribe is raised when a feed's wish changes.
	resubscribe signal

	mu     sync.Mutex
	traits Traits
	router
	pause
	lanes map[*route]*lane
	// touched are the outlets to wake on unlocking.
	touched []*outlet

	unsettled, bytes int
	// unrepeatable counts the unsettled arrivals that the source would not send again.
	unrepeatable       int
	arrivals, position uint64
	// heardAt is the time of the last arrival, and emptied counts the times that none was left unsettled.
	heardAt time.Duration
	emptied uint64
	// wanted is the size of the arrival that waits for room.
	wanted int
	// starved is true from a fruitless wait for memory until some is freed.
	starved bool
	// declining is true from the first arrival declined for a refetch until the reconnect.
	declining    bool
	declinedSize int
	closed       bool
	shed         uint64
}

// inlet is one connection's way into an intake.
type inlet struct {
	intake  *intake
	closing chan struct{}
}

func (i inlet) Deliver(batch ...*Arrival) {
	sole, paced := i.take(batch)
	clear(batch) // or a source that waits would keep it in memory
	if sole != nil {
		sole.sendOrWake()
	}
	if paced {
		sole.pace(i.closing)
	}
}

// take returns the outlet that got the whole batch, if one did, without waking it. The source should keep
// pace with it, but one that also sends cannot pause, and best effort is left to the memory budget, which counts its drops.
func (i inlet) take(batch []*Arrival) (sole *outlet, paced bool) {
	in, now := i.intake, uptime()
	in.mu.Lock()
	defer in.unlock()
	for _, a := range batch {
		in.arrivals++
		a.at, a.number, a.size, in.heardAt = now, in.arrivals, a.footprint(), now
		if err := in.makeRoom(a, i.closing); err != nil {
			in.decline(a, err)
			continue
		}
		in.unsettled++
		in.bytes += a.size
		if !a.BestEffort {
			in.position++
		}
		if in.wouldLose(a) {
			a.unrepeatable = true
			in.unrepeatable++
		}
		a.position, a.holds = in.position, 1
		in.route(a, now)
		in.release(a)
	}
	if len(in.touched) != 1 {
		return nil, false
	}
	sole, in.touched[0], in.touched = in.touched[0], nil, in.touched[:0]
	return sole, in.unrepeatable == 0 && !in.session.sending()
}

func (in *intake) wouldLose(a *Arrival) bool { return a.BestEffort || !in.traits.Redelivers }

// makeRoom says whether an arrival can be held. It pauses the source while
// memory is being freed, unless the answers that would free it come over the
// very connection that is paused.
func (in *intake) makeRoom(a *Arrival, closing <-chan struct{}) error {
	for {
		mustWait := in.traits.Overflow == OverflowWait && !a.BestEffort
		switch {
		case in.closed:
			return ErrStopping
		case in.declining && !a.BestEffort:
			return ErrNoRoom
		case in.bytes == 0 || in.bytes+a.size <= in.traits.MemoryBudget:
			return nil
		case !mustWait && (in.starved || in.session.sending()):
			return ErrNoRoom
		}
		held := in.bytes
		in.wanted = a.size
		in.unlock()
		woken, timedOut := awaitBriefly(in.room, closing)
		in.mu.Lock()
		in.wanted = 0
		if !woken && !timedOut {
			return ErrStopping
		}
		in.starved = timedOut && in.bytes >= held
	}
}

func (in *intake) decline(a *Arrival, err error) {
	if a.BestEffort {
		in.shed++
	} else if in.traits.Overflow == OverflowRefetch && !in.declining {
		in.declinedSize = a.size
		in.declining = true // taking a later one would put it ahead of this one
		in.noteRoom()
	}
	if a.Settler != nil {
		a.Settler.Settle(err)
	}
}

// release drops one hold on an arrival, and acks it with the last.
func (in *intake) release(a *Arrival) {
	if a.holds--; a.holds > 0 {
		return
	}
	if in.unsettled--; in.unsettled == 0 {
		in.emptied++
	}
	in.bytes -= a.size
	if a.unrepeatable {
		in.unrepeatable--
	}
	if a.Settler != nil {
		a.Settler.Settle(a.declined)
	}
	in.starved = false
	in.noteRoom()
}

// noteRoom wakes a paused source only once a batch would fit, and refetches only once much would.
func (in *intake) noteRoom() {
	budget := in.traits.MemoryBudget
	if used := in.bytes + in.wanted; in.wanted > 0 && (in.bytes == 0 || used <= budget-budget/16) {
		in.room.raise()
	}
	if in.declining && !in.closed && in.bytes <= max(min(budget/2, budget-in.declinedSize), 0) {
		in.refetch.raise()
	}
}

// crowdedBehind reports whether half the source's window has arrived since a
// position. Acks go in order, so a message held there is close to stopping the
// source, and brokers drop what then overflows.
func (in *intake) crowdedBehind(position uint64) bool {
	window := uint64(in.traits.ReceiveWindow)
	return !in.traits.patient && (window > 0 && 2*(in.position-position+1) > window || 2*in.bytes > in.traits.MemoryBudget)
}

func (in *intake) send(x *Dispatch) {
	x.sendable = true
	x.outlet.push(x)
	if n := len(in.touched); n == 0 || in.touched[n-1] != x.outlet {
		in.touched = append(in.touched, x.outlet)
	}
}

// unlock releases the mutex and wakes the outlets that got work, so that a batch is written as one.
func (in *intake) unlock() {
	for i, o := range in.touched {
		o.wake.raise()
		in.touched[i] = nil
	}
	in.touched = in.touched[:0]
	in.mu.Unlock()
}

// answered takes a dispatch's outcome from its outlet.
func (in *intake) answered(x *Dispatch, failure *Failure) {
	in.mu.Lock()
	switch l := x.delivery.lane; {
	case x.closed: // a move stopped waiting for it
	case failure == nil:
		l.succeed(x)
	case x.delivery.withdrawn:
		l.close(x) // the next route decides its fate
	default:
		l.fail(x, failure)
	}
	in.unlock()
}

// bury holds an arrival until the dead-letter store has it.
func (in *intake) bury(b burial) {
	b.intake = in
	b.arrival.holds++
	in.session.plane.undertaker.add(b)
}

// reopen prepares for a new connection.
func (in *intake) reopen(traits Traits) inlet {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.traits, in.declining, in.last = traits, false, copies{}
	select {
	case <-in.refetch:
	default:
	}
	return inlet{intake: in, closing: make(chan struct{})}
}

// settleFailures ends the wait of failed dispatches: those that a trial held
// are judged afresh now that it is over, and retries give way before they stop the source.
func (in *intake) settleFailures() {
	free := func(l *lane) bool { return l.failing > 0 && !l.onTrial() }
	var due []*Dispatch
	for _, f := range in.feeds {
		if !slices.ContainsFunc(f.lanes, free) {
			continue
		}
		for d := f.deliveries.head; d != nil; d = d.next {
			for x := d.dispatches; x != nil && free(d.lane); x = x.sibling {
				if x.failure != nil && (!x.failure.retryable() || in.crowdedBehind(d.arrival.position)) {
					due = append(due, x)
				}
			}
		}
	}
	for _, x := range due {
		switch l := x.delivery.lane; {
		case x.closed:
		case x.sendable && !x.failure.retryable():
			l.resend(x)
		default:
			l.giveUp(x, x.failure)
		}
	}
}
