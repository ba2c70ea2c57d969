package dataplane

import (
	"context"
	"maps"
	"time"
)

// defaultGrace is how long a recalled session may take to settle what it has in hand.
const defaultGrace = 5 * time.Second

// government is the plane's reading of the cohort's leases.
type government struct {
	leases map[string]Lease
	// released holds the grants that this process has given up and the log still shows.
	released map[grant]bool
	// adopted holds the members whose sessions this one serves.
	adopted map[string]adoption
	// displaced is true while another member serves this one's sessions.
	displaced bool
	paused    bool
	stance    Stance
	dropped   dropped
	probes    map[string]*probe
}

type adoption struct {
	grant
	// ending is true once a departed member's sessions are being drained and ended.
	ending bool
}

// duty is a session's progress in standing down. Plane.mu guards it.
type duty struct {
	// settleBy is set from the stop of intake until the gate shuts.
	settleBy time.Duration
	// holdsMessages is true from the opening of the gate until what the session held has been left to its source.
	holdsMessages bool
	// droppedAt is when the config let go of the session for good, and zero while it has not.
	droppedAt time.Duration
	tenure    tenure
}

// govern opens and shuts sessions as the leases say, and reports whether any is still standing down.
func (p *Plane) govern(now time.Duration) (busy bool) {
	if p.stopping {
		return false
	}
	p.readLeases()
	var settling []*session
	for _, s := range p.sessions {
		g, wanted := p.permit(s)
		switch state := s.gateState(); {
		case state.open && wanted && g == state.grant && s.settleBy == 0:
		case state.open:
			if s.settleBy == 0 {
				s.stopIntake()
				s.settleBy = now + p.grace(s)
			}
			if state.grant.key != "" && !p.holds(state.grant) {
				s.settleBy = now
			}
			settling = append(settling, s)
		case !state.parked:
			busy = true
		default:
			s.letGo()
			if wanted {
				s.holdsMessages = true
				s.openGate(g)
			}
		}
	}
	// They shut together, since one may be the destination of another's messages.
	settled := unsettledIn(settling) == 0
	for _, s := range settling {
		if settled || now >= s.settleBy {
			s.settleBy = 0
			s.shutGate()
		}
	}
	p.releaseUnused()
	p.declare(now)
	return busy || len(settling) > 0
}

func (s *session) letGo() {
	if s.holdsMessages {
		s.holdsMessages = false
		s.intake.mu.Lock()
		s.intake.abandon()
		s.intake.unlock()
	}
}

func (p *Plane) grace(s *session) time.Duration {
	limit := p.running.plan.config.Bridge.DrainTimeout
	if p.paused {
		return limit
	}
	e, _ := s.state()
	return min(limit, e.lease.grace)
}

func (p *Plane) holds(g grant) bool {
	l, exists := p.leases[g.key]
	return exists && l.Holder == p.options.MemberID && l.Token == g.token && !p.released[g]
}

// permit says whether a session should be connected, and under which lease.
func (p *Plane) permit(s *session) (grant, bool) {
	e, _ := s.state()
	if e.lease.key == "" {
		return grant{}, !p.paused && (!e.adoptable || !p.displaced)
	}
	l := p.leases[e.lease.key]
	g := grant{e.lease.key, l.Token}
	return g, !p.paused && p.holds(g) && !l.Recalled
}

// standby reports whether a session is another member's to run.
func (p *Plane) standby(e *endpoint) bool {
	return e.lease.key != "" && p.leases[e.lease.key].Holder != p.options.MemberID
}

func (p *Plane) readLeases() {
	ownership := p.options.Ownership
	p.leases, p.displaced = map[string]Lease{}, false
	changed := false
	var newlyAdopted []Lease
	for _, l := range ownership.Leases() {
		p.leases[l.Key] = l
		p.displaced = p.displaced || l.Adopts == p.options.MemberID && l.Holder != "" && ownership.HasQuorum()
	}
	maps.DeleteFunc(p.released, func(g grant, _ bool) bool { return p.leases[g.key].Token != g.token })
	for member, a := range p.adopted {
		if !p.holds(a.grant) {
			delete(p.adopted, member)
			changed = true
		}
	}
	for _, l := range p.leases {
		g := grant{l.Key, l.Token}
		if _, known := p.adopted[l.Adopts]; !known && l.Adopts != "" && p.holds(g) && !l.Recalled {
			p.adopted[l.Adopts], changed = adoption{grant: g}, true
			newlyAdopted = append(newlyAdopted, l)
			p.log.Info("serving another member's sessions", "event", "adopted", "adopted", l.Adopts)
		}
	}
	if changed {
		p.apply()
	}
	for _, l := range newlyAdopted {
		p.adoptDropped(l.Adopts, l.Key)
	}
	// A departed member's sessions get their routes first, and only then are dropped from the plan.
	for member, a := range p.adopted {
		if p.leases[a.key].Departed && !a.ending && p.takesItsShares() {
			p.adopted[member] = adoption{a.grant, true}
			p.apply()
		}
	}
}

// takesItsShares reports whether this member's own subscriptions stand. Until they do, a
// departed member's may be all that a shared subscription has, and a broker keeps nothing for none.
func (p *Plane) takesItsShares() bool {
	for _, e := range p.running.endpoints {
		if e.adoptable && !p.sessions[e.traits.Identity].intake.subscribed() {
			return false
		}
	}
	return true
}

// releaseUnused gives up each lease that is recalled or no longer needed, once nothing is connected under it.
func (p *Plane) releaseUnused() {
	needed, inUse := map[string]bool{}, map[string]bool{}
	for _, s := range p.sessions {
		e, _ := s.state()
		needed[e.lease.key] = true
		if state := s.gateState(); !state.parked {
			inUse[state.grant.key] = true
		}
	}
	for _, s := range p.closing {
		inUse[s.gateState().grant.key] = true
	}
	for key, l := range p.leases {
		g, a := grant{key, l.Token}, p.adopted[l.Adopts]
		// An adoption with no session stays: giving it up would only have it granted again.
		idle := !needed[key] && (l.Adopts == "" || a.ending)
		if p.holds(g) && !inUse[key] && (l.Recalled || p.paused || idle) {
			p.released[g] = true
			p.options.Ownership.Release(key, l.Token, idle)
		}
	}
}

// Pause settles what is in hand, closes every session and gives up its leases,
// so that other members take over. Swaps go on. If the context ends first, pausing continues.
func (p *Plane) Pause(ctx context.Context) error {
	p.setPaused(true)
	for {
		p.mu.Lock()
		paused, done := p.paused, p.stance.Away || p.running.plan == nil || p.stopping
		p.mu.Unlock()
		if done || !paused {
			return nil
		}
		if !sleep(ctx, pollTick, nil) {
			return context.Cause(ctx)
		}
	}
}

// Resume undoes Pause.
func (p *Plane) Resume() { p.setPaused(false) }

func (p *Plane) setPaused(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused == paused {
		return
	}
	if p.paused = paused; p.trial != nil {
		p.trial.workingSince = uptime()
	}
	if p.running.plan != nil && !p.stopping {
		p.advance()
	}
	p.poke.raise()
}

// leave gives up everything, once every session has closed.
func (p *Plane) leave() {
	ownership := p.options.Ownership
	ownership.Declare(Stance{Shares: p.stance.Shares, Away: true})
	for _, l := range ownership.Leases() {
		if l.Holder == p.options.MemberID {
			ownership.Release(l.Key, l.Token, false)
		}
	}
}

func unsettledIn(sessions []*session) (count int) {
	for _, s := range sessions {
		count += s.intake.worthWaitingFor()
	}
	return count
}
