package fsm

import (
	"errors"
	"slices"
	"testing"

	"github.com/cohort-bridge/cohort/rollout"
)

func TestARosterChangeIsFinalOnlyWhenEveryLogHasFollowed(t *testing.T) {
	a, b, b2 := Member{"a", "a:1", "dir-a"}, Member{"b", "b:1", "dir-b"}, Member{"b", "b:2", "dir-b2"}
	logs := []string{"control", "messages"}
	var v View
	if err := v.form(Form{CohortID: "id", Roster: []Member{a, b}, Digest: "first"}, nil); err != nil {
		t.Fatal(err)
	}
	change := func(c RosterChange, want error) {
		t.Helper()
		next := v
		if err := next.changeRoster(c); !errors.Is(err, want) {
			t.Fatalf("%+v: got %v, want %v", c, err, want)
		} else if err == nil {
			v = next
		}
	}
	departed := func(want ...string) {
		t.Helper()
		if !slices.Equal(v.Departed, want) || !slices.Equal(IDs(v.Former), want) || !slices.Equal(v.Unaware, want) {
			t.Fatalf("departed %q, former %v and unaware %q, want %q", v.Departed, v.Former, v.Unaware, want)
		}
	}

	change(RosterChange{Step: Remove, Member: b, Logs: logs, IfRoster: []Member{b}}, ErrRosterBusy)
	change(RosterChange{Step: Remove, Member: b, Logs: logs, IfRoster: v.Roster}, nil)
	change(RosterChange{Step: Followed, IfLeaving: []Member{b}, Logs: logs[:1], IfRoster: v.Roster}, nil)
	departed()
	// The id still votes in the messages log, where an empty disk could erase entries.
	change(RosterChange{Step: Invite, Member: b2}, ErrRosterBusy)
	if err := v.advance(rollout.Command{Propose: &rollout.Propose{Digest: "next", StageTimeout: 1}}, nil); !errors.Is(err, ErrRosterBusy) {
		t.Fatalf("a rollout during a removal: %v", err)
	}
	late := RosterChange{Step: Followed, IfLeaving: []Member{b}, Logs: logs[1:], IfRoster: v.Roster}
	change(late, nil)
	departed("b")

	change(RosterChange{Step: Claim, Member: b2}, ErrNotMember)
	change(RosterChange{Step: Invite, Member: b2}, nil)
	change(RosterChange{Step: Claim, Member: b}, ErrNotMember)
	change(RosterChange{Step: Claim, Member: b2}, nil)
	change(RosterChange{Step: Claim, Member: Member{ID: "b", DirID: "another"}}, ErrAlreadyMember)
	change(RosterChange{Step: Promote, Member: b2, Logs: logs}, nil)
	change(late, rollout.ErrOutOfTurn)
	departed()
	if !v.HadRoster([]string{"a"}) || v.HadRoster([]string{"b"}) {
		t.Errorf("the past rosters are %q", v.PastRosters)
	}

	change(RosterChange{Step: Followed, Logs: logs, IfRoster: v.Roster}, nil)
	if err := v.advance(rollout.Command{Propose: &rollout.Propose{Digest: "next", StageTimeout: 1}}, nil); err != nil {
		t.Fatal(err)
	}
	lastToken := v.LastToken
	if err := v.refound(Refound{CohortID: "new", Member: a}); err != nil || v.Machine.Latest.State != rollout.Aborted {
		t.Fatalf("refounding during a rollout: %v, and it is %s", err, v.Machine.Latest.State)
	}
	departed("b")
	change(RosterChange{Step: Farewell, Member: b}, nil) // from the directory that b2 replaced
	departed("b")
	// The outbox may hold tokens from entries that this copy of the log never got.
	if skipped := v.LastToken - lastToken; skipped < 1e9 {
		t.Errorf("refounding skipped %d fencing tokens", skipped)
	}
	if !slices.Equal(v.Retired, []string{"dir-b2", "dir-b"}) {
		t.Errorf("retired %q", v.Retired)
	}
}
