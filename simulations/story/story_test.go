package story

import (
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

func TestABrokenPromiseFailsTheStory(t *testing.T) {
	whole := traffic.Tally{Sent: 10, Delivered: 10}
	for _, c := range []struct {
		account harness.Account
		outcome wire.State
		fails   string
	}{
		{harness.Account{Tally: whole}, wire.Reverted, ""},
		{harness.Account{Tally: whole}, wire.Confirmed, "FAIL  it reverted: it was confirmed"},
		{harness.Account{Tally: whole, DeadLetters: 2}, wire.Reverted, "dead-lettered: 2 were"},
		{harness.Account{Tally: traffic.Tally{Sent: 10, Delivered: 9, Lost: 1}}, wire.Reverted, "9 of 10 arrived"},
		{harness.Account{}, wire.Reverted, "0 of 0 arrived"},
	} {
		var out strings.Builder
		err := New(&out).Conclude(c.account, checker.Verdict{Promise: "it reverted", Violation: Ended(wire.Rollout{State: c.outcome}, wire.Reverted)})
		if (err != nil) != (c.fails != "") || !strings.Contains(out.String(), c.fails) {
			t.Errorf("want the failure %q, got %v:\n%s", c.fails, err, &out)
		}
	}
}
