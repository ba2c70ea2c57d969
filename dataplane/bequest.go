package dataplane

import (
	"slices"
	"time"
)

// ownerPatience is long enough for an owner to subscribe, or to have its lease marked as ailing.
const ownerPatience = 3 * defaultStepDown

// tenure is how long a standby has seen one healthy owner run a session under one plan.
type tenure struct {
	plan  *Plan
	token uint64
	since time.Duration
}

// inherited reports whether a dropped subscription lives on in another session.
func (p *Plane) inherited(e *endpoint, f *feed) bool {
	if _, inheritable := e.streamOf(f.sub.Key); !inheritable || e.adoptedFrom != "" {
		return false
	}
	return slices.ContainsFunc(p.running.plan.endpoints, func(heir *endpoint) bool {
		return slices.ContainsFunc(heir.feeds, func(planned *feedPlan) bool { return planned.sub.Key == f.sub.Key })
	})
}

func (e *endpoint) streamOf(key string) (stream string, inheritable bool) {
	if bequeather, ok := e.Endpoint.(Bequeather); ok {
		return bequeather.Inheritable(key)
	}
	return "", false
}

func (e *endpoint) feedsAny(key string, streams map[string]bool) bool {
	stream, inheritable := e.streamOf(key)
	return inheritable && streams[stream]
}

// unfedStreams names the streams for which the plan wants a subscription that may not stand yet.
// Those that it dropped must stay until then, since they may take the same messages.
func (p *Plane) unfedStreams(now time.Duration) map[string]bool {
	unfed := map[string]bool{}
	for _, e := range p.running.plan.endpoints {
		if _, ok := e.Endpoint.(Bequeather); !ok {
			continue
		}
		s := p.sessions[e.traits.Identity]
		if p.standby(e) && p.ownerHasHadTime(s, e, now) {
			continue
		}
		for _, key := range s.intake.inactive() {
			if stream, inheritable := e.streamOf(key); inheritable {
				unfed[stream] = true
			}
		}
	}
	return unfed
}

// ownerHasHadTime goes by the lease, which is all that a standby knows of another member's session.
func (p *Plane) ownerHasHadTime(s *session, e *endpoint, now time.Duration) bool {
	l := p.leases[e.lease.key]
	if l.Holder == "" || l.Ailing || l.Recalled {
		s.tenure = tenure{}
		return false
	}
	if s.tenure.plan != p.running.plan || s.tenure.token != l.Token {
		s.tenure = tenure{p.running.plan, l.Token, now}
	}
	if now-s.tenure.since < ownerPatience+e.lease.ttl {
		p.lookAgain.Reset(fitnessCheck)
		return false
	}
	return true
}
