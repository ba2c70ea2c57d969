package dataplane

import (
	"cmp"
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
	// draining is true once the old lanes take no more.
	draining bool
}

// pause is an intake's state while any of its feeds drains. They finish
// together, since a change of filter moves one topic from feed to feed.
type pause struct {
	paused bool
	// awaited counts the deliveries that are still with their destinations.
	awaited int
	parked  []*Arrival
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

// yieldToHeirs starts a move on each dropped feed that holds messages, so that
// those which a planned filter now takes go ahead of its later arrivals.
func (in *intake) yieldToHeirs() {
	for _, f := range in.feeds {
		if !f.planned && !f.draining && f.deliveries.head != nil {
			f.move = move{moving: true, next: f.lanes, draining: true}
		}
	}
}

// advanceMoves starts the moves that are due, takes back from the departing
// lanes what has not been sent, and finishes unless answers are worth waiting for.
// In a trial, the old route serves until the new one can.
func (in *intake) advanceMoves(now time.Duration, trial bool) (unfinished bool) {
	in.awaited = 0
	for _, f := range in.feeds {
		if f.draining = f.moving && (f.draining || !trial || f.nextIsReachable()); f.draining {
			in.paused = true
			in.withdrawFrom(f, now)
		}
	}
	if in.paused && in.awaited == 0 {
		in.finishMoves()
	}
	return slices.ContainsFunc(in.feeds, func(f *feed) bool { return f.moving })
}

// withdrawFrom goes newest first, and stops at a delivery that is on the wire:
// what it takes back is then a tail of the stream, and sending that afterwards keeps the order.
func (in *intake) withdrawFrom(f *feed, now time.Duration) {
	var onWire []*lane
	for d := f.deliveries.tail; d != nil; d = d.prev {
		d.awaited = false
		l := d.lane
		inherited := !f.planned && in.heir(l.route.id, d.arrival.Topic) != nil
		if !d.withdrawn && !inherited && slices.Contains(f.next, l) {
			continue
		}
		// A removed route that works finishes its messages, since nothing else would.
		finishing := !inherited && !l.trial && l.destinationsUp() && !hasRoute(f.next, l.route.id) && !addsRoute(f.next, f.lanes)
		if force := l.stillFor(now) > l.patience(); force || !finishing && !slices.Contains(onWire, l) {
			l.withdraw(d, force)
		}
		if d.open > 0 || !d.withdrawn {
			d.awaited = true
			in.awaited++
			if !slices.Contains(onWire, l) {
				onWire = append(onWire, l)
			}
		}
	}
}

func addsRoute(lanes, old []*lane) bool {
	return slices.ContainsFunc(lanes, func(l *lane) bool { return !hasRoute(old, l.route.id) })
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

// finishMoves switches the draining feeds' lanes, and sends what was withdrawn and then what was parked.
func (in *intake) finishMoves() {
	now, parked := uptime(), in.parked
	in.pause = pause{}
	var withdrawn []*delivery
	old := map[*feed][]*lane{}
	for _, f := range in.feeds {
		if f.draining {
			withdrawn = append(withdrawn, f.takeWithdrawn()...)
			old[f] = f.lanes
			f.lanes, f.move = f.next, move{}
		}
	}
	slices.SortStableFunc(withdrawn, func(a, b *delivery) int { return cmp.Compare(a.arrival.number, b.arrival.number) })
	var rehomed *Arrival
	for _, d := range withdrawn {
		if f, successor := in.successor(d); successor != nil {
			successor.offer(d.arrival, f, d.served, now)
		} else if d.arrival != rehomed {
			in.rehome(d, old[d.feed], now)
			rehomed = d.arrival
		}
		in.release(d.arrival)
	}
	for _, a := range parked {
		in.route(a, now)
		in.release(a)
	}
	tidy(withdrawn)
	in.session.plane.poke.raise()
}

// successor finds the lane that now has a withdrawn delivery's route.
func (in *intake) successor(d *delivery) (*feed, *lane) {
	f, id := d.feed, d.lane.route.id
	if !f.planned {
		if heir := in.heir(id, d.arrival.Topic); heir != nil && hasRoute(heir.lanes, id) {
			f = heir
		}
	}
	return f, laneOf(f.lanes, id)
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

// tidy clears withdrawn deliveries out of their lanes' backlogs and their destinations' queues.
func tidy(withdrawn []*delivery) {
	lanes := map[*lane]bool{}
	for _, d := range withdrawn {
		lanes[d.lane] = true
	}
	for l := range lanes {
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
	switch f := d.feed; {
	case d.arrival.injection() != nil: // it was meant for that route alone
	case addsRoute(f.lanes, old):
		for _, l := range f.lanes {
			if !hasRoute(old, l.route.id) {
				l.received()
				l.offer(d.arrival, f, d.served, now)
			}
		}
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
	if in.paused {
		for _, f := range in.feeds {
			for d := f.deliveries.head; d != nil && f.draining; d = d.next {
				d.lane.withdraw(d, true)
				d.awaited = false
			}
		}
		in.finishMoves()
	}
	leave := func(a *Arrival) bool {
		if !a.unrepeatable {
			a.declined = ErrStopping
			in.release(a)
		}
		return !a.unrepeatable
	}
	var withdrawn []*delivery
	for _, f := range in.feeds {
		for d := f.deliveries.head; d != nil; d = d.next {
			if !d.arrival.unrepeatable {
				d.lane.withdraw(d, true)
			}
		}
		withdrawn = append(withdrawn, f.takeWithdrawn()...)
	}
	for _, d := range withdrawn {
		leave(d.arrival)
	}
	tidy(withdrawn)
	in.strays = slices.DeleteFunc(in.strays, leave)
}
