package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/rollout"
)

func TestAChangePostedAnywhereWaitsOnNoTimer(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		for _, id := range c.ids {
			began := time.Now()
			generation := c.propose(id, "from "+id, 0)
			c.settle(generation, generation)
			mustTake(t, began, 0, 10*time.Millisecond)
		}
		c.swapped("1 final, 2 final, 3 final, 4 final", c.ids...)
		for id, p := range c.up {
			if staged := p.plane.Staged(); len(staged) != 1 || staged[4] != "from c" {
				t.Errorf("%s has staged %v", id, staged)
			}
			if history := p.History(t.Context()); len(history) != 4 || string(p.Running().Document) != "from c" {
				t.Errorf("%s has history %v and runs %v", id, history, p.Running())
			}
		}
	})
}

func TestAStandaloneBridgeIsACohortOfOne(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.ids, c.peers = []string{"a"}, nil
		c.launch("a", func(cfg *coordinator.Config) { cfg.Network = peer.Standalone("a") })
		c.mustBoot("a")
		c.converge(c.trial(time.Minute), "a")
		c.outcome("a", 2, rollout.Confirmed, "")
		c.settle(2, 2)
		c.swapped("1 final, 2 trial, 2 final", "a")
	})
}

func TestRefusedRequests(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		_, others := c.roles()
		m := c.up[others[0]]
		refused := func(p coordinator.Proposal, want error) {
			t.Helper()
			if _, err := m.Propose(t.Context(), p); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		refused(proposal("first", 0), coordinator.ErrUnchanged)
		refused(coordinator.Proposal{Digest: "x", IfVersion: 7}, coordinator.ErrStale)
		refused(coordinator.Proposal{Digest: "x", Document: make([]byte, 4<<20+1)}, coordinator.ErrTooLarge)
		c.trial(time.Minute)
		refused(proposal("other", 0), coordinator.ErrBusy)

		r, err := m.Revert(t.Context(), 2, "ops")
		if err != nil || r.State != rollout.Reverted || r.Reason != "requested by ops" {
			t.Errorf("revert: %+v, %v", r, err)
		}
		c.settle(2, 1)
		for generation, want := range map[uint64]error{2: coordinator.ErrFinal, 3: coordinator.ErrNotFound} {
			if _, err := m.Revert(t.Context(), generation, "ops"); !errors.Is(err, want) {
				t.Errorf("revert %d: got %v, want %v", generation, err, want)
			}
		}

		for _, id := range c.ids {
			if id != others[0] {
				c.kill(id)
			}
		}
		c.eventually("quorum lost", func() bool { return !m.Status().Quorum })
		refused(proposal("other", 0), coordinator.ErrNoQuorum)
		if len(m.Rollouts(t.Context())) != 2 || m.Status().RunningVersion != 1 {
			t.Errorf("without a quorum: %+v", m.Status())
		}
	})
}

func TestOneNackAbortsAndNamesTheMember(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.launch("c", unableToBuild("second"))
		c.start("a", "b")
		c.mustBoot("c")
		r := c.outcome("a", c.propose("a", "second", 0), rollout.Aborted, rollout.CauseNack)
		mustMention(t, r.Reason, "c cannot build", "TOKEN")
		c.settle(2, 1)
		c.swapped("1 final", c.ids...)
		mustMention(t, c.up["c"].journal.events(), "nacked 2, rollout 2", "rollout 2 aborted")
	})
}

func TestTheStageTimeoutOutlivesTheCoordinator(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, others := c.roles()
		c.kill(others[0])
		began := time.Now()
		c.propose(leader, "second", 0)
		time.Sleep(20 * time.Second)
		if s := c.up[leader].Status(); !s.CandidateStaged || !slices.Equal(s.Rollout.Waiting(), others[:1]) {
			t.Errorf("while staging: %+v", s)
		}
		// The third member returns only as a voter: its data plane is never booted.
		c.kill(leader)
		cfg := coordinator.Config{Peers: c.peers}
		c.equip(others[0], &cfg)
		voter, err := coordinator.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer cfg.Network.Close()
		defer voter.Close()

		r := c.outcome(others[1], 2, rollout.Aborted, rollout.CauseStageTimeout)
		mustTake(t, began, 30*time.Second, 31*time.Second)
		mustMention(t, r.Reason, "no ack from "+others[0])
		c.swapped("1 final", others[1])
	})
}

func TestATrialIsFollowedLiveAndConfirmed(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.trial(time.Minute)
		c.up["a"].plane.Report(coordinator.Convergence{Version: 2, Converged: true, Unproven: []string{"audit"}})
		c.converge(2, "b")
		c.converge(1, "c") // a verdict on another version counts for nothing
		time.Sleep(time.Second)
		seen, err := c.up["b"].Rollout(t.Context(), 2)
		if err != nil || !slices.Equal(seen.Waiting(), []string{"c"}) {
			t.Fatalf("waiting for %v, error %v", seen.Waiting(), err)
		}

		c.up["c"].plane.Report(coordinator.Convergence{Version: 2, Reason: "connecting"})
		seen, err = c.up["b"].AwaitChange(t.Context(), seen)
		if vote, _ := seen.Vote("c"); err != nil || vote.Reason != "connecting" {
			t.Fatalf("c's vote is %+v, error %v", vote, err)
		}

		began := time.Now()
		c.converge(2, "c")
		r := c.outcome("b", 2, rollout.Confirmed, "")
		c.settle(2, 2)
		mustTake(t, began, 0, 10*time.Millisecond)
		if !slices.Equal(r.Unproven(), []string{"audit"}) {
			t.Errorf("unproven: %v", r.Unproven())
		}
		c.swapped("1 final, 2 trial, 2 final", c.ids...)
		mustMention(t, c.up["b"].journal.events(), "staged 1, boot 1, swap 1", "rollout 2 proposed", "staged 2",
			"rollout 2 staging", "rollout 2 committed trial, swap 2 trial, rollout 2 confirmed, swap 2")
	})
}

func TestATrialThatNeverConvergesRevertsAndSaysWhy(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		began := time.Now()
		c.converge(c.trial(time.Minute), "a", "b")
		c.up["c"].plane.Report(coordinator.Convergence{Version: 2, Reason: "connection refused"})
		r := c.outcome("a", 2, rollout.Reverted, rollout.CauseWindowEnded)
		mustMention(t, r.Reason, "c: connection refused")
		c.settle(2, 1)
		mustTake(t, began, time.Minute, time.Minute+50*time.Millisecond)
		c.swapped("1 final, 2 trial, 1 final", c.ids...)
	})
}

func TestADoomedTrialRevertsAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.trial(time.Hour)
		began := time.Now()
		c.up["b"].plane.Report(coordinator.Convergence{Version: 2, Doomed: true, Reason: "password refused"})
		mustMention(t, c.outcome("a", 2, rollout.Reverted, rollout.CauseDoomed).Reason, "on b", "password refused")
		c.settle(2, 1)
		mustTake(t, began, 0, 10*time.Millisecond)
	})
}

func TestAReportInTheLogDoesNotConfirm(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.converge(c.trial(time.Minute), "a", "b")
		c.logShows("a", "two reports", func(r rollout.Rollout) bool { return len(r.Converged()) == 2 })
		// b has gone bad since, and its loop has not been told yet.
		c.up["b"].plane.Become(coordinator.Convergence{Version: 2, Reason: "connection lost"})
		c.converge(2, "c")
		mustMention(t, c.outcome("a", 2, rollout.Reverted, rollout.CauseWindowEnded).Reason, "b: connection lost")
	})
}

// coordinatorDies holds in virtual and in real time.
func coordinatorDies(t *testing.T, c *cohort, window time.Duration) {
	leader, others := c.roles()
	generation := c.trial(window)
	c.converge(generation, leader, others[0])
	c.logShows(others[0], "two reports", func(r rollout.Rollout) bool { return len(r.Converged()) == 2 || r.Final() })
	c.kill(leader)
	c.converge(generation, others[1])

	r := c.outcome(others[0], generation, rollout.Reverted, rollout.CauseWindowEnded)
	c.serving(r.Base, coordinator.Final)
	c.start(leader)
	c.settle(generation, r.Base)
	if got := c.up[leader].plane.History(); got != fmt.Sprint(r.Base, " final") && got != fmt.Sprint(r.Base, " provisional, ", r.Base, " final") {
		t.Errorf("the dead coordinator came back with %s", got)
	}
}

func TestTheCoordinatorDiesMidWindow(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, _ := c.roles()
		began := time.Now()
		coordinatorDies(t, c, time.Minute)
		mustTake(t, began, time.Minute, time.Minute+2*time.Second)
		mustMention(t, c.up["a"].Status().Rollout.Reason, leader+": does not answer")
	})
}

func TestASuccessorCarriesOnAfterALostElection(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, others := c.roles()
		c.converge(c.trial(time.Minute), leader)
		c.logShows(others[0], "a report", func(r rollout.Rollout) bool { return len(r.Converged()) == 1 })
		c.net.Partition(leader, others...)
		c.converge(2, others...)
		time.Sleep(10 * time.Second)
		if s := c.up[others[0]].Status(); !slices.Contains(others, s.Coordinator) || !s.Rollout.Trial() {
			t.Fatalf("during the partition: %+v", s)
		}
		c.net.Heal()
		c.outcome(leader, 2, rollout.Confirmed, "")
		c.settle(2, 2)
		c.swapped("1 final, 2 trial, 2 final", c.ids...)
	})
}

func TestAMemberThatHearsNothingRevertsAlone(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		began := time.Now()
		c.trial(time.Minute)
		c.net.Partition("a", "b", "c")
		c.net.Partition("b", "c")
		c.converge(2, c.ids...)
		c.serving(1, coordinator.Final)
		mustTake(t, began, time.Minute, time.Minute+50*time.Millisecond)
		c.net.Heal()
		c.outcome("a", 2, rollout.Reverted, rollout.CauseWindowEnded)
		c.swapped("1 final, 2 trial, 1 final", c.ids...)
		mustMention(t, c.up["c"].journal.events(), "local_revert 1, swap 1")
	})
}

func TestAMemberWithAFastClockNeverConvergesAgain(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.launch("c", func(cfg *coordinator.Config) { cfg.ClockRate = 2 })
		c.start("a", "b")
		c.mustBoot("c")
		c.converge(c.trial(time.Minute), "c")
		c.net.Partition("c", "a", "b")
		time.Sleep(31 * time.Second)
		c.swapped("1 final, 2 trial, 1 final", "c")
		c.converge(2, c.ids...)
		c.net.Heal()
		c.outcome("a", 2, rollout.Reverted, rollout.CauseWindowEnded)
	})
}

func TestAMemberThatRevertedAloneFollowsAConfirm(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		gates := c.startBehindGates()
		leader, others := c.roles()
		deaf := others[0]
		c.converge(c.trial(time.Minute), deaf)
		c.logShows(leader, "a report", func(r rollout.Rollout) bool { return len(r.Converged()) == 1 })
		// It can answer the coordinator, but not hear the log.
		c.deafen(gates, deaf)
		c.converge(2, c.ids...)
		c.outcome(leader, 2, rollout.Confirmed, "")
		time.Sleep(time.Minute)
		c.swapped("1 final, 2 trial, 1 final", deaf)

		for _, g := range gates {
			g.shut.Store(nil)
		}
		c.serving(2, coordinator.Final)
	})
}

func TestPostsRetriedThroughFaultsApplyOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		for round := range uint64(5) {
			leader, others := c.roles()
			poster := others[0]
			// A warm connection lets the request through while its reply is held and lost.
			c.up[poster].Rollouts(t.Context())
			c.net.Block(leader, poster)
			posted := make(chan error, 1)
			go func() {
				r, err := c.up[poster].Propose(context.Background(), proposal(fmt.Sprint("round ", round), 0))
				if err == nil && r.Generation != round+2 {
					err = fmt.Errorf("started rollout %d", r.Generation)
				}
				posted <- err
			}()
			c.logShows(leader, "the first attempt", func(r rollout.Rollout) bool { return r.Generation == round+2 })
			c.net.Drop(leader, poster)
			c.net.Heal()
			if err := <-posted; err != nil {
				t.Fatal(err)
			}
			c.settle(round+2, round+2)
		}
		if n := len(c.up["a"].Rollouts(t.Context())); n != 6 {
			t.Errorf("%d rollouts, want 6", n)
		}
	})
}

func TestAFlappingMemberDoesNotFloodTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.trial(time.Minute)
		var seen rollout.Rollout
		changes := 0
		for i := range 1000 {
			c.up["b"].plane.Report(coordinator.Convergence{Version: 2, Reason: fmt.Sprint("attempt ", i)})
			time.Sleep(time.Millisecond)
			if r := c.up["a"].Status().Rollout; r != seen {
				seen, changes = r, changes+1
			}
		}
		if changes > 6 {
			t.Errorf("%d writes in a second", changes)
		}
		c.logShows("a", "the last reason", func(r rollout.Rollout) bool { return r.Votes()[1].Reason == "attempt 999" })
	})
}
