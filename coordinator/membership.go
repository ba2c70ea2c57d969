package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
)

const (
	// gossipInterval is how often members compare what they know of the roster.
	gossipInterval = 2 * time.Second
	// conformAttempt bounds one try at changing voters, so that a newer roster is not kept waiting.
	conformAttempt = 2 * time.Second
)

// Why a member that was in a cohort stops.
var (
	ErrRemoved    = errors.New("this member has been removed from the cohort")
	ErrSuperseded = errors.New("this member's cohort has been superseded")
)

// rosterRecord is what a member must know of the roster before it hears the log.
type rosterRecord struct {
	Membership fsm.Membership `json:"membership"`
	// Impostor is set once another cohort has shown that this directory took the
	// place of a lost one.
	Impostor bool `json:"impostor,omitzero"`
}

// Membership returns the latest that the member knows, from its log or its peers.
func (m *Member) Membership() fsm.Membership {
	known := m.membership.load()
	if view := m.state.View(); view.RosterVersion > known.RosterVersion {
		return view.Membership
	}
	if known.RosterVersion == 0 {
		known.Roster = m.founding().Roster
	}
	return known
}

// Roster returns the cohort's members, sorted by id. It is empty until Form succeeds.
func (m *Member) Roster() []fsm.Member { return m.Membership().Roster }

// Founders returns the ids that every log of the cohort starts with, if this
// member is one of them.
func (m *Member) Founders() []string {
	if roster := m.founding().Roster; slices.ContainsFunc(roster, m.isSelf) {
		return fsm.IDs(roster)
	}
	return nil
}

// CohortID is empty until the member has formed or joined a cohort.
func (m *Member) CohortID() string { return m.founding().CohortID }

// Address returns where a member listens, or "" if that is unknown.
func (m *Member) Address(id string) string {
	now := m.Membership()
	seat, found := now.Find(id)
	if former, is := m.lostFounder(now); !found && is && former.ID == id {
		seat = former
	}
	// Config.Peers was written for the founders. One that has since been replaced
	// is at the address that it was added with.
	founder := func(f fsm.Member) bool { return f.DirID == seat.DirID }
	if !found || slices.ContainsFunc(m.founding().Roster, founder) {
		seat.Address = cmp.Or(m.peers[id], seat.Address)
	}
	if id == m.id {
		return cmp.Or(seat.Address, m.fallbackAddress)
	}
	return seat.Address
}

// lostFounder returns the member that founded the cohort alone, if it has been removed
// and has not heard. Its file names no peer, so on an empty disk it would found another
// unless it is told.
func (m *Member) lostFounder(now fsm.Membership) (fsm.Member, bool) {
	founders := m.founding().Roster
	if len(founders) != 1 || !slices.Contains(now.Unaware, founders[0].ID) {
		return fsm.Member{}, false
	}
	former, found := now.FindFormer(founders[0].ID)
	if slices.ContainsFunc(now.Seated(), func(other fsm.Member) bool { return other.Address == former.Address }) {
		return fsm.Member{}, false
	}
	return former, found
}

// learn keeps a newer membership. It returns why this member is shut out, if it is.
func (m *Member) learn(record rosterRecord) error {
	m.learning.Lock()
	defer m.learning.Unlock()
	known := m.membership.load()
	if record.Impostor || record.Membership.RosterVersion > known.RosterVersion {
		if err := save(m.files, rosterFile, record); err != nil {
			m.log.Warn("cannot save the roster; after a restart this member will need it from a peer", "error", err)
		}
		if ids := fsm.IDs(record.Membership.Roster); m.isCaughtUp() && !slices.Equal(ids, fsm.IDs(known.Roster)) && !slices.Equal(ids, m.Founders()) {
			m.event(slog.LevelInfo, "roster", "the roster has changed", "members", ids)
		}
		m.membership.set(record.Membership)
	}
	return m.exclusion(record)
}

func (m *Member) exclusion(record rosterRecord) error {
	switch {
	case record.Impostor:
		return m.Wiped("its cohort is running, and knows another data directory")
	case slices.Contains(record.Membership.Retired, m.identity.load().DirID):
		return fmt.Errorf("%w. To bring it back, %s", ErrRemoved, m.rejoin(false))
	}
	return nil
}

// hear takes in what a peer knows of the roster. A removed member gets no more
// of the log, and one that was away may not know where its leader is.
func (m *Member) hear(theirs greeting) {
	self := m.identity.load()
	if !self.Founding.agreed() || !theirs.Founding.agreed() {
		return
	}
	ours := m.Membership()
	record := rosterRecord{Membership: theirs.Membership}
	seat, counted := theirs.Membership.Find(m.id)
	if !counted && slices.Contains(theirs.Membership.Unaware, m.id) {
		seat, counted = theirs.Membership.FindFormer(m.id)
	}
	switch {
	case theirs.Founding.CohortID == self.Founding.CohortID:
	case slices.Contains(theirs.Membership.Retired, self.DirID):
		m.yieldTo(theirs.Member)
		return
	case counted && seat.DirID != "" && !m.isSelf(seat) && ours.RosterVersion == 0 && len(ours.Roster) == 1:
		// A sole founder has no peer to ask whether it has been here before.
		record = rosterRecord{Membership: ours, Impostor: true}
	default:
		return
	}
	if err := m.learn(record); err != nil {
		m.stop(err)
	}
}

// yieldTo answers a cohort that was recovered or restored without this member. One
// that has a quorum goes on, since it is the newcomer that may be the mistake.
func (m *Member) yieldTo(successor string) {
	if !m.isCaughtUp() || !m.group.HasQuorum() {
		m.stop(fmt.Errorf("%w: %s has been recovered or restored as a new cohort, without this member. To join it, %s", ErrSuperseded, successor, m.rejoin(false)))
		return
	}
	m.warnSplit.Do(func() {
		m.event(slog.LevelError, "split", "a member was recovered or restored as a new cohort while this one has a quorum: stop one of the two", "peer", successor)
	})
}

// keepRoster saves each membership that the log brings, and compares it with the peers'.
func (m *Member) keepRoster(ctx context.Context) {
	for {
		view := m.state.View()
		if err := m.learn(rosterRecord{Membership: view.Membership}); err != nil {
			m.stop(err)
		}
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return
		}
	}
}

func (m *Member) gossip(ctx context.Context) {
	for {
		now := m.Membership()
		interval := gossipInterval
		if slices.ContainsFunc(now.Leaving, m.isSelf) {
			interval = catchUpRetry
		}
		// Each greeting stands alone, so that a silent peer delays no news.
		founder, _ := m.lostFounder(now)
		for _, id := range append(fsm.IDs(now.Roster), now.Joining.ID, founder.ID) {
			if id != m.id && id != "" {
				m.spawn(func(ctx context.Context) { m.greetAll(ctx, []string{id}, m.greeting(false)) })
			}
		}
		wait, cancel := context.WithTimeout(ctx, interval)
		_, _ = await(wait, m.membership.get, func(next fsm.Membership) bool { return next.RosterVersion > now.RosterVersion })
		if cancel(); ctx.Err() != nil {
			return
		}
	}
}

// conform keeps the voters of one log equal to the roster. Every member runs it,
// and only the log's leader acts. It works from the state alone, so a successor
// finishes whatever a dead leader began.
func (m *Member) conform(ctx context.Context, name string, log *replica.Group) {
	for {
		_, news := m.membership.get()
		leadership := log.Changed()
		var retry time.Time
		now := m.Membership()
		if term, leading := log.LeaderTerm(); leading && now.RosterVersion > 0 && (slices.Contains(now.Lagging, name) || !log.Has(seatsOf(now))) {
			if err := m.conformOnce(ctx, name, log, term); err != nil {
				m.log.Debug("the voters do not follow the roster yet", "group", name, "error", err)
			}
			retry = time.Now().Add(coordinateRetry)
		}
		select {
		case <-news:
		case <-leadership:
		case <-at(retry):
		case <-ctx.Done():
			return
		}
	}
}

func (m *Member) conformOnce(ctx context.Context, name string, log *replica.Group, term uint64) error {
	ctx, cancel := context.WithTimeout(ctx, conformAttempt)
	defer cancel()
	if now := m.Membership(); slices.ContainsFunc(now.Leaving, m.isSelf) {
		// Once out of the control log, this member could not report on the others.
		return log.TransferLeadershipPast(ctx, fsm.IDs(now.Leaving))
	}
	if err := m.group.CatchUp(ctx); err != nil {
		return err
	}
	now := m.state.View().Membership
	if !now.InRoster(m.id) {
		return replica.ErrNotLeader
	}
	if err := log.Conform(ctx, term, seatsOf(now)); err != nil || !slices.Contains(now.Lagging, name) {
		return err
	}
	_, err := m.submit(ctx, fsm.Command{Roster: &fsm.RosterChange{Step: fsm.Followed, Logs: []string{name}, IfRoster: now.Roster, IfLeaving: now.Leaving}})
	return err
}

func seatsOf(now fsm.Membership) replica.Seats {
	seats := replica.Seats{Voters: fsm.IDs(now.Roster)}
	if now.Joining.DirID != "" {
		seats.Learner = now.Joining.ID
	}
	return seats
}
