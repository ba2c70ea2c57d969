package scenario

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// Random draws rounds of faults from the seed for Options.Duration.
func Random() Scenario {
	return Scenario{"random", "draw changes and faults from the seed, and watch for leaks", nil, []step{playRounds}}
}

func playRounds(ctx context.Context, s *stage) error {
	// These dice are used for nothing else, so the rounds do not depend on what happens in them.
	dice := rand.New(rand.NewPCG(s.opts.Seed, 0))
	elder := dice.IntN(len(s.Members))
	s.tell.Say("cohort", "%s is never restarted, so that a leak has time to show", s.Members[elder].ID)
	for n, end := 1, time.Now().Add(s.opts.Duration); time.Now().Before(end); n++ {
		s.tell.Chapter("Round %d", n)
		if err := s.perform(ctx, append(drawRound(dice, len(s.Members), elder), heal, calm, sampleUsage)); err != nil {
			return err
		}
	}
	return nil
}

// drawRound returns a change or none, and then faults for one or two members that overlap.
func drawRound(dice *rand.Rand, members, elder int) (steps []step) {
	wait := func(least, most time.Duration) {
		d := least + time.Duration(dice.Int64N(int64(most-least)))
		steps = append(steps, pause(d, d))
	}
	switch dice.IntN(5) {
	case 0:
		steps = append(steps, post(plainChange))
	case 1:
		steps = append(steps, post(trial))
	case 2:
		steps = append(steps, post(longTrial))
		wait(0, 3*time.Second)
	case 3:
		steps = append(steps, post(longTrial))
		wait(0, time.Second)
		steps = append(steps, revert)
	}
	for i, victim := range dice.Perm(members)[:1+dice.IntN(2)] {
		faults := []fault{freeze, isolate, mute, deafen, barCall, slow, cutBrokers, stallBrokers, swallowPublishes, swallowAcks, cutDestinations}
		if harness.CanFailWrites {
			faults = append(faults, fillDisk)
		}
		if victim != elder {
			faults = append(faults, kill, kill, kill, kill, terminate, terminate)
		}
		if steps = append(steps, hit(member(victim), faults[dice.IntN(len(faults))])); i == 0 {
			wait(0, time.Second)
		}
	}
	wait(200*time.Millisecond, 4*time.Second)
	return steps
}

func sampleUsage(ctx context.Context, s *stage) error {
	for _, m := range s.Members {
		usage, err := m.Usage(ctx)
		if err != nil {
			return err
		}
		s.history.Samples = append(s.history.Samples, checker.Sample{Member: m.ID, At: time.Now(), Usage: usage})
	}
	return nil
}
