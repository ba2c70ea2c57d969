package dataplane

import (
	"context"
	"slices"
	"time"
)

// strayInterval is how long a stray's share may pile up unseen. Mosquitto's default
// queue holds that much of 200 messages a second.
const strayInterval = 5 * time.Second

// watchStrays looks for the sessions of former members. One that restarts out of the cohort's
// reach has to subscribe, since it cannot tell its removal from a power cut that emptied the
// broker; and once it is gone, the broker goes on giving it a share. Looking takes no lease,
// so nothing is written unless a session is found.
func (p *Plane) watchStrays(ctx context.Context) {
	ownership := p.options.Ownership
	for sleep(ctx, strayInterval, nil) {
		for _, member := range ownership.Strays() {
			for _, e := range p.sessionsOf(member) {
				if p.isAtPeer(ctx, member, e) {
					p.log.Warn("a removed member has a session again; it will be drained and ended", "event", "stray_session", "session", e.name)
					ownership.Sweep(member)
					break
				}
			}
		}
	}
}

// sessionsOf lists a member's own sessions under the confirmed config, but for those that are in use here.
func (p *Plane) sessionsOf(member string) (endpoints []*endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopping || p.base.plan == nil {
		return nil
	}
	for _, own := range p.base.plan.endpoints {
		if !own.adoptable {
			continue
		}
		if e := p.standIn(own, member, ""); e != nil && p.sessions[e.traits.Identity] == nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// isAtPeer gives up once the member is adopted or replaced: a look that was slow to
// connect would evict whoever has the session by then.
func (p *Plane) isAtPeer(ctx context.Context, member string, e *endpoint) bool {
	watched := func() bool { return slices.Contains(p.options.Ownership.Strays(), member) }
	inspector, can := e.Endpoint.(Inspector)
	if !can || !watched() {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.background.Go(func() {
		for sleep(ctx, leaseCheck, nil) {
			if !watched() {
				cancel()
			}
		}
	})
	present, err := inspector.HasSession(ctx)
	if err != nil {
		p.log.Debug("cannot look for a removed member's session", "session", e.name, "error", err)
	}
	return present
}
