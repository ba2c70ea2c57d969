package scenario

import (
	"fmt"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
)

// Invariants judges a history by the rules that hold whatever the faults.
func Invariants(history harness.Events) []story.Verdict {
	return []story.Verdict{
		{Promise: "no two members saw a rollout end differently", Violation: oneOutcome(history)},
		{Promise: "no member booted on, or kept, a config that failed", Violation: noFailedConfigKept(history)},
		{Promise: "no lease had two holders at once", Violation: oneHolder(history)},
	}
}

func outcomes(history harness.Events) harness.Events {
	return history.Of(harness.Rollout).Where(func(e harness.Event) bool {
		return wire.Rollout{State: wire.State(e.State), ConfirmPending: e.Trial}.Final()
	})
}

func oneOutcome(history harness.Events) error {
	first := map[uint64]harness.Event{}
	for _, e := range outcomes(history) {
		if other, seen := first[e.Generation]; seen && other.State != e.State {
			return fmt.Errorf("rollout %d was %s on %s and %s on %s", e.Generation, other.State, other.Member, e.State, e.Member)
		}
		first[e.Generation] = e
	}
	return nil
}

func noFailedConfigKept(history harness.Events) error {
	failed := map[uint64]string{}
	for _, e := range outcomes(history) {
		if state := wire.State(e.State); state == wire.Reverted || state == wire.Aborted {
			failed[e.Generation] = e.State
		}
	}
	for _, e := range history {
		if outcome := failed[e.Version]; outcome != "" && (e.Kind == harness.Boot || e.Kind == harness.Swap && !e.Trial) {
			return fmt.Errorf("%s ran version %d outside its trial, and it was %s", e.Member, e.Version, outcome)
		}
	}
	return nil
}
