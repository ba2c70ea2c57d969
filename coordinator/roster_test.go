package coordinator_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

func joining(contacts ...string) option {
	return func(cfg *coordinator.Config) { cfg.Peers, cfg.Join = nil, contacts }
}

func (c *cohort) inviteD(through string) {
	c.t.Helper()
	if err := c.up[through].AddMember(c.t.Context(), "d", "d:8083", ""); err != nil {
		c.t.Fatalf("add d: %v", err)
	}
}

func (c *cohort) remove(through, id string) {
	c.t.Helper()
	if err := c.up[through].RemoveMember(c.t.Context(), id, ""); err != nil {
		c.t.Fatalf("remove %s: %v", id, err)
	}
}

// grow adds members one by one, through a.
func (c *cohort) grow(ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		if err := c.up["a"].AddMember(c.t.Context(), id, id+":8083", ""); err != nil {
			c.t.Fatal(err)
		}
		c.launch(id, joining("a"))
		c.mustBoot(id)
	}
}

func (c *cohort) rosterIs(ids ...string) {
	c.t.Helper()
	c.ids = ids
	for id, p := range c.up {
		c.eventually(fmt.Sprintf("%s has the roster %s", id, ids), func() bool {
			now := p.Membership()
			return now.Settled() && slices.Equal(fsm.IDs(now.Roster), ids)
		})
	}
}

func (c *cohort) stops(id string, want error) {
	c.t.Helper()
	c.eventually(id+" stops", func() bool { return c.up[id].Err() != nil })
	if err := c.up[id].Err(); !errors.Is(err, want) {
		c.t.Fatalf("%s stopped with %v, want %v", id, err, want)
	}
	c.kill(id)
}

func TestAJoinOutlivesTheCoordinatorAtEveryStep(t *testing.T) {
	for name, reached := range map[string]func(fsm.Membership) bool{
		"invited":  func(m fsm.Membership) bool { return m.Joining.ID != "" },
		"claimed":  func(m fsm.Membership) bool { return m.Joining.DirID != "" || m.InRoster("d") },
		"promoted": func(m fsm.Membership) bool { return m.InRoster("d") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, c *cohort) {
				c.start("a", "b", "c")
				leader, others := c.roles()
				c.inviteD(leader)
				c.launch("d", joining("a", "b", "c"))
				c.eventually(name, func() bool { return reached(c.up[leader].Membership()) })
				c.kill(leader)
				c.mustBoot("d")
				c.rosterIs("a", "b", "c", "d")
				// Three of four are a quorum only if the newcomer votes.
				c.remove(others[0], leader)
				c.kill(others[0])
				c.roles()
				c.propose("d", "second", 0)
			})
		})
	}
}

func TestTheRosterHoldsStillDuringARollout(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start("a", "b", "c")
		c.inviteD("a")
		generation := c.trial(time.Minute)
		if err := c.up["b"].RemoveMember(t.Context(), "d", ""); !errors.Is(err, coordinator.ErrBusy) {
			t.Fatalf("a removal during a trial: %v", err)
		}
		d := c.launch("d", joining("b"))
		c.eventually("d waits", func() bool { return d.Status().JoinWait == "rollout 2 is in progress" })
		c.converge(generation, "a", "b", "c")
		c.mustBoot("d")
		c.outcome("d", generation, rollout.Confirmed, "")
		c.swapped("2 final", "d")
	})
}

func TestANewcomerThatCannotBuildTheConfigNeverCounts(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start("a", "b", "c")
		c.inviteD("a")
		c.launch("d", joining("a"), unableToBuild("first"))
		c.mustFail("d", nil, "variable TOKEN is not set")
		c.kill("c")
		c.roles()
		c.rosterIs("a", "b", "c")

		c.launch("d", joining("a"))
		c.mustBoot("d")
		c.rosterIs("a", "b", "c", "d")
	})
}

func TestAMemberThatWasAwayLearnsOfItsRemoval(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start("a", "b", "c")
		c.net.Partition("c", "a", "b")
		time.Sleep(2 * time.Second)
		if err := c.up["a"].RemoveMember(t.Context(), "b", ""); !errors.Is(err, coordinator.ErrWouldLoseQuorum) {
			t.Fatalf("removing one of the two that are up: %v", err)
		}
		c.remove("a", "c")
		c.net.Heal()
		c.stops("c", coordinator.ErrRemoved)
		c.rosterIs("a", "b")
		if former := fsm.IDs(c.up["a"].Membership().Former); !slices.Equal(former, []string{"c"}) {
			t.Errorf("the former members are %q", former)
		}
		c.launch("c")
		c.mustFail("c", coordinator.ErrRemoved, "cohort member add c c:8083", "--join a:8083,b:8083")
	})
}

func TestACohortShrinksToOneThroughItsCoordinators(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start("a", "b", "c")
		for range 2 {
			leader, others := c.roles()
			c.remove(leader, leader)
			c.stops(leader, coordinator.ErrRemoved)
			c.rosterIs(others...)
		}
		last := c.ids[0]
		if err := c.up[last].RemoveMember(t.Context(), last, ""); !errors.Is(err, fsm.ErrLastMember) {
			t.Fatalf("removing the last member: %v", err)
		}
		c.kill(last)
		c.start(last)
		c.outcome(last, c.propose(last, "second", 0), rollout.Committed, "")
	})
}

func TestARemovalOutlivesTheCoordinator(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start("a", "b", "c")
		c.inviteD("a")
		c.launch("d", joining("a"))
		c.mustBoot("d")
		c.rosterIs("a", "b", "c", "d")
		leader, others := c.roles()
		leaving, asker, coordinating := others[0], c.up[others[1]], c.up[leader]
		removed := make(chan error, 1)
		go func() { removed <- asker.RemoveMember(t.Context(), leaving, "") }()
		c.eventually("the removal is in the log", func() bool { return !coordinating.Membership().InRoster(leaving) })
		c.kill(leader)
		if err := <-removed; err != nil {
			t.Fatal(err)
		}
		c.stops(leaving, coordinator.ErrRemoved)
		c.roles()
		c.propose(others[1], "second", 0)
	})
}

func TestFoundersMayKnowEachOtherByDifferentAddresses(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start("a", "b", "c")
		c.kill("b")
		// Whether a founder stores its own list or a peer's depends on who finishes greeting first.
		stored, err := c.disks["b"].Read("member.json")
		if err != nil || !bytes.Contains(stored, []byte("b:8083")) {
			t.Fatalf("member.json is %s, %v", stored, err)
		}
		if err := c.disks["b"].Write("member.json", bytes.ReplaceAll(stored, []byte("b:8083"), []byte("localhost:8083"))); err != nil {
			t.Fatal(err)
		}
		c.start("b")
		c.remove("b", "c")
		c.stops("c", coordinator.ErrRemoved)
		c.rosterIs("a", "b")
	})
}

func TestAJoinPassesOverItsOwnAddress(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start("a", "b", "c")
		d := c.launch("d", joining("d"))
		c.eventually("d says why it waits", func() bool { return strings.Contains(d.Status().JoinWait, "leads only to this member") })
		c.kill("d")
		d = c.launch("d", joining("d", "a", "b"))
		c.eventually("d asks to be added, once", func() bool {
			return d.Status().JoinWait == "d has not been added: run 'cohort member add d HOST:PORT' with its peer address"
		})
		c.inviteD("a")
		c.mustBoot("d")
	})
}

func TestAWipedSoleFounderFormsNoSecondCohort(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.peers = map[string]string{"a": "a:8083"}
		c.start("a")
		c.grow("b", "c")
		c.rosterIs("a", "b", "c")
		c.kill("a")
		delete(c.disks, "a")
		c.launch("a")
		c.mustFail("a", coordinator.ErrWiped, "cohort member remove a")

		// Out of the others' reach it cannot know, and stops when they find it.
		c.net.Partition("a", "b", "c")
		c.start("a")
		c.net.Heal()
		c.stops("a", coordinator.ErrWiped)

		// Nor does its removal hide it from them.
		c.remove("b", "a")
		delete(c.disks, "a")
		c.launch("a")
		c.mustFail("a", coordinator.ErrRostersDiffer, "--join")
		c.net.Partition("a", "b", "c")
		c.start("a")
		c.net.Heal()
		c.stops("a", coordinator.ErrWiped)

		if err := c.up["b"].AddMember(c.t.Context(), "a", "a:8083", ""); err != nil {
			c.t.Fatal(err)
		}
		delete(c.disks, "a")
		c.launch("a")
		c.mustFail("a", coordinator.ErrRostersDiffer, "--join")
	})
}
