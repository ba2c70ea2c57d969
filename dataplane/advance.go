package dataplane

import (
	"maps"
	"slices"
	"time"
)

// retirePatience is how long a removed route may make no progress before its messages go elsewhere.
const retirePatience = 2 * time.Second

// advance takes every step of a swap that can be taken now, and reports whether any remain.
func (p *Plane) advance() (busy bool) {
	now := uptime()
	maps.DeleteFunc(p.closing, func(_ string, s *session) bool {
		select {
		case <-s.done:
			return true
		default:
			return false
		}
	})
	busy = p.govern(now)
	needed := make(map[*session]bool, len(p.sessions))
	unfed := p.unfedStreams(now)
	for _, s := range p.sessions {
		busy = p.advanceSession(s, now, needed, unfed) || busy
	}
	for identity, s := range p.sessions {
		switch {
		case p.running.identities[identity] != nil || p.base.identities[identity] != nil:
		case needed[s]:
			_, state := s.state()
			busy = busy || state.connected
		default:
			p.retire(s)
		}
	}
	if p.trial != nil {
		p.judgeTrial()
	}
	return busy || p.trial != nil
}

// advanceSession steps a session's feeds, and marks the sessions that they still need.
func (p *Plane) advanceSession(s *session, now time.Duration, needed map[*session]bool, unfed map[string]bool) (busy bool) {
	_, verdict := s.judgeTwin()
	e, state := s.state()
	standby := p.standby(e)
	in := &s.intake
	in.mu.Lock()
	defer in.unlock()
	if verdict == twinEvicted && p.standing == Final {
		in.abandon() // the twin has the session now, and is sent what we have not acked
		for _, f := range in.feeds {
			f.installed = false
		}
	}
	s.trackDrop(now)
	if standby {
		state.since = max(state.since, s.droppedAt) // its owner may have been connected until then
	}
	expired := !state.connected && now-state.since >= in.traits.Retention
	var gone []*feed
	for _, f := range in.feeds {
		switch {
		case f.planned:
			if f.wish == wishLater && !slices.ContainsFunc(f.lanes, func(l *lane) bool { return !l.destinationsUp() }) {
				f.setWish(wishActive)
				in.resubscribe.raise()
				in.yieldToHeirs()
			}
		case p.standing == Final || f.wish == wishGone || standby && e.adoptedFrom != "":
			if standby {
				p.leaveToOwner(s, e, f, now)
			}
			if p.inherited(e, f) {
				f.installed = false
			}
			mayLeave := verdict == twinNone && !e.feedsAny(f.sub.Key, unfed) || !f.installed || expired
			if p.retireFeed(in, f, now, mayLeave, expired) {
				gone = append(gone, f)
			}
			busy = busy || f.deliveries.head != nil
		}
	}
	busy = in.advanceMoves(now, p.standing == Trial && !standby) || busy
	for _, f := range gone {
		if f.deliveries.head == nil && !in.paused {
			in.removeFeed(f)
			p.ledgerStale = true
		}
	}
	if hold := p.standing == Provisional || verdict != twinNone && !expired; hold != in.holdStrays {
		in.holdStrays = hold
		in.rerouteStrays(now)
	}
	in.settleFailures()
	if len(in.feeds) > 0 || in.unsettled > 0 {
		needed[s] = true
	}
	return in.pruneLanes(needed) || busy
}

// retireFeed unsubscribes and drains a feed that the config has dropped, and reports when it is done with.
func (p *Plane) retireFeed(in *intake, f *feed, now time.Duration, mayLeave, expired bool) (done bool) {
	if mayLeave && f.setWish(wishGone) {
		in.resubscribe.raise()
	}
	stuck := func(l *lane) bool {
		return l.route != p.running.routes[l.route.id] && (l.trial || l.stillFor(now) > retirePatience)
	}
	if !f.moving && f.deliveries.head != nil && slices.ContainsFunc(f.lanes, stuck) {
		var lanes []*lane
		for _, l := range f.lanes {
			successor := p.running.routes[l.route.id]
			switch {
			case !stuck(l), successor == nil && l.failing == 0 && l.stillFor(now) <= retirePatience:
				lanes = append(lanes, l)
			case successor != nil:
				lanes = append(lanes, p.laneFor(in, successor))
			}
		}
		f.retarget(lanes)
	}
	if f.drained && f.heardAt > f.drain.lookedAt {
		f.drained = false
		in.resubscribe.raise()
	}
	return f.wish == wishGone && (f.drained || !f.installed || expired) && !f.moving
}

// pruneLanes forgets the lanes that no feed uses, marks the destinations of
// the rest, and reports whether any is waiting to retry.
func (in *intake) pruneLanes(needed map[*session]bool) (failing bool) {
	clear(in.lanes)
	for _, f := range in.feeds {
		for _, lanes := range [...][]*lane{f.lanes, f.next} {
			for _, l := range lanes {
				in.lanes[l.route] = l
				failing = failing || l.failing > 0
				for _, destination := range l.destinations {
					needed[destination] = true
				}
			}
		}
	}
	return failing
}

// retire closes a session that nothing needs any more.
func (p *Plane) retire(s *session) {
	farewell := EndSession
	if _, verdict := s.judgeTwin(); verdict != twinNone {
		farewell = KeepSession
	}
	s.stopIntake()
	s.close(farewell)
	delete(p.sessions, s.identity)
	p.closing[s.identity] = s
	p.ledgerStale = true
}
