package bench

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/simulations/bench/rig"
)

// Report is the outcome of a run.
type Report struct {
	Hardware  string       `json:"hardware"`
	Mosquitto string       `json:"mosquitto_version,omitempty"`
	Rounds    int          `json:"rounds"`
	Seconds   float64      `json:"seconds_per_round"`
	Notices   []string     `json:"notices,omitempty"`
	Workloads []Comparison `json:"workloads"`
}

// Comparison is the outcome of one workload.
type Comparison struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	// Paced is true where the rig, by its rate or its delay, sets the speed.
	Paced bool `json:"paced"`
	// AcksSeen is false where the rig gets no acks from the bridge, so AckedEarly says nothing.
	AcksSeen bool     `json:"acks_seen"`
	Results  []Result `json:"results"`
	Ratios   []Ratio  `json:"ratios,omitempty"`
}

// Result holds the medians of a subject's rounds, and the sums of their counts.
type Result struct {
	Subject string `json:"subject"`
	Sample
	Rounds []Sample `json:"rounds"`
	// Error is why the subject could not be measured, or the promise that it broke.
	Error string `json:"error,omitempty"`
}

// Sample is one round. CPU time and memory are zero where they were not measured.
type Sample struct {
	Rate    float64 `json:"messages_per_second"`
	CPU     float64 `json:"cpu_us_per_message,omitempty"`
	RigCPU  float64 `json:"rig_cpu_us_per_message,omitempty"`
	P50     float64 `json:"p50_us"`
	P99     float64 `json:"p99_us"`
	PeakRSS float64 `json:"peak_rss_mib,omitempty"`
	// IdleRoutes delivered nothing in the measured phase; in a Result, that of the worst round.
	IdleRoutes int `json:"idle_routes"`
	rig.Tally
}

// Ratio holds the first subject's medians over another's.
type Ratio struct {
	To   string  `json:"to"`
	Rate float64 `json:"messages_per_second"`
	CPU  float64 `json:"cpu_per_message,omitempty"`
	P99  float64 `json:"p99,omitempty"`
}

// Err lists every subject that could not be measured, and every promise that Cohort broke.
func (r Report) Err() error {
	var failures []error
	for _, c := range r.Workloads {
		for _, result := range c.Results {
			if result.Error != "" {
				failures = append(failures, fmt.Errorf("%s, %s: %s", c.Name, result.Subject, result.Error))
			}
		}
	}
	return errors.Join(failures...)
}

func summarise(w Workload, results []Result) Comparison {
	c := Comparison{Name: w.Name, Summary: w.Summary, Paced: w.Rate > 0 || w.RoundTrip > 0, AcksSeen: w.QoS > 0 && !w.RealBrokers, Results: results}
	for i, subject := range w.Subjects {
		r := &results[i]
		r.Subject, r.Sample = subject.Name, combine(r.Rounds)
		if r.Error == "" && !subject.Rival {
			r.Error = brokenPromise(w, r.Tally)
		}
	}
	first := results[0]
	for _, other := range results[1:] {
		if first.Rate > 0 && other.Rate > 0 {
			c.Ratios = append(c.Ratios, Ratio{other.Subject, first.Rate / other.Rate, over(first.CPU, other.CPU), over(first.P99, other.P99)})
		}
	}
	if w.RoundTrip > 0 && first.Rate > 0 {
		limit := float64(w.Window*w.Members) / w.RoundTrip.Seconds()
		c.Ratios = append(c.Ratios, Ratio{To: fmt.Sprintf("window / round trip (%s)", grouped(limit)), Rate: first.Rate / limit})
	}
	return c
}

// brokenPromise allows duplicates, since delivery is at least once.
func brokenPromise(w Workload, t rig.Tally) string {
	if w.AcksFromStore {
		t.AckedEarly = 0
	}
	if t.Lost+t.Reordered+t.Corrupt+t.AckedEarly+t.Unacked+t.Overruns == 0 {
		return ""
	}
	return fmt.Sprintf("of %d messages, %d lost, %d reordered, %d corrupt, %d acked early, %d never acked, %d past the destination's window",
		t.Sent, t.Lost, t.Reordered, t.Corrupt, t.AckedEarly, t.Unacked, t.Overruns)
}

func combine(rounds []Sample) Sample {
	if len(rounds) == 0 {
		return Sample{}
	}
	median := func(figure func(Sample) float64) float64 {
		var values []float64
		for _, round := range rounds {
			values = append(values, figure(round))
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	all := Sample{
		Rate:    median(func(s Sample) float64 { return s.Rate }),
		CPU:     median(func(s Sample) float64 { return s.CPU }),
		RigCPU:  median(func(s Sample) float64 { return s.RigCPU }),
		P50:     median(func(s Sample) float64 { return s.P50 }),
		P99:     median(func(s Sample) float64 { return s.P99 }),
		PeakRSS: median(func(s Sample) float64 { return s.PeakRSS }),
	}
	for _, round := range rounds {
		all.Add(round.Tally)
		all.IdleRoutes = max(all.IdleRoutes, round.IdleRoutes)
	}
	return all
}

func over(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
