package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestInvariantsCatchABrokenHistory(t *testing.T) {
	sound := harness.Events{
		{Member: "a", Kind: harness.Rollout, Generation: 2, State: "committed", Trial: true},
		{Member: "a", Kind: harness.Swap, Version: 2, Trial: true},
		{Member: "a", Kind: harness.Rollout, Generation: 2, State: "reverted"},
		{Member: "a", Kind: harness.Swap, Version: 1},
		{Member: "a", Kind: harness.LeaseGranted, Key: "k", Token: 1, Time: time.Unix(1, 0)},
		{Member: "a", Kind: harness.LeaseLost, Key: "k", Token: 1, ValidUntil: time.Unix(3, 0)},
	}
	for name, c := range map[string]struct {
		extra  harness.Event
		broken int
	}{
		"boot on the confirmed config": {harness.Event{Member: "b", Kind: harness.Boot, Version: 1}, 0},
		"lease passed on":              {harness.Event{Member: "b", Kind: harness.LeaseGranted, Key: "k", Token: 2, Time: time.Unix(4, 0)}, 0},
		"two holders":                  {harness.Event{Member: "b", Kind: harness.LeaseGranted, Key: "k", Token: 2, Time: time.Unix(2, 0)}, 1},
		"token reused":                 {harness.Event{Member: "b", Kind: harness.LeaseGranted, Key: "k", Token: 1, Time: time.Unix(4, 0)}, 1},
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
