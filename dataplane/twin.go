package dataplane

import (
	"errors"
	"slices"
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
	// evictionsToProve is for peers that do not say why they hang up: once may be chance.
	evictionsToProve = 2
)

// twinship is kept by the outgoing twin, under session.mu.
type twinship struct {
	twin *session
	// distinct is true once the twins have been connected at the same time.
	distinct bool
	// evictions counts our connections that ended as the twin's began; evictedAt is the last.
	evictions int
	evictedAt time.Duration
}

type twinVerdict int

const (
	// twinNone: there is no twin, or it is known to be another session at its peer.
	twinNone twinVerdict = iota
	twinUndecided
	// twinEvicted: the twin's connection has taken the place of ours.
	twinEvicted
)

func (s *session) setTwin(twin *session) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if changed = s.twin != twin; changed {
		s.twinship = twinship{twin: twin}
	}
	return changed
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
		if s.countEviction(ours.since) >= evictionsToProve || errors.Is(ours.lastError, ErrTakenOver) {
			return twin, twinEvicted
		}
	}
	return twin, twinUndecided
}

func (s *session) countEviction(at time.Duration) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.evictedAt != at {
		s.evictedAt = at
		s.evictions++
	}
	return s.evictions
}

// pairTwins finds, for each outgoing session, the planned one that may be it
// under another address. If so, that one will be sent its messages, and so takes on its feeds.
func (p *Plane) pairTwins(fresh []*session) {
	for _, s := range p.sessions {
		twin := p.twinOf(s, fresh)
		if s.setTwin(twin) && twin != nil {
			p.inheritFeeds(twin, s)
		}
	}
}

func (p *Plane) twinOf(s *session, fresh []*session) (twin *session) {
	old, _ := s.state()
	if p.running.identities[s.identity] != nil || old.traits.Claim == "" {
		return nil
	}
	known, _ := s.judgeTwin()
	for _, e := range p.running.endpoints {
		candidate := p.sessions[e.traits.Identity]
		switch {
		case e.traits.Claim != old.traits.Claim || e.settings.Transport != old.settings.Transport:
		case e.name == old.name || candidate == known:
			return candidate
		case slices.Contains(fresh, candidate):
			twin = candidate
		}
	}
	return twin
}

func (p *Plane) inheritFeeds(heir, s *session) {
	s.intake.mu.Lock()
	feeds := make([]feed, len(s.intake.feeds))
	for i, f := range s.intake.feeds {
		feeds[i] = feed{sub: f.sub, lanes: f.lanes, unconfirmed: f.unconfirmed}
	}
	s.intake.mu.Unlock()

	in, planned := &heir.intake, p.running.identities[heir.identity].feeds
	in.mu.Lock()
	defer in.unlock()
	for _, old := range feeds {
		if in.feed(old.sub.Key) != nil || slices.ContainsFunc(planned, func(f *feedPlan) bool { return f.sub.Key == old.sub.Key }) {
			continue
		}
		f := in.addFeed(old.sub)
		f.installed, f.unconfirmed = true, old.unconfirmed
		for _, oldLane := range old.lanes {
			l := p.laneFor(in, oldLane.route)
			l.trial = oldLane.trial
			if at := slices.Index(l.destinations, s); at >= 0 {
				l.destinations[at] = heir
			}
			f.lanes = append(f.lanes, l)
		}
	}
}
