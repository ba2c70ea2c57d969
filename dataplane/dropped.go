package dataplane

import (
	"slices"
	"time"
)

// droppedMemory outlasts the time that it takes to adopt a member. It is short,
// because a client id that the config has let go may pass to something else.
const droppedMemory = time.Minute

// dropped is the plan that the last revert or confirmation left behind. A member
// that died around then has not ended its sessions of that plan, and their
// subscriptions would go on taking a share of the messages.
type dropped struct {
	plan *Plan
	at   time.Duration
}

func (p *Plane) noteDropped(kept *Plan) {
	for _, plan := range []*Plan{p.running.plan, p.base.plan} {
		if plan != nil && plan != kept {
			p.dropped = dropped{plan, uptime()}
			return
		}
	}
}

// adoptDropped takes on a member's sessions of the dropped plan. Since no plan
// has them, they are unsubscribed, drained by the running routes, and ended.
func (p *Plane) adoptDropped(member, leaseKey string) {
	if p.dropped.plan == nil || uptime()-p.dropped.at > droppedMemory {
		return
	}
	for _, own := range p.dropped.plan.endpoints {
		// A claim that is still in use may be the same session under another address.
		sameClaim := func(e *endpoint) bool { return e.traits.Claim == own.traits.Claim }
		if !own.adoptable || own.traits.Claim == "" || slices.ContainsFunc(p.running.endpoints, sameClaim) {
			continue
		}
		e := p.standIn(own, member, leaseKey)
		if e == nil || p.sessions[e.traits.Identity] != nil || p.closing[e.traits.Identity] != nil {
			continue
		}
		s := p.addSession(e)
		s.intake.mu.Lock()
		for _, planned := range e.feeds {
			f := s.intake.addFeed(planned.sub)
			f.installed = true
			for _, id := range planned.routeIDs {
				if r := p.running.routes[id]; r != nil {
					f.lanes = append(f.lanes, p.laneFor(&s.intake, r))
				}
			}
		}
		s.intake.unlock()
		s.start(nil)
	}
}
