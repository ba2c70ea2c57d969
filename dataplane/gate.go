package dataplane

import (
	"context"
	"errors"
	"time"
)

const (
	// evictedPause spaces the redials of a member that is taken over while it has
	// no quorum: the others have probably adopted its session, and would only take it again.
	evictedPause = 30 * time.Second
	quorumCheck  = 100 * time.Millisecond
)

var errLeaseLapsed = errors.New("the lease could not be renewed")

// gate says whether a session may be connected. The plane sets it, under session.mu.
type gate struct {
	open bool
	// grant is the lease that it was opened under, if it needs one.
	grant grant
	// parked is true when the gate is shut and the connection has closed.
	parked bool
}

type grant struct {
	key   string
	token uint64
}

func (s *session) openGate(g grant) {
	s.intake.mu.Lock()
	s.intake.closed = false
	s.intake.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate, s.since, s.lastError = gate{open: true, grant: g}, uptime(), nil
	s.restart()
}

func (s *session) shutGate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = false
	s.restart()
}

// restart has the session's loop read its settings and gate again.
func (s *session) restart() {
	if s.interrupt != nil {
		s.interrupt()
	}
}

func (s *session) gateState() gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gate
}

// stopIntake declines new arrivals, and tells a connection that cares.
func (s *session) stopIntake() {
	s.intake.mu.Lock()
	s.intake.closed = true
	s.intake.mu.Unlock()
	s.stopping.raise()
}

// leaseLeft is how long the grant is certain to last. It is read afresh for
// each connect and each write, since a frozen process wakes with stale timers.
func (s *session) leaseLeft(g grant) time.Duration {
	if g.key == "" {
		return time.Hour
	}
	return time.Until(s.plane.options.Ownership.ValidUntil(g.key, g.token))
}

// whileLeased returns a context that ends with errLeaseLapsed when the grant does.
func (s *session) whileLeased(ctx context.Context, g grant) (context.Context, func()) {
	if g.key == "" {
		return ctx, func() {}
	}
	leased, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for left := s.leaseLeft(g); left > 0 && sleep(leased, left, nil); {
			left = s.leaseLeft(g)
		}
		cancel(errLeaseLapsed)
	}()
	return leased, func() { cancel(nil); <-done }
}

// awaitTurn waits for a valid lease, holds an evicted twin back from a fight, and reports whether to dial.
func (s *session) awaitTurn(ctx context.Context, g grant) bool {
	for ctx.Err() == nil {
		if _, verdict := s.judgeTwin(); verdict != twinEvicted && s.leaseLeft(g) > 0 {
			return true
		}
		sleep(ctx, leaseCheck, nil)
	}
	return false
}

const leaseCheck = 10 * time.Millisecond

// yieldWithoutQuorum waits out evictedPause, or until the cohort can say whose the session is.
func (s *session) yieldWithoutQuorum(ctx context.Context) {
	s.evicted.Store(true)
	for until := uptime() + evictedPause; uptime() < until && s.inDoubt(); {
		if !sleep(ctx, quorumCheck, nil) {
			return
		}
	}
}

// inDoubt reports whether the cohort may have removed this member and ended the
// session. It then serves what the peer still holds for it, but does not subscribe:
// nobody would know to drain that subscription once this process is gone.
func (s *session) inDoubt() bool {
	if s.evicted.Load() && s.plane.options.Ownership.HasQuorum() {
		s.evicted.Store(false)
	}
	return s.evicted.Load()
}
