package dataplane

import (
	"slices"
	"time"
)

func (s *session) trackDrop(now time.Duration) {
	if p := s.plane; p.running.identities[s.identity] != nil {
		s.droppedAt = 0
	} else if s.droppedAt == 0 && p.standing == Final {
		s.droppedAt = now
	}
}

// leaveToOwner handles a dropped filter on a standby. The filter is remembered for as
// long as the peer may have it, in case its owner dies before it has unsubscribed.
func (p *Plane) leaveToOwner(s *session, e *endpoint, f *feed, now time.Duration) {
	dropped := p.running.identities[s.identity] == nil
	if dropped && (e.adoptedFrom != "" || p.endedByOwner(s, e, now)) {
		f.installed = false
	}
	if f.deliveries.head != nil || f.moving {
		return
	}
	if !dropped || !f.installed {
		f.lanes = nil
		return
	}
	// Whoever takes over must deliver the backlog, and not by a route that was reverted.
	for i, l := range f.lanes {
		if successor := p.running.routes[l.route.id]; l.trial && successor != nil && successor != l.route {
			f.lanes = slices.Clone(f.lanes)
			f.lanes[i] = p.laneFor(&s.intake, successor)
		}
	}
}

// endedByOwner reports whether a standby may forget a dropped session. If the config
// has its claim under another address, the lease runs on and cannot tell. Then an
// owner that has lived for droppedMemory has had its time.
func (p *Plane) endedByOwner(s *session, e *endpoint, now time.Duration) bool {
	l, held := p.leases[e.lease.key]
	if !held {
		return p.options.Ownership.IsFinished(e.lease.key)
	}
	if !slices.ContainsFunc(p.running.endpoints, func(other *endpoint) bool { return other.lease.key == l.Key }) {
		return false
	}
	if now-s.droppedAt < droppedMemory+e.lease.ttl {
		p.lookAgain.Reset(fitnessCheck)
		return false
	}
	return true
}

// othersToEnd reports whether a session has been dropped, and another member is ending it
// or has. A bid for it would only have every member end it in turn.
func (p *Plane) othersToEnd(e *endpoint) bool {
	if p.running.identities[e.traits.Identity] != nil || p.base.identities[e.traits.Identity] != nil || !p.standby(e) {
		return false
	}
	return p.leases[e.lease.key].Holder != "" || p.options.Ownership.IsFinished(e.lease.key)
}
