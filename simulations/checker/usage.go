package checker

import (
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

const (
	mebibyte = 1 << 20
	// leastSamples gives each quarter of a run two.
	leastSamples = 8
)

// Resource is one figure of a member's usage.
type Resource struct {
	Name string
	// Unit follows a number.
	Unit string
	Of   func(harness.Usage) float64
	// slack is the growth that a change of role, or the logs' way to their next snapshot, can explain.
	slack float64
}

// Resources lists what must stay flat.
func Resources() []Resource {
	return []Resource{
		{"heap", " MiB", func(u harness.Usage) float64 { return float64(u.HeapBytes) / mebibyte }, 16},
		{"goroutines", "", func(u harness.Usage) float64 { return float64(u.Goroutines) }, 30},
		{"disk", " MiB", func(u harness.Usage) float64 { return float64(u.DiskBytes) / mebibyte }, 32},
	}
}

// Series returns one member's samples of a resource.
func (h *History) Series(member string, r Resource) (values []float64) {
	for _, s := range h.Samples {
		if s.Member == member {
			values = append(values, r.Of(s.Usage))
		}
	}
	return values
}

// flat leaves a run's first quarter for warming up. A leak lifts even the lowest
// sample of the last quarter above the middle one of the second; garbage does not.
func (h *History) flat() (verdicts []Verdict) {
	for _, r := range Resources() {
		v := Verdict{Promise: "each member's " + r.Name + " stayed flat"}
		for _, member := range h.Members {
			values := h.Series(member, r)
			n := len(values)
			if n < leastSamples {
				v.Unjudged = fmt.Sprintf("it takes %d rounds, and the run had %d", leastSamples, n)
				continue
			}
			second := slices.Sorted(slices.Values(values[n/4 : n/2]))
			if early, late := second[len(second)/2], slices.Min(values[n*3/4:]); late > early+r.slack {
				v.Violation = fmt.Errorf("%s went from %.0f to %.0f%s", member, early, late, r.Unit)
			}
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}
