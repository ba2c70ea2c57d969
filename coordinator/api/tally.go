package api

import "github.com/prometheus/client_golang/prometheus"

// Tally counts calls by their audit action, for the monitor listener to export.
// A nil one counts nothing.
type Tally struct{ calls *prometheus.CounterVec }

// NewTally returns the tally that a member's two listeners share.
func NewTally() *Tally {
	calls := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cohort_api_calls_total", Help: "Admin calls and refused keys, by audit action and outcome.",
	}, []string{"action", "outcome"})
	// A series must be seen at zero for its first increase to count.
	for _, action := range []string{actionAuthFailure, actionAuthThrottled} {
		calls.WithLabelValues(action, string(OutcomeFailure))
	}
	return &Tally{calls}
}

func (t *Tally) count(event *AuditEvent) {
	if t != nil {
		t.calls.WithLabelValues(event.Action, string(event.Outcome)).Inc()
	}
}
