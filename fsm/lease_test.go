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

func TestOnlyAFinishedAdoptionForgetsADepartedMember(t *testing.T) {
	for finished, want := range map[bool][]string{false: {"x", "y"}, true: {"y"}} {
		v := View{CohortID: "c", Departed: []string{"x", "y"}, Leases: []Lease{{Key: "k", Token: 1, Adopts: "x", Departed: true}}}
		err := v.changeLeases(LeaseChange{End: []LeaseEnd{{Key: "k", Token: 1, Finished: finished}}})
		if err != nil || !slices.Equal(v.Departed, want) {
			t.Errorf("finished %t: %v, %v; want %v", finished, v.Departed, err, want)
		}
	}
}
