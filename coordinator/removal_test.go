package coordinator_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// stallRemoval starts a cohort, and has members die just after they have answered
// the check that comes before a removal.
func (c *cohort) stallRemoval(size int, cast func(leader string, others []string) (leaver string, dying []string)) (leaver string, dead []string) {
	c.t.Helper()
	c.ids = []string{"a", "b", "c", "d", "e"}[:size]
	c.peers = newCohort(c.t, c.ids...).peers
	gates := c.startBehindGates()
	leader, others := c.roles()
	leaver, dead = cast(leader, others)
	for _, id := range dead[1:] {
		c.kill(id)
	}
	c.deafen(gates, dead[0])
	if err := c.up[leader].RemoveMember(c.t.Context(), leaver, ""); !errors.Is(err, coordinator.ErrOutcomeUnknown) {
		c.t.Fatalf("a removal that cannot finish: %v", err)
	}
	c.kill(dead[0])
	for _, g := range gates {
		g.shut.Store(nil)
	}
	return leaver, dead
}

func TestAMemberThatDiesDuringARemovalCanBeRemovedToo(t *testing.T) {
	for name, test := range map[string]struct {
		size int
		cast func(leader string, others []string) (string, []string)
	}{
		"three":                  {3, func(_ string, o []string) (string, []string) { return o[0], o[1:] }},
		"the other way round":    {3, func(_ string, o []string) (string, []string) { return o[1], o[:1] }},
		"the coordinator leaves": {3, func(leader string, o []string) (string, []string) { return leader, o[:1] }},
		"five, with one down":    {5, func(_ string, o []string) (string, []string) { return o[0], o[1:3] }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cohort) {
				leaver, dead := c.stallRemoval(test.size, test.cast)
				left := slices.DeleteFunc(slices.Clone(c.ids), func(id string) bool { return id == leaver || slices.Contains(dead, id) })
				_, err := c.up[left[0]].Propose(t.Context(), proposal("second", 0))
				if !errors.Is(err, fsm.ErrRosterBusy) {
					t.Fatalf("a rollout during a removal: %v", err)
				}
				for _, id := range dead {
					c.remove(left[0], id)
				}
				mustMention(t, err.Error(), leaver, "remove that one too")
				c.stops(leaver, coordinator.ErrRemoved)
				c.rosterIs(left...)
				c.outcome(left[0], c.propose(left[0], "second", 0), rollout.Committed, "")
				if departed := c.up[left[0]].Membership().Departed; len(departed) != len(dead)+1 {
					t.Errorf("the sessions of %q are to be ended", departed)
				}
			})
		})
	}
}

func TestTheCoordinatorWatchesAFormerMemberUntilItHasHeard(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, others := c.roles()
		gone, holder := others[0], c.up[leader].Holder()
		c.declare(placement.Stance{Shares: true}, leader)
		finishAdoption := func(wantStrays ...string) {
			t.Helper()
			l := c.awaitLease("an adoption", func(l fsm.Lease) bool { return l.Departed })
			if strays := holder.Strays(); len(strays) > 0 {
				t.Errorf("a look for %q would evict the adopter", strays)
			}
			holder.Release(l.Key, l.Token, true)
			time.Sleep(time.Second)
			if strays, second := holder.Strays(), c.up[others[1]].Holder().Strays(); !slices.Equal(strays, wantStrays) || len(second) > 0 {
				t.Fatalf("the coordinator watches %q and the other member %q, want %q and none", strays, second, wantStrays)
			}
		}
		c.isolate(gone)
		c.remove(leader, gone)
		finishAdoption(gone)
		holder.Sweep(gone)
		finishAdoption(gone)

		before := c.up[leader].LogIndex()
		time.Sleep(time.Minute)
		if writes := c.up[leader].LogIndex() - before; writes != 0 {
			t.Errorf("%d writes while idle", writes)
		}

		c.net.Heal()
		c.eventually("it hears", c.up[gone].ShutOut)
		if err := c.up[gone].Farewell(t.Context()); err != nil {
			t.Fatal(err)
		}
		finishAdoption()
	})
}

func TestAStalledRemovalEndsWhenTheDeadMemberReturns(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		leaver, dead := c.stallRemoval(5, func(_ string, o []string) (string, []string) { return o[0], o[1:3] })
		left := slices.DeleteFunc(slices.Clone(c.ids), func(id string) bool { return id == leaver })
		if err := c.up[leaver].RemoveMember(t.Context(), c.up[leaver].Status().Coordinator, ""); !errors.Is(err, fsm.ErrRosterBusy) {
			t.Fatalf("a second removal, of a member that is up: %v", err)
		}
		c.start(dead[0])
		c.stops(leaver, coordinator.ErrRemoved)
		c.rosterIs(left...)
	})
}
