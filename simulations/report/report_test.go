package report

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/scenario"
)

func TestUsersTextStaysText(t *testing.T) {
	const text = `"></title></svg></pre><b id=loose>`
	start := time.Now()
	end := start.Add(time.Minute)
	h := &checker.History{
		Start: start, End: end, Members: []string{text},
		Events:   harness.Events{{Member: text, Kind: harness.Swap, Version: 2, Trial: true, Time: start}},
		Faults:   []checker.Fault{{What: text, Members: []string{text}, From: start}},
		Posts:    []checker.Post{{Generation: 2}},
		Rollouts: []checker.Reported{{Rollout: wire.Rollout{Generation: 2, State: wire.Reverted, Reason: text, ProposedAt: start, CommittedAt: start, ResolvedAt: end}}},
		Streams:  []checker.Stream{{Name: text, Arrivals: []checker.Arrival{{At: end}}}},
		Samples:  []checker.Sample{{Member: text, At: end}},
	}
	run := Run{Config: text, Notes: []string{text}, Results: []scenario.Result{
		{Status: scenario.Failed, History: h, Rerun: text, Timeline: text, Logs: []string{text}, Verdicts: []checker.Verdict{{Violation: errors.New(text)}}},
		{Status: scenario.Failed, History: new(checker.History)},
		{Status: scenario.Skipped, Reason: text},
	}}
	var page strings.Builder
	if err := run.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for part, wanted := range map[string]bool{
		"<b id=loose": false, "NaN": false, "ZgotmplZ": false,
		"v2 reverted: &#34;&gt;&lt;/title": true, "v2 on trial": true, "0 passed, 2 failed, 1 skipped": true,
	} {
		if strings.Contains(page.String(), part) != wanted {
			t.Errorf("has the page %q? Want %t", part, wanted)
		}
	}
}
