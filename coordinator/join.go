package coordinator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/fsm"
)

// joinRetry spaces out a newcomer's attempts at a step that the cohort put off.
const joinRetry = 250 * time.Millisecond

var (
	errSeatTaken = &peer.Error{Code: "seat_taken", Message: "the cohort knows another data directory for this member"}
	errRetired   = &peer.Error{Code: "retired", Message: "the cohort has removed this data directory"}
	errOwnPort   = &peer.Error{Code: "own_port", Message: "--join leads only to this member: give it the peer address of another that is running"}
)

// callJoin takes the newcomer's directory id.
const callJoin peer.Method[string, greeting] = "join"

// askToJoin returns the cohort's founding once this directory has claimed the
// place that an operator has added for the member, however long that takes.
func (m *Member) askToJoin(ctx context.Context) (greeting, error) {
	var welcome greeting
	var fatal error
	err := m.persist(ctx, func() error {
		var failures []error
		for _, address := range m.contacts {
			var err error
			attempt, cancel := context.WithTimeout(ctx, 2*repeatAfter) // the contact makes calls of its own
			welcome, err = callJoin.Call(attempt, m.endpoint, peer.At(address), m.identity.load().DirID)
			switch cancel(); {
			case err == nil:
				return nil
			case errors.Is(err, errOwnPort):
				continue // Members often share one list.
			case errors.Is(err, errSeatTaken):
				fatal = m.Wiped(errSeatTaken.Message)
			case errors.Is(err, errRetired):
				fatal = m.exclusion(rosterRecord{Membership: fsm.Membership{Retired: []string{m.identity.load().DirID}}})
			case errors.Is(err, peer.ErrWrongSecret), errors.Is(err, peer.ErrWrongBridge):
				fatal = fmt.Errorf("join the cohort: %w", err)
			}
			if fatal != nil {
				return nil
			}
			if !slices.ContainsFunc(failures, func(seen error) bool { return seen.Error() == err.Error() }) {
				failures = append(failures, err)
			}
		}
		if len(failures) == 0 {
			return errOwnPort
		}
		return errors.Join(failures...)
	})
	return welcome, errors.Join(err, fatal)
}

// answerJoin is the cohort's side of askToJoin.
func (m *Member) answerJoin(ctx context.Context, from, dirID string) (greeting, error) {
	if dirID == m.identity.load().DirID {
		return greeting{}, errOwnPort
	}
	if !m.founding().agreed() {
		return greeting{}, fmt.Errorf("%s is not in a cohort: give --join the peer address of a running member, or start every member without it to form a new cohort", m.id)
	}
	if err := m.group.CatchUp(ctx); err != nil {
		return greeting{}, err
	}
	now := m.Membership()
	switch seat, found := now.Find(from); {
	case slices.Contains(now.Retired, dirID):
		return greeting{}, errRetired
	case !found || now.IsLeaving(from):
		return greeting{}, fmt.Errorf("%s has not been added: run 'cohort member add %[1]s HOST:PORT' with its peer address", from)
	case seat.DirID == dirID:
		return m.greeting(false), nil
	case seat.DirID != "":
		return greeting{}, errSeatTaken
	}
	// An address that is wrong can be corrected only until the place is claimed.
	if r := m.greetAll(ctx, []string{from}, m.greeting(false))[0]; r.err != nil || r.DirID != dirID {
		return greeting{}, fmt.Errorf("%s cannot reach %s at %s (%w): run 'cohort member add %[2]s HOST:PORT' again with its peer address",
			m.id, from, m.Address(from), errors.Join(r.err, errOtherProcess(r)))
	}
	if err := m.changeRoster(ctx, "", fsm.RosterChange{Step: fsm.Claim, Member: fsm.Member{ID: from, DirID: dirID}}); err != nil {
		return greeting{}, err
	}
	return m.greeting(false), nil
}

func errOtherProcess(r reply) error {
	if r.err != nil {
		return nil
	}
	return errors.New("another process answers there")
}

// takeSeat copies the logs, and then enters the roster. A member that restarts
// on the way takes it up again.
func (m *Member) takeSeat(ctx context.Context) error {
	for _, log := range m.logs {
		log.Join()
	}
	var unfit error
	err := m.persist(ctx, func() error {
		for name, log := range m.logs {
			if err := log.CatchUp(ctx); err != nil {
				return fmt.Errorf("copying the %s log", name)
			}
		}
		if self := m.identity.load(); !self.HasLog {
			self.HasLog = true
			if unfit = m.record(self); unfit != nil {
				return nil
			}
		}
		view := m.state.View()
		if !m.isSelf(view.Joining) {
			return nil
		}
		// A member that cannot boot must not count towards the quorum.
		config := view.Confirmed()
		if err := m.plane.Stage(config.Version, config.Document); err != nil {
			unfit = fmt.Errorf("build the cohort's config, version %d: %w", config.Version, err)
			return nil
		}
		m.plane.Discard(config.Version)
		if !view.Machine.Latest.Final() {
			return fmt.Errorf("rollout %d is in progress", view.Machine.Latest.Generation)
		}
		return m.changeRoster(ctx, "", fsm.RosterChange{Step: fsm.Promote, Member: view.Joining})
	})
	if err = errors.Join(err, unfit); err != nil {
		return err
	}
	if _, err = await(ctx, m.membership.get, func(now fsm.Membership) bool { return now.InRoster(m.id) && now.Promoted != m.id }); err != nil {
		return err
	}
	self := m.identity.load()
	self.Joining = false
	m.event(slog.LevelInfo, "joined", "joined the cohort", "cohort", self.Founding.CohortID, "members", fsm.IDs(m.Roster()))
	return m.record(self)
}

// persist repeats a step of joining until it returns nil, and says what it waits for.
func (m *Member) persist(ctx context.Context, step func() error) error {
	defer m.joinWait.set("")
	var remindAt time.Time
	for err := step(); err != nil; err = step() {
		if ctx.Err() == nil && (err.Error() != m.joinWait.load() || time.Now().After(remindAt)) {
			m.event(slog.LevelInfo, "joining", "waiting to join the cohort", "reason", err.Error())
			m.joinWait.set(err.Error())
			remindAt = time.Now().Add(waitingReminder)
		}
		if !pause(ctx, joinRetry) {
			return fmt.Errorf("join the cohort: %w", context.Cause(ctx))
		}
	}
	return nil
}
