package dataplane

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// stallAfter is how long a route may hold messages and move none before it is reported stalled.
const stallAfter = 3 * time.Second

// routeHealth gathers what a route's lanes say about it.
type routeHealth struct {
	down, stalled, standby bool
	cause                  error
}

// Status takes a snapshot of the running config's sessions and routes.
func (p *Plane) Status() Status {
	status := Status{Role: Standalone}
	var stuck error
	if status.Unrouted, stuck = p.undertaker.state(); stuck != nil {
		status.DeadLetterError = stuck.Error()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	plan := p.running.plan
	status.Paused, status.Adopted = p.paused, slices.Sorted(maps.Keys(p.adopted))
	if plan == nil {
		return status
	}
	now, health := uptime(), make(map[string]routeHealth, len(plan.routes))
	for _, e := range plan.endpoints {
		session := p.sessions[e.traits.Identity].status(now, p.standby(e), health)
		if e.settings.Transport == outboxTransport {
			continue
		}
		if session.Exclusive = e.settings.Mode == config.Exclusive; session.Exclusive {
			l := p.leases[e.lease.key]
			session.Owner, session.HasLease = l.Holder, !p.standby(e) && time.Now().Before(p.options.Ownership.ValidUntil(l.Key, l.Token))
			if status.Role != Active {
				if status.Role = Standby; session.HasLease {
					status.Role = Active
				}
			}
		}
		status.Sessions = append(status.Sessions, session)
	}
	backlogs := map[string]uint64{}
	for _, b := range p.backlogs() {
		id, _ := splitQueueName(b.Queue)
		backlogs[id] += b.Records
	}
	for _, r := range plan.routes {
		if r.drains {
			continue
		}
		route, h := RouteStatus{ID: r.id}, health[r.id]
		if counters := p.counters[r.id]; counters != nil {
			route = counters.status(r.id)
			route.LastError = counters.currentError(now, h.standby)
		}
		route.Ready, route.Stalled, route.Standby = !h.down, h.stalled, h.standby
		route.Backlog = backlogs[r.id]
		if h.cause != nil {
			route.LastError = h.cause.Error()
		}
		status.Routes = append(status.Routes, route)
	}
	return status
}

func (s *session) status(now time.Duration, standby bool, health map[string]routeHealth) SessionStatus {
	e, state := s.state()
	in := &s.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	status := SessionStatus{
		ID: e.name, Transport: e.settings.Transport, Connected: state.connected,
		Unsettled: in.unsettled, UnsettledBytes: in.bytes, OldestUnsettled: in.oldestUnsettled(now),
		ReceiveWindow: in.traits.ReceiveWindow, Connects: state.connects, Recycles: state.recycles, Shed: in.shed,
	}
	budget := in.traits.MemoryBudget
	// An intake that stands down declines too, and stays so until it next connects.
	status.MemoryFull = (in.declining || in.starved) && !in.closed || in.bytes > budget-budget/16
	cause := state.lastError
	for _, f := range in.feeds {
		if !f.planned {
			continue
		}
		status.SubscriptionsWanted++
		active := f.active && state.connected
		if active {
			status.ActiveTopics = append(status.ActiveTopics, f.sub.Key)
		} else if f.refusal != nil {
			cause = f.refusal
		}
		for _, lanes := range [...][]*lane{f.lanes, f.next} {
			for _, l := range lanes {
				h := health[l.route.name]
				if !l.route.drains {
					h.down, h.standby = h.down || !active, standby
				}
				if !standby {
					l.addHealth(&h, now)
				}
				health[l.route.name] = h
			}
		}
	}
	status.Ready = state.connected && len(status.ActiveTopics) == status.SubscriptionsWanted
	if cause != nil {
		status.LastError = cause.Error()
	}
	return status
}

func (l *lane) addHealth(h *routeHealth, now time.Duration) {
	stalled := l.stillFor(now) > stallAfter && !l.route.drains // the outbox still takes messages
	awaitsClient := false
	if last := l.counters.lastError.Load(); last != nil && l.failing > 0 && h.cause == nil {
		h.cause = last.Failure
	}
	if l.held != nil {
		h.cause = l.held
	}
	for _, destination := range l.destinations {
		if _, state := destination.state(); !state.connected {
			h.down, h.cause = h.down || !l.route.drains, state.lastError
		} else if outage := destination.outage(); outage != nil {
			h.cause, awaitsClient = outage, awaitsClient || errors.Is(outage, ErrNoClient)
		}
	}
	h.stalled, h.down = h.stalled || stalled, h.down || stalled && !awaitsClient
}
