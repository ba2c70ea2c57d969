package fsm

import (
	"slices"
	"testing"
)

func TestLeaseChangesAreFencedByToken(t *testing.T) {
	f := formed(t)
	change := func(c LeaseChange, want ...Lease) {
		t.Helper()
		for range 2 { // the coordinator repeats a change whose outcome it did not learn
			before := f.View()
			kept := slices.Clone(before.Leases)
			apply(t, f, Command{Leases: &c})
			if got := f.View().Leases; !slices.Equal(got, want) || !slices.Equal(before.Leases, kept) {
				t.Fatalf("got %+v, want %+v; the earlier view has %+v", got, want, before.Leases)
			}
		}
	}
	x, y := Lease{Key: "x", Holder: "a", Token: 2}, Lease{Key: "y", Holder: "a", Token: 1}
	change(LeaseChange{Grant: []Lease{{Key: "y", Holder: "a"}, {Key: "x", Holder: "a"}, {Key: "x", Holder: "b"}}}, x, y)
	change(LeaseChange{End: []LeaseEnd{{Key: "x", Token: 1}}, Amend: []Lease{{Key: "y", Token: 2, Recalled: true}}}, x, y)

	y.Recalled = true
	change(LeaseChange{Amend: []Lease{y}}, x, y)
	change(LeaseChange{Amend: []Lease{{Key: "y", Holder: "b", Token: 1}}}, x, y)
	change(LeaseChange{End: []LeaseEnd{{Key: "y", Token: 1}}, Grant: []Lease{{Key: "y", Holder: "b"}}}, x, Lease{Key: "y", Holder: "b", Token: 3})
}

func TestAKeyIsFinishedUntilItIsGrantedAgain(t *testing.T) {
	f := formed(t)
	change := func(c LeaseChange, want ...string) {
		t.Helper()
		if apply(t, f, Command{Leases: &c}); !slices.Equal(f.View().Finished, want) {
			t.Fatalf("finished: %q, want %q", f.View().Finished, want)
		}
	}
	change(LeaseChange{Grant: []Lease{{Key: "x"}, {Key: "y"}}})
	change(LeaseChange{End: []LeaseEnd{{Key: "x", Token: 1, Finished: true}, {Key: "y", Token: 2}}}, "x")
	change(LeaseChange{Grant: []Lease{{Key: "x"}}})
}

func TestRemovedMemberIsDepartedUntilAnAdoptionFinishes(t *testing.T) {
	a, b, logs := Member{ID: "a", DirID: "1"}, Member{ID: "b", DirID: "2"}, []string{"control"}
	f := New()
	apply(t, f, Command{Form: &Form{CohortID: "c", Roster: []Member{a, b}, Digest: "first"}})
	apply(t, f, Command{Roster: &RosterChange{Step: Remove, Member: b, Logs: logs, IfRoster: []Member{a, b}}})
	apply(t, f, Command{Roster: &RosterChange{Step: Followed, IfLeaving: []Member{b}, Logs: logs, IfRoster: []Member{a}}})
	for _, turn := range []struct{ finished, swept bool }{{false, false}, {true, true}, {true, false}} {
		if got := f.View().Departed; !slices.Equal(got, []string{"b"}) {
			t.Fatalf("departed: %v, want b", got)
		}
		apply(t, f, Command{Leases: &LeaseChange{Grant: []Lease{{Key: "k", Adopts: "b", Departed: true}}}})
		if turn.swept {
			apply(t, f, Command{Roster: &RosterChange{Step: Sweep, Member: b}})
		}
		apply(t, f, Command{Leases: &LeaseChange{End: []LeaseEnd{{Key: "k", Token: f.View().LastToken, Finished: turn.finished}}}})
	}
	if got := f.View().Departed; len(got) != 0 {
		t.Errorf("departed: %v, want none", got)
	}
}
