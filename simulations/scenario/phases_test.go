package scenario

import (
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestAFaultThatComesTooLateHasMissed(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	h := &checker.History{Members: []string{"a", "b"}, Events: harness.Events{
		{Member: "a", Kind: harness.Elected, Group: "control", Time: second(1)},
		{Member: "b", Kind: harness.Swap, Version: 2, Trial: true, Time: second(40)},
		{Member: "a", Kind: harness.Swap, Version: 2, Trial: true, Time: second(30)},
		{Member: "b", Kind: harness.Elected, Group: "control", Time: second(50)},
	}}
	for state, n := range map[string]int64{"proposed": 10, "staging": 20, "committed": 30, "confirmed": 60} {
		h.Events = append(h.Events, harness.Event{Kind: harness.Rollout, Generation: 2, State: state, Time: second(n)})
	}
	for over, p := range map[int64]phase{20: proposed, 30: staging, 40: justCommitted, 45: midWindow, 60: beforeConfirm} {
		if !p.lasted(strike{h, 2, 5 * time.Second, second(over - 1)}) || p.lasted(strike{h, 2, 5 * time.Second, second(over + 1)}) {
			t.Errorf("the time %s must end at %d s", p.name, over)
		}
	}
	held := func(n int64) bool {
		return coordinator.held(h, checker.Fault{Members: []string{"a"}, From: second(n)}) == nil
	}
	if !held(49) || held(51) {
		t.Error("a must be the coordinator until b is elected")
	}
}
