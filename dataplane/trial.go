package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// trialStall is how long a route may be still before the trial counts as holding its messages.
	trialStall = 250 * time.Millisecond
	// minPendingLimit keeps a very short confirm_hold from failing messages that are merely in flight.
	minPendingLimit = time.Second
	// A destination that is silent for this many pending limits is broken, not slow.
	silentLimits = 3
)

// trial judges a plan that may yet be reverted.
type trial struct {
	// touched holds the sessions whose settings or subscriptions the trial changed.
	touched map[*session]bool
	before  map[*session]sessionBefore
	// owners holds the token last seen of each lease that another member has had.
	owners map[string]uint64
	// workingSince is when the last fault was seen.
	workingSince time.Duration
	verdict      Convergence
}

// sessionBefore is what a trial is not to be blamed for.
type sessionBefore struct {
	ready    bool
	denied   bool
	position uint64
	bytes    int
}

// findings are the faults seen in one look at a trial, the first of each weight.
type findings struct {
	// doom ends the trial; fault restarts confirm_hold; doubt only delays the verdict.
	doom, fault, doubt string
	proven             map[string]bool
}

func (p *Plane) beginTrial() *trial {
	t := &trial{
		touched: map[*session]bool{}, before: map[*session]sessionBefore{}, owners: map[string]uint64{},
		workingSince: uptime(), verdict: Convergence{Plan: p.running.plan},
	}
	for _, s := range p.sessions {
		_, state := s.state()
		in := &s.intake
		in.mu.Lock()
		refused := slices.ContainsFunc(in.feeds, func(f *feed) bool { return f.refusal != nil })
		t.before[s] = sessionBefore{state.connected && !refused, errors.Is(s.outage(), ErrDenied), in.position, in.bytes}
		in.mu.Unlock()
	}
	return t
}

// touch may be called when there is no trial.
func (t *trial) touch(s *session) {
	if t != nil {
		t.touched[s] = true
	}
}

func (p *Plane) judgeTrial() {
	t, plan, now := p.trial, p.running.plan, uptime()
	if t.verdict.Doomed {
		return
	}
	if p.paused {
		t.decide(p, Convergence{Plan: plan, Converged: true, Abstains: true})
		return
	}
	hold := plan.config.Bridge.Cluster.ConfirmHold
	found := findings{proven: map[string]bool{}}
	if len(plan.endpoints) == 0 {
		found.fault = "the config has no routes or sessions"
	}
	for _, e := range plan.endpoints {
		switch s := p.sessions[e.traits.Identity]; {
		case p.standby(e):
			t.judgeStandby(e, p.leases[e.lease.key], now, &found)
		case t.touched[s] || t.before[s].ready || e.lease.key != "" && t.owners[e.lease.key] != 0:
			t.judgeConnection(s, &found)
		}
	}
	for _, s := range p.sessions {
		t.judgeTraffic(&s.intake, now, max(hold, minPendingLimit), &found)
	}
	if found.fault != "" {
		t.workingSince = now
	}
	if now-t.workingSince < hold {
		found.doubt = fmt.Sprintf("working, but not yet for %s", hold)
	}
	verdict := Convergence{Plan: plan, Doomed: found.doom != "", Reason: cmp.Or(found.doom, found.fault, found.doubt)}
	verdict.Converged = verdict.Reason == ""
	for _, r := range plan.routes {
		if p.running.routes[r.id] != p.base.routes[r.id] && !found.proven[r.id] {
			verdict.Unproven = append(verdict.Unproven, r.name)
		}
	}
	verdict.Unproven = slices.Compact(verdict.Unproven)
	t.decide(p, verdict)
}

func (t *trial) decide(p *Plane, verdict Convergence) {
	if verdict.Reason != t.verdict.Reason || verdict.Abstains != t.verdict.Abstains || verdict.Doomed || len(verdict.Unproven) != len(t.verdict.Unproven) {
		p.changed.raise()
	}
	t.verdict = verdict
}

// judgeStandby leaves a session to its owner, and only makes sure that it has had one for the whole hold.
func (t *trial) judgeStandby(e *endpoint, l Lease, now time.Duration, found *findings) {
	if l.Holder == "" {
		note(&found.fault, "session %q has no owner yet", e.name)
	}
	if seen, known := t.owners[e.lease.key]; known && seen != l.Token {
		t.workingSince = now
	}
	t.owners[e.lease.key] = l.Token
	for _, f := range e.feeds {
		for _, id := range f.routeIDs {
			found.proven[id] = true
		}
	}
}

func (t *trial) judgeConnection(s *session, found *findings) {
	e, state := s.state()
	if !state.connected {
		if state.lastError == nil {
			note(&found.fault, "session %q is not connected", e.name)
		} else {
			found.problem(state.lastError, "session %q is not connected", e.name)
		}
		return
	}
	t.workingSince = max(t.workingSince, state.since)
	if outage := s.outage(); errors.Is(outage, ErrDenied) && (t.touched[s] || !t.before[s].denied) {
		found.problem(outage, "session %q", e.name)
	}
	s.intake.mu.Lock()
	defer s.intake.mu.Unlock()
	for _, f := range s.intake.feeds {
		switch {
		case !f.planned || f.active:
		case f.refusal != nil:
			found.problem(f.refusal, "session %q", e.name)
		case f.wish == wishLater:
			note(&found.fault, "filter %q waits for its destination%s", f.sub.Key, unreachable(f.lanes))
		default:
			note(&found.fault, "session %q has not subscribed to %q", e.name, f.sub.Key)
		}
	}
}

func (t *trial) judgeTraffic(in *intake, now, pendingLimit time.Duration, found *findings) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range in.feeds {
		if f.moving && f.planned {
			note(&found.fault, "filter %q is still on its old route%s", f.sub.Key, unreachable(f.next))
		}
		for _, l := range f.lanes {
			if !l.trial && !slices.ContainsFunc(l.destinations, func(s *session) bool { return t.touched[s] }) {
				continue
			}
			if l.trial && l.proven {
				found.proven[l.route.id] = true
			}
			if d := f.oldestOn(l); d != nil {
				t.judgeLane(l, d, now, pendingLimit, found)
			}
		}
	}
}

func (f *feed) oldestOn(l *lane) *delivery {
	if l.pending == 0 {
		return nil
	}
	d := f.deliveries.head
	for d != nil && d.lane != l {
		d = d.next
	}
	return d
}

func (t *trial) judgeLane(l *lane, oldest *delivery, now, pendingLimit time.Duration, found *findings) {
	id, stalled := l.route.name, l.stillFor(now) > trialStall
	cause := "its destination is not answering" + unreachable([]*lane{l})
	failing := l.onTrial() && l.failing > 0
	switch {
	case failing:
		cause = l.counters.lastError.Load().Error()
		note(&found.fault, "route %q is failing: %s", id, cause)
	case now-oldest.since >= pendingLimit:
		note(&found.fault, "route %q has had a message pending for %s: %s", id, pendingLimit, cause)
	case stalled || !l.proven:
		note(&found.doubt, "route %q has messages pending", id)
	}
	in, before := l.intake, t.before[l.intake.session]
	window, held := uint64(in.traits.ReceiveWindow), in.position-max(oldest.arrival.position, before.position)
	crowded := window > 0 && 2*(held+1) >= window && held > 0 || 2*(in.bytes-before.bytes) >= in.traits.MemoryBudget
	if crowded && !in.traits.patient && (failing || stalled) {
		note(&found.doom, "route %q holds messages that fill half of its source's window: %s", id, cause)
	}
	if stalled && l.onTrial() {
		judgeSilence(l, oldest, now, silentLimits*pendingLimit, found)
	}
}

// judgeSilence ends a trial that has stopped a route too quiet to fill its source's window.
func judgeSilence(l *lane, oldest *delivery, now, limit time.Duration, found *findings) {
	for x := oldest.dispatches; x != nil; x = x.sibling {
		if x.closed || x.binding == nil {
			continue
		}
		// Its send_timeout remakes the connection, and the wait begins again.
		if patience := min(limit, x.binding.timeout); x.outlet.unansweredFor(x, now) >= patience {
			e, _ := l.destinations[x.binding.index].state()
			note(&found.doom, "route %q is stalled: session %q has left a message unanswered for %s", l.route.name, e.name, patience)
		}
	}
}

// unreachable explains the first destination that is down or turns messages away, as a suffix.
func unreachable(lanes []*lane) string {
	for _, l := range lanes {
		for _, s := range l.destinations {
			if e, state := s.state(); !state.connected && state.lastError != nil {
				return fmt.Sprintf(" (session %q: %v)", e.name, state.lastError)
			} else if outage := s.outage(); outage != nil {
				return fmt.Sprintf(" (session %q: %v)", e.name, outage)
			}
		}
	}
	return ""
}

func (f *findings) problem(err error, format string, args ...any) {
	slot := &f.fault
	if errors.Is(err, ErrDenied) {
		slot = &f.doom
	}
	note(slot, "%s: %v", fmt.Sprintf(format, args...), err)
}

func note(slot *string, format string, args ...any) {
	if *slot == "" {
		*slot = fmt.Sprintf(format, args...)
	}
}
