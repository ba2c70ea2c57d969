package scenario

import (
	"slices"
	"testing"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestInvariantsCatchABrokenHistory(t *testing.T) {
	sound := harness.Events{
		{Member: "a", Kind: harness.Rollout, Generation: 2, State: "committed", Trial: true},
		{Member: "a", Kind: harness.Swap, Version: 2, Trial: true},
		{Member: "a", Kind: harness.Rollout, Generation: 2, State: "reverted"},
		{Member: "a", Kind: harness.Swap, Version: 1},
	}
	for name, c := range map[string]struct {
		extra  harness.Event
		broken int
	}{
		"boot on the confirmed config": {harness.Event{Member: "b", Kind: harness.Boot, Version: 1}, 0},
		"two outcomes":                 {harness.Event{Member: "b", Kind: harness.Rollout, Generation: 2, State: "confirmed"}, 1},
		"boot on the trial":            {harness.Event{Member: "b", Kind: harness.Boot, Version: 2}, 1},
		"trial kept":                   {harness.Event{Member: "b", Kind: harness.Swap, Version: 2}, 1},
	} {
		verdicts, broken := Invariants(append(slices.Clip(sound), c.extra)), 0
		for _, v := range verdicts {
			if v.Violation != nil {
				broken++
			}
		}
		if broken != c.broken {
			t.Errorf("%s: want %d violations, got %v", name, c.broken, verdicts)
		}
	}
}
