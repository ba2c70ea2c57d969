package dataplane

import (
	"cmp"
	"maps"
)

// Swap makes a plan the running one and returns without waiting for any peer.
// To confirm a trial, swap to it again as Final; to revert, to the plan before it.
func (p *Plane) Swap(plan *Plan, standing Standing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopping || plan == p.running.plan && standing == p.standing {
		return
	}
	if p.running.plan == nil {
		p.startBackground()
	}
	if standing != Trial {
		p.noteDropped(plan)
	}
	p.running, p.standing, p.trial = p.generationOf(plan), standing, nil
	p.orphanage = orphanage{}
	if standing == Trial {
		p.trial = p.beginTrial()
	} else {
		maps.DeleteFunc(p.counters, func(id string, _ *routeCounters) bool { return p.running.routes[id] == nil })
	}
	p.apply()
	p.advance()
	p.poke.raise()
	p.changed.raise()
}

// apply points the sessions at the running plan; advance takes them the rest of the way.
func (p *Plane) apply() {
	p.extend(&p.running)
	p.addOrphans()
	if p.standing == Trial {
		p.extend(&p.base)
	} else {
		p.base = p.running
	}
	var fresh []*session
	for _, e := range p.running.endpoints {
		s := p.sessions[e.traits.Identity]
		if s == nil {
			s = p.addSession(e)
			fresh = append(fresh, s)
			p.trial.touch(s)
		} else if s.use(e, p.standing == Trial) {
			p.trial.touch(s)
		}
	}
	if p.standing != Provisional {
		fresh = append(fresh, p.reviveLeftovers()...)
	}
	p.pairTwins(fresh)
	for _, s := range p.sessions {
		p.aim(s)
	}
	for _, s := range fresh {
		var predecessor <-chan struct{}
		if old := p.closing[s.identity]; old != nil {
			predecessor = old.done
		}
		s.start(predecessor)
	}
	p.ledgerStale = true
}

// addSession registers a session, with a feed for each subscription that an earlier process may have left.
func (p *Plane) addSession(e *endpoint) *session {
	s := newSession(p, e)
	p.sessions[s.identity] = s
	for _, key := range p.ledger.leftovers.claim(s.identity) {
		s.intake.addFeed(Subscription{Key: key}).installed = true
	}
	return s
}

// aim sets what the running plan wants of a session's feeds; advance gets them there.
func (p *Plane) aim(s *session) {
	e := p.running.identities[s.identity]
	in := &s.intake
	in.mu.Lock()
	defer in.unlock()
	for _, f := range in.feeds {
		f.planned = false
	}
	if e != nil {
		for _, planned := range e.feeds {
			p.aimFeed(in, e, planned)
		}
	}
	for _, f := range in.feeds {
		if !f.planned && f.moving && !f.draining {
			f.move = move{} // a filter that is dropped keeps its old route
		}
	}
	for r, l := range in.lanes {
		if p.standing != Trial && p.running.routes[r.id] == r {
			l.trial = false
		}
	}
	now := uptime()
	in.yieldToHeirs()
	in.advanceMoves(now, p.standing == Trial)
	in.holdStrays = true // until advance has looked
	in.rerouteStrays(now)
}

func (p *Plane) aimFeed(in *intake, e *endpoint, planned *feedPlan) {
	f := in.feed(planned.sub.Key)
	if f == nil {
		f = in.addFeed(planned.sub)
		f.unconfirmed = true
		in.last = copies{} // no earlier message has a copy on this filter
	}
	f.planned, f.unconfirmed = true, f.unconfirmed && p.standing == Trial
	lanes := make([]*lane, len(planned.routeIDs))
	for i, id := range planned.routeIDs {
		lanes[i] = p.laneFor(in, cmp.Or(p.running.routes[id], p.orphans[id]))
	}
	wish := wishActive
	if p.standing == Trial {
		if f.wish != wishActive && e.adoptedFrom == "" {
			wish = wishLater
		} else if !addsRoute(lanes, f.lanes) {
			// No new route takes over from those that the trial drops here, so they run on.
			for _, l := range f.lanes {
				if !hasRoute(lanes, l.route.id) {
					lanes = append(lanes, l)
				}
			}
		}
	}
	f.retarget(lanes)
	if e.lease.key != "" && e.traits.Retention > 0 {
		f.installed = true // by whichever member has had the session
	}
	if e.adoptedFrom != "" {
		f.sub = planned.sub
		return // its subscriptions are for its own member to make
	}
	if resubscribe := f.setSubscription(planned.sub); f.setWish(wish) || resubscribe {
		in.resubscribe.raise()
		p.trial.touch(in.session)
	}
}

func (p *Plane) laneFor(in *intake, r *route) *lane {
	if l := in.lanes[r]; l != nil {
		return l
	}
	if p.counters[r.name] == nil {
		p.counters[r.name] = new(routeCounters)
	}
	l := &lane{route: r, intake: in, counters: p.counters[r.name], trial: p.standing == Trial && p.base.routes[r.id] != r}
	for _, b := range r.bindings {
		l.destinations = append(l.destinations, p.sessions[b.destination])
	}
	in.lanes[r] = l
	return l
}
