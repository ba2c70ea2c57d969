package dataplane

import (
	"slices"
	"time"
)

// A move waits this long for a silent destination to answer what it was sent.
// Then the messages go again by the new route: duplicates, at worst.
const (
	movePatience   = time.Second
	revertPatience = 100 * time.Millisecond
)

// move is a feed's change from its lanes to the next.
type move struct {
	moving bool
	next   []*lane
	// draining is true once the old lanes take no more: arrivals are parked,
	// and awaited deliveries are still with their destinations.
	draining bool
	awaited  int
	parked   []parkedArrival
}

type parkedArrival struct {
	arrival *Arrival
	others  []*feed
}

// retarget sets the lanes that a feed should have.
func (f *feed) retarget(lanes []*lane) {
	switch {
	case len(f.lanes) == 0 && !f.draining:
		f.lanes, f.move = lanes, move{}
	case f.draining || !slices.Equal(f.lanes, lanes):
		f.moving, f.next = true, lanes
	default:
		f.move = move{}
	}
}

// nextIsReachable reports whether every destination that the move would add is connected.
func (f *feed) nextIsReachable() bool {
	for _, l := range f.next {
		for _, destination := range l.destinations {
			inUse := slices.ContainsFunc(f.lanes, func(old *lane) bool { return slices.Contains(old.destinations, destination) })
			if !inUse && !destination.outlet.up.Load() {
				return false
			}
		}
	}
	return true
}

// advanceMove takes back from the departing lanes what has not been sent, and
// finishes the move unless there are answers worth waiting for.
func (in *intake) advanceMove(f *feed, now time.Duration) {
	f.draining, f.awaited = true, 0
	// Newest first, stopping at one that is on the wire: what is taken back is
	// then a tail of the stream, and sending it afterwards keeps the order.
	var onWire []*lane
	for d := f.deliveries.tail; d != nil; d = d.prev {
		d.awaited = false
		l := d.lane
		if !d.withdrawn && slices.Contains(f.next, l) {
			continue
		}
		if force := l.stillFor(now) > l.patience(); force || !slices.Contains(onWire, l) {
			l.withdraw(d, force)
		}
		if d.open > 0 || !d.withdrawn {
			d.awaited = true
			f.awaited++
			if !slices.Contains(onWire, l) {
				onWire = append(onWire, l)
			}
		}
	}
	if f.awaited == 0 {
		in.finishMove(f)
	}
}

func (l *lane) patience() time.Duration {
	if l.trial {
		return revertPatience
	}
	return movePatience
}

// withdraw closes a delivery's unsent dispatches, and with force the unanswered ones too.
func (l *lane) withdraw(d *delivery, force bool) {
	if !d.admitted {
		d.withdrawn = true
	}
	for x := d.dispatches; x != nil; x = x.sibling {
		if x.closed || !x.recall(force) {
			continue
		}
		x.closed, d.withdrawn = true, true
		l.forgetFailure(x)
		d.open--
	}
}

// recall reports whether the dispatch will not be sent, or with force, not sent again.
func (x *Dispatch) recall(force bool) bool {
	for !x.state.CompareAndSwap(dispatchQueued, dispatchFinished) {
		if !force {
			return false
		}
		if x.state.CompareAndSwap(dispatchSent, dispatchAbandoned) || x.state.Load() == dispatchFinished {
			break
		}
	}
	return true
}

// finishMove switches a feed's lanes, and sends what was withdrawn and then what was parked.
func (in *intake) finishMove(f *feed) {
	now, old, parked := uptime(), f.lanes, f.parked
	f.lanes, f.move = f.next, move{}
	withdrawn := f.takeWithdrawn()
	var rehomed *Arrival
	for _, d := range withdrawn {
		if successor := laneOf(f.lanes, d.lane.route.id); successor != nil {
			successor.offer(d.arrival, f, d.served, now)
		} else if d.arrival != rehomed {
			in.rehome(d, old, now)
			rehomed = d.arrival
		}
		in.release(d.arrival)
	}
	for _, p := range parked {
		if len(f.lanes) == 0 {
			in.routeByTopic(p.arrival, now)
		} else {
			in.enter(p.arrival, f, p.others, now)
		}
		in.release(p.arrival)
	}
	tidy(old, len(withdrawn) > 0)
	in.session.plane.poke.raise()
}

func (f *feed) takeWithdrawn() (withdrawn []*delivery) {
	for d := f.deliveries.head; d != nil; d = d.next {
		if d.withdrawn {
			withdrawn = append(withdrawn, d)
		}
	}
	for _, d := range withdrawn {
		d.lane.remove(d)
	}
	return withdrawn
}

// tidy clears withdrawn deliveries out of the lanes' backlogs and their destinations' queues.
func tidy(lanes []*lane, anyWithdrawn bool) {
	if !anyWithdrawn {
		return
	}
	for _, l := range lanes {
		l.fill()
		for _, destination := range l.destinations {
			if !destination.outlet.up.Load() {
				destination.outlet.sweep()
			}
		}
	}
}

// rehome places a held message whose route is gone.
func (in *intake) rehome(d *delivery, old []*lane, now time.Duration) {
	f, placed := d.feed, false
	for _, l := range f.lanes {
		if !hasRoute(old, l.route.id) {
			l.counters.received.Add(1)
			l.offer(d.arrival, f, d.served, now)
			placed = true
		}
	}
	switch {
	case placed:
	case len(f.lanes) == 0:
		in.routeByTopic(d.arrival, now)
	case d.lane.trial:
		// The confirmed routes had the message too, which is all that the confirmed config asks.
	default:
		in.bury(burial{arrival: d.arrival, lane: d.lane, failure: failNoRoute})
	}
}

// abandon leaves to the source every held message that it will send again.
func (in *intake) abandon() {
	leave := func(a *Arrival) {
		a.declined = ErrStopping
		in.release(a)
	}
	for _, f := range in.feeds {
		if f.draining {
			for d := f.deliveries.head; d != nil; d = d.next {
				d.lane.withdraw(d, true)
				d.awaited = false
			}
			in.finishMove(f)
		}
		for d := f.deliveries.head; d != nil; d = d.next {
			if !d.arrival.unrepeatable {
				d.lane.withdraw(d, true)
			}
		}
		withdrawn := f.takeWithdrawn()
		for _, d := range withdrawn {
			leave(d.arrival)
		}
		tidy(f.lanes, len(withdrawn) > 0)
	}
	in.strays = slices.DeleteFunc(in.strays, func(a *Arrival) bool {
		if !a.unrepeatable {
			leave(a)
		}
		return !a.unrepeatable
	})
}
