package dataplane

import (
	"context"
	"time"
)

// When a change gives a session another address and keeps its client id, the
// old and new connections are twins. They may reach two brokers, or one broker
// under two names, where each evicts the other and ending the old session
// would wipe the new. Only trying tells which, so the old one is neither
// unsubscribed nor ended until both have stood side by side.
const (
	coexistProof = 500 * time.Millisecond
	evictionSpan = time.Second
)

// twinship is kept by the outgoing twin, under session.mu.
type twinship struct {
	twin *session
	// distinct is true once the twins have been connected at the same time.
	distinct bool
}

type twinVerdict int

const (
	// twinNone: there is no twin, or it is known to be another session at its peer.
	twinNone twinVerdict = iota
	twinUndecided
	// twinEvicted: the twin's connection has taken the place of ours.
	twinEvicted
)

func (s *session) setTwin(twin *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.twin != twin {
		s.twinship = twinship{twin: twin}
	}
}

func (s *session) judgeTwin() (*session, twinVerdict) {
	s.mu.Lock()
	twin, distinct, ours := s.twin, s.distinct, s.link
	s.mu.Unlock()
	if twin == nil || distinct {
		return twin, twinNone
	}
	_, theirs := twin.state()
	switch {
	case !theirs.connected:
	case ours.connected && uptime()-max(ours.since, theirs.since) >= coexistProof:
		s.mu.Lock()
		s.distinct = s.twin == twin
		s.mu.Unlock()
		return twin, twinNone
	case !ours.connected && ours.connects > 0 && (ours.since-theirs.since).Abs() < evictionSpan:
		return twin, twinEvicted
	}
	return twin, twinUndecided
}

// awaitTurn holds an evicted twin back from a fight, and reports whether to dial.
func (s *session) awaitTurn(ctx context.Context) bool {
	for ctx.Err() == nil {
		if _, verdict := s.judgeTwin(); verdict != twinEvicted {
			return true
		}
		sleep(ctx, settleTick, nil)
	}
	return false
}
