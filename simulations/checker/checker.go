// Package checker judges the history of a cohort by the promises that hold whatever the faults.
package checker

import (
	"encoding/json"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

// Verdict is a promise and, if it was broken, how.
type Verdict struct {
	Promise   string
	Violation error
	// Unjudged, if set, is why the run says nothing of the promise.
	Unjudged string
}

// Word is ok, FAIL or skip.
func (v Verdict) Word() string {
	switch {
	case v.Violation != nil:
		return "FAIL"
	case v.Unjudged != "":
		return "skip"
	}
	return "ok"
}

// Detail explains a verdict that is not ok.
func (v Verdict) Detail() string {
	if v.Violation != nil {
		return v.Violation.Error()
	}
	return v.Unjudged
}

// MarshalJSON spells the violation out.
func (v Verdict) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Promise string `json:"promise"`
		Verdict string `json:"verdict"`
		Detail  string `json:"detail,omitempty"`
	}{v.Promise, v.Word(), v.Detail()})
}

// CheckLogs judges what the members' logs alone can show, however fast their clocks run.
func CheckLogs(events harness.Events) []Verdict { return (&History{Events: events}).checkLogs() }

func (h *History) checkLogs() []Verdict {
	return []Verdict{
		{Promise: "each rollout had one outcome", Violation: h.oneOutcome()},
		{Promise: "no member booted on, or kept, a config that failed", Violation: h.noFailedConfigKept()},
		{Promise: "no lease had two holders at once", Violation: oneHolder(h.Events)},
	}
}

// Check judges every promise.
func (h *History) Check() []Verdict {
	unlabelled := ""
	if h.Unlabelled {
		unlabelled = "MQTT 3.1.1 carries no header to show which config routed a message"
	}
	verdicts := append(h.checkLogs(),
		Verdict{Promise: "no member swapped before every member had built the config", Violation: h.builtFirst()},
		Verdict{Promise: "no member booted on a trial", Violation: h.noBootOnTrial()},
		Verdict{Promise: "no trial outlived its window", Violation: h.windowKept()},
		Verdict{Promise: "no trial was confirmed without every member", Violation: h.freshConfirm()},
		Verdict{Promise: "only committed configs routed messages", Violation: h.onlyCommittedRoute(), Unjudged: unlabelled},
		Verdict{Promise: "no member crashed", Violation: h.noCrash()},
		Verdict{Promise: "all members agreed after healing", Violation: h.agreement()},
		Verdict{Promise: "every message that the source accepted arrived or is in the DLQ", Violation: h.nothingLost()},
		Verdict{Promise: "no fault sent a message to the DLQ", Violation: h.noDeadLetters()},
		h.order(),
	)
	if h.Samples != nil {
		verdicts = append(verdicts, h.flat()...)
	}
	return verdicts
}
