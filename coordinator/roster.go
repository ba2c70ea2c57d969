package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
)

// settleTimeout bounds the wait for the logs to follow a removal.
const settleTimeout = 8 * time.Second

const stalledRemoval = "if another member is down, start it or remove that one too"

// The ways in which the cohort refuses a change of its roster.
var (
	ErrWouldLoseQuorum = errors.New("the cohort would lose its quorum")
	ErrStandalone      = errors.New("this process runs a standalone bridge, which has no peer port")
)

// Seat is a member as another sees it.
type Seat struct {
	fsm.Member
	State       SeatState
	Coordinator bool
	// Problem says why the member does not answer, if it does not.
	Problem string
}

// SeatState is how far a member has come in or gone out.
type SeatState string

// The states of a seat, in order.
const (
	Invited SeatState = "invited"
	Joining SeatState = "joining"
	Voter   SeatState = "voter"
	Leaving SeatState = "leaving"
)

// Seats lists the members by id, with any that is on its way in or out, and
// asks each whether it is there. It needs no quorum.
func (m *Member) Seats(ctx context.Context) []Seat {
	m.fresh(ctx)
	now := m.Membership()
	ids := slices.Sorted(slices.Values(fsm.IDs(now.Seated())))
	problems := m.probe(ctx, now, ids)
	var seats []Seat
	for _, id := range ids {
		member, _ := now.Find(id)
		seat := Seat{Member: member, State: Voter, Coordinator: id == m.group.Leader(), Problem: problems[id]}
		seat.Address = m.Address(id)
		switch {
		case now.IsLeaving(id):
			seat.State = Leaving
		case member.DirID == "":
			seat.State = Invited
		case id == now.Changing():
			seat.State = Joining
		}
		seats = append(seats, seat)
	}
	return seats
}

// probe says, by id, why members are not there.
func (m *Member) probe(ctx context.Context, now fsm.Membership, ids []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	problems := map[string]string{}
	for _, r := range m.greetAll(ctx, ids, m.greeting(false)) {
		switch seat, _ := now.Find(r.Member); {
		case r.err != nil:
			problems[r.Member] = r.err.Error()
		case seat.DirID != "" && r.DirID != seat.DirID:
			problems[r.Member] = "it runs on another data directory than the cohort knows"
		}
	}
	return problems
}

// AddMember invites a member. The roster, and so the quorum, stays as it is until
// that member has started with Config.Join and copied the logs. A repeat under
// the same request id gets the first answer.
func (m *Member) AddMember(ctx context.Context, id, address, requestID string) error {
	if m.fallbackAddress == "" {
		return ErrStandalone
	}
	host := m.Address(m.id)
	err := m.changeRoster(ctx, requestID, fsm.RosterChange{Step: fsm.Invite, Member: fsm.Member{ID: id, Address: address}, HostAddress: host})
	if errors.Is(err, fsm.ErrAlreadyMember) {
		return fmt.Errorf("%w: to give it a new disk or address, run 'cohort member remove %s' first", err, id)
	}
	return err
}

// RemoveMember takes a member out, dead or alive, or withdraws an invitation. It
// returns once no log counts the member's vote. It refuses unless those who
// remain answer as a quorum. For a former member, it has its broker sessions ended again.
//
// While another member is leaving, only one that does not answer can be removed:
// its death may be what keeps the other from losing its vote.
func (m *Member) RemoveMember(ctx context.Context, id, requestID string) error {
	// The roster that it reads next would be empty.
	if err := m.awaitFounding(ctx); err != nil {
		return err
	}
	if err := m.group.CatchUp(ctx); err != nil {
		return err
	}
	// The log's own roster: until its first change, each founder knows one with the addresses that it was given.
	now := m.state.View().Membership
	was, found := now.Find(id)
	if !found && now.IsFormer(id) {
		return m.sweep(ctx, id, requestID)
	}
	if len(now.Leaving) > 0 && now.InRoster(id) && len(m.probe(ctx, now, []string{id})) == 0 {
		return m.rosterBusy(ctx)
	}
	remaining := slices.DeleteFunc(fsm.IDs(now.Roster), func(other string) bool { return other == id })
	if now.InRoster(id) && len(remaining) > 0 {
		if down := slices.Sorted(maps.Keys(m.probe(ctx, now, remaining))); 2*len(down) >= len(remaining) {
			return fmt.Errorf("%w: without %s it needs %d of %s, and there is no answer from %s; start or remove those first",
				ErrWouldLoseQuorum, id, len(remaining)/2+1, strings.Join(remaining, ", "), strings.Join(down, ", "))
		}
	}
	err := m.changeRoster(ctx, requestID, fsm.RosterChange{Step: fsm.Remove, Member: fsm.Member{ID: id}, IfRoster: now.Roster})
	if err != nil || !found { // Not found, and not refused: a repeat of a removal that is done.
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	gone := func(later fsm.Membership) bool {
		seat, found := later.Find(id)
		return later.RosterVersion > now.RosterVersion && (!found || seat != was && !later.IsLeaving(id))
	}
	// A member that removes itself is stopped by the very news that it waits for.
	if _, err := await(ctx, m.membership.get, gone); err != nil && !gone(m.Membership()) {
		return fmt.Errorf("%w: %s is out of the roster, and the cohort will finish removing it by itself; %s", ErrOutcomeUnknown, id, stalledRemoval)
	}
	return nil
}

func (m *Member) sweep(ctx context.Context, id, requestID string) error {
	return m.changeRoster(ctx, requestID, fsm.RosterChange{Step: fsm.Sweep, Member: fsm.Member{ID: id}})
}

// Strays lists the former members whose broker sessions this one is to look out for:
// they have been ended, but their member may not know it. Only the coordinator has any.
func (h *Holder) Strays() []string {
	if !h.m.isCaughtUp() || !h.m.group.IsLeader() {
		return nil
	}
	now := h.m.state.View()
	return slices.DeleteFunc(slices.Clone(now.Unaware), func(id string) bool {
		replacement, _ := now.Find(id)
		return replacement.DirID != "" || slices.Contains(now.Departed, id)
	})
}

// Sweep asks for a former member's sessions to be drained and ended again. If the
// request is lost, the member is still among the Strays.
func (h *Holder) Sweep(id string) {
	h.m.spawn(func(ctx context.Context) {
		if err := h.m.sweep(ctx, id, ""); err != nil {
			h.m.log.Debug("cannot have a former member's sessions ended", "former", id, "error", err)
		}
	})
}

// ShutOut reports whether the member has stopped because its cohort goes on without it.
func (m *Member) ShutOut() bool {
	return errors.Is(m.Err(), ErrRemoved) || errors.Is(m.Err(), ErrSuperseded)
}

// Farewell tells the cohort that a member that is shut out has closed its sessions.
// It may have subscribed again after the others had ended them, and a broker would
// feed that subscription for good.
func (m *Member) Farewell(ctx context.Context) error {
	others := slices.DeleteFunc(fsm.IDs(m.Roster()), func(id string) bool { return id == m.id })
	ctx, heard := context.WithCancel(ctx)
	defer heard()
	failures := askEach(others, func(id string) error {
		_, err := callFarewell.Call(ctx, m.endpoint, id, m.identity.load().DirID)
		if err == nil {
			heard()
		}
		return err
	})
	if slices.Contains(failures, nil) {
		return nil
	}
	return errors.Join(failures...)
}

func (m *Member) answerFarewell(ctx context.Context, from, dirID string) (struct{}, error) {
	if err := m.group.CatchUp(ctx); err != nil {
		return struct{}{}, err
	}
	switch now := m.state.View(); {
	case !slices.Contains(now.Retired, dirID):
		return struct{}{}, fmt.Errorf("%s is not in the cohort that removed %s", m.id, from)
	case !now.IsFormer(from):
		return struct{}{}, nil // The sessions are those of its replacement.
	}
	// Every member is told at once, and one sweep will do.
	return struct{}{}, m.changeRoster(ctx, "farewell "+dirID, fsm.RosterChange{Step: fsm.Farewell, Member: fsm.Member{ID: from, DirID: dirID}})
}

// changeRoster writes a step, and lets this member's next read see it.
func (m *Member) changeRoster(ctx context.Context, requestID string, c fsm.RosterChange) error {
	c.Logs = slices.Sorted(maps.Keys(m.logs))
	if err := m.awaitFounding(ctx); err != nil {
		return err
	}
	result, err := m.submit(ctx, fsm.Command{RequestID: cmp.Or(requestID, rand.Text()), Roster: &c})
	switch {
	case err != nil:
		return err
	case result.Refusal == "":
		return nil
	case result.Refusal == ErrBusy:
		return fmt.Errorf("%w: the roster cannot change during rollout %d", ErrBusy, result.Generation)
	case result.Refusal == fsm.ErrRosterBusy:
		return m.rosterBusy(ctx)
	}
	return fmt.Errorf("%s: %w", c.Member.ID, result.Refusal)
}

func (m *Member) rosterBusy(ctx context.Context) error {
	switch now := m.fresh(ctx).Membership; {
	case len(now.Leaving) > 0:
		return fmt.Errorf("%w: wait for %s to leave; %s", fsm.ErrRosterBusy, strings.Join(fsm.IDs(now.Leaving), " and "), stalledRemoval)
	case now.Changing() != "":
		return fmt.Errorf("%w: wait for %s to join, or run 'cohort member remove %[2]s'", fsm.ErrRosterBusy, now.Changing())
	}
	return fmt.Errorf("%w: try again", fsm.ErrRosterBusy)
}
