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
				// A look takes time, in which the member may have been adopted or replaced.
				if slices.Contains(ownership.Strays(), member) && p.isAtPeer(ctx, e) {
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

func (p *Plane) isAtPeer(ctx context.Context, e *endpoint) bool {
	inspector, can := e.Endpoint.(Inspector)
	if !can {
		return false
	}
	present, err := inspector.HasSession(ctx)
	if err != nil {
		p.log.Debug("cannot look for a removed member's session", "session", e.name, "error", err)
	}
	return present
}
