package coordinator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

func TestFormingWaitsForEveryMemberAndSaysSo(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		a, b := c.launch("a"), c.launch("b")
		time.Sleep(time.Minute)
		if s := a.Status(); !slices.Equal(s.WaitingFor, []string{"c"}) || s.Quorum || a.plane.History() != "" {
			t.Fatalf("formed without c: %+v", s)
		}
		mustMention(t, strings.Join(b.journal.all(), ""), `"waiting_for":["c"]`)
		began := time.Now()
		c.start("c")
		c.mustBoot("a", "b")
		mustTake(t, began, 0, 2*time.Second)
		c.swapped("1 final", c.ids...)
		if len(a.Roster()) != 3 || !slices.Equal(a.Roster(), b.Roster()) || a.Status().CohortID != b.Status().CohortID {
			t.Errorf("rosters %v and %v", a.Roster(), b.Roster())
		}
	})
}

func TestAPostDoesNotOvertakeTheFoundingEntry(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		for _, id := range c.ids {
			c.launch(id)
		}
		generation := c.propose("a", "second", 0)
		c.mustBoot(c.ids...)
		c.outcome("a", generation, rollout.Committed, "")
	})
}

func TestARemovalDoesNotOvertakeTheFoundingEntry(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		for _, id := range c.ids {
			c.launch(id)
		}
		c.remove("a", "c")
		c.mustBoot("a", "b")
		c.rosterIs("a", "b")
	})
}

func TestDifferingFirstFilesRefuseToForm(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.launch("a")
		c.launch("b")
		time.Sleep(1100 * time.Millisecond)
		began := time.Now()
		c.launch("c", withFile("other"))
		c.mustFail("c", coordinator.ErrFirstFilesDiffer, "other -> first")
		c.mustFail("a", coordinator.ErrFirstFilesDiffer, "a to c: first -> other")
		c.mustFail("b", coordinator.ErrFirstFilesDiffer, "b to c: first -> other")
		mustTake(t, began, 0, time.Second)
		c.start(c.ids...) // the refusal left nothing behind
	})
}

func TestBadFirstRostersAndFilesAreRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.launch("z")
		c.mustFail("z", nil, `"z" is not among the members [a b c]`)
		c.launch("a", unableToBuild("first"))
		c.mustFail("a", nil, "build the first config", "TOKEN")

		c.launch("a")
		c.launch("b", func(cfg *coordinator.Config) { cfg.Peers = map[string]string{"a": "", "b": ""} })
		c.mustFail("b", coordinator.ErrRostersDiffer, "[a b]", "[a b c]")
		c.mustFail("a", coordinator.ErrRostersDiffer)
	})
}

func TestASlowFirstStartIsNotAWipe(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		// c answers the others' greetings, and dies before it has sent its own.
		cfg := coordinator.Config{Peers: c.peers}
		c.equip("c", &cfg)
		withFile("first")(&cfg)
		early, err := coordinator.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		c.up["c"] = &process{Member: early, network: cfg.Network}
		c.start("a", "b")
		c.kill("c")

		c.launch("c", withFile("edited since"))
		c.mustBoot("c")
		if got := string(c.up["c"].Running().Document); got != "first" {
			t.Errorf("c runs %q", got)
		}
	})
}

func TestAWipedMemberNeitherVotesNorBootstraps(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.kill("b")
		c.kill("c")
		c.disks["b"] = nil
		c.launch("b")
		time.Sleep(time.Minute)
		if c.up["a"].Status().Quorum {
			t.Error("a wiped member made a quorum")
		}
		c.mustFail("b", coordinator.ErrWiped)

		c.disks["c"].Log = replica.NewMemory()
		c.launch("c")
		c.mustFail("c", coordinator.ErrWiped, "its log is gone")

		// Two wiped members are a majority, but the third might remember.
		c.kill("a")
		c.disks["c"] = nil
		b := c.launch("b")
		c.launch("c")
		time.Sleep(time.Minute)
		if s := b.Status(); s.Quorum || s.CohortID != "" {
			t.Errorf("two wiped members formed a cohort: %+v", s)
		}
		c.launch("a")
		c.mustFail("b", coordinator.ErrWiped)
		c.mustFail("c", coordinator.ErrWiped)
	})
}

func TestUnusableDirectoriesAreRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start(c.ids...)
		c.killAll()
		c.disks["z"] = c.disks["a"]
		c.launch("z")
		c.mustFail("z", nil, `belongs to member "a"`)

		_ = c.disks["b"].Write("confirmed.json", []byte(`{"format":2}`))
		c.launch("b")
		c.mustFail("b", fsm.ErrNewerFormat, "confirmed.json", "upgrade")

		_ = c.disks["c"].Write("member.json", []byte(`{"form`))
		c.launch("c")
		c.mustFail("c", nil, "member.json is corrupt")
	})
}

func TestARestartMidWindowRevertsTheTrial(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.converge(c.trial(time.Hour), "b", "c")
		c.logShows("a", "two reports", func(r rollout.Rollout) bool { return len(r.Converged()) == 2 })
		c.kill("c")
		c.launch("c")
		c.converge(2, "a", "c") // even a data plane that claims so does not count
		c.mustBoot("c")
		mustMention(t, c.outcome("a", 2, rollout.Reverted, rollout.CauseRestart).Reason, "c restarted")
		c.settle(2, 1)
		c.swapped("1 final", "c")
	})
}

func TestARestartBeforeTheCommitStagesAgain(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start(c.ids...)
		c.kill("c")
		c.roles()
		c.propose("a", "second", time.Minute)
		c.logShows("a", "two acks", func(r rollout.Rollout) bool { return len(r.Acked()) == 2 })
		c.kill("b")
		c.start("b")
		c.eventually("b stages again", func() bool { return c.up["b"].Status().CandidateStaged })
		c.start("c")
		c.serving(2, coordinator.Trial)
		c.converge(2, c.ids...)
		c.outcome("a", 2, rollout.Confirmed, "")
	})
}

// cohortDies holds in virtual and in real time.
func cohortDies(t *testing.T, c *cohort) {
	base := c.propose("b", "confirmed", 0)
	c.settle(base, base)
	generation := c.trial(time.Hour)
	c.killAll()

	c.start("a")
	if s, a := c.up["a"].Status(), c.up["a"]; s.Quorum || s.CaughtUp || s.ConfirmedVersion != base || string(a.Running().Document) != "confirmed" {
		t.Errorf("alone, a runs %q: %+v", a.Running().Document, s)
	}
	c.start("b", "c")
	c.outcome("b", generation, rollout.Reverted, rollout.CauseRestart)
	c.settle(generation, base)
	c.swapped(fmt.Sprint(base, " provisional, ", base, " final"), "a")
	for id, p := range c.up {
		if strings.Contains(p.plane.History(), "trial") {
			t.Errorf("%s came back with %s", id, p.plane.History())
		}
	}
}

func TestTheWholeCohortDiesMidWindow(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		cohortDies(t, c)
	})
}

func TestAMemberThatMissedTheConfirmCatchesUp(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.settle(1, 1)
		c.disks["c"].Full.Store(true)
		c.propose("a", "second", 0)
		if s := c.up["a"].AwaitServing(t.Context(), 2)[2]; s.Settled || s.Version != 2 || !strings.Contains(s.Error, "no space") {
			t.Errorf("with a full disk: %+v", s)
		}
		c.kill("c")
		c.disks["c"].Full.Store(false)

		c.launch("c", unableToBuild("second"))
		c.mustFail("c", nil, "confirmed config, version 2", "TOKEN")

		c.net.Partition("c", "a", "b")
		began := time.Now()
		p := c.launch("c", unableToBuild("second"))
		c.mustBoot("c")
		mustTake(t, began, 3*time.Second, 3*time.Second)
		c.net.Heal()
		c.eventually("c reports its fault", func() bool { return strings.Contains(p.Status().Fault, "TOKEN") })
		c.swapped("1 provisional", "c")

		// A trial that fails takes it back to what it had.
		c.trial(time.Minute)
		c.outcome("a", 3, rollout.Reverted, rollout.CauseWindowEnded)
		c.eventually("c leaves the trial", func() bool { return p.Status().Standing != coordinator.Trial })
		p.plane.Break("")
		c.serving(2, coordinator.Final)
		c.swapped("1 provisional, 3 trial, 1 provisional, 2 final", "c")
		c.eventually("the fault clears", func() bool { return p.Status().Fault == "" })
	})
}

func TestADirectoryFromAnEarlierCohortIsRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start(c.ids...)
		c.killAll()
		earlier := c.disks["c"]
		clear(c.disks)
		c.start(c.ids...)
		c.kill("c")
		c.disks["c"] = earlier
		c.launch("c")
		c.mustFail("c", coordinator.ErrOtherCohort)
	})
}

func TestAStandaloneBridgeEscapesAConfigThatNoLongerBuilds(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.ids, c.peers = []string{"a"}, nil
		c.start("a")
		c.settle(c.propose("a", "needs a token", 0), 2)
		c.trial(time.Hour)
		c.kill("a")

		c.launch("a", unableToBuild("token")) // the unedited first file is no fix
		c.mustFail("a", nil, "version 2", "TOKEN")
		c.launch("a", unableToBuild("token"), withFile("still needs a token"))
		c.mustFail("a", nil, "version 2", "edited file")
		c.launch("a", unableToBuild("token"), withFile("fixed"))
		c.mustBoot("a")
		c.settle(5, 5)
		c.swapped("5 final", "a")
	})
}
