// Package bench times Cohort beside other bridges on the same work, in the same run.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/simulations/broker"
)

// Options apply to a whole run.
type Options struct {
	// Cohort is the path of the binary.
	Cohort string
	Rounds int
	// Duration is the measured phase of a round. A warm-up a quarter as long precedes it.
	Duration time.Duration
	// Progress gets a line for each measurement.
	Progress io.Writer
}

// Subject is something to time.
type Subject struct {
	Name string
	// Rival marks another product, whose faults are reported but do not fail the run.
	Rival          bool
	NeedsMosquitto bool
	// Measure does one round, on fresh processes.
	Measure func(context.Context, Options, Workload) (Sample, error)
}

// Run measures each workload. A subject that fails has the cause in its result, and the run goes on.
func Run(ctx context.Context, opts Options, workloads []Workload) (Report, error) {
	if opts.Rounds < 1 || opts.Duration <= 0 {
		return Report{}, errors.New("the rounds and the duration must be more than zero")
	}
	report := Report{Hardware: hardware(), Rounds: opts.Rounds, Seconds: opts.Duration.Seconds()}
	path, haveMosquitto := broker.MosquittoPath()
	if haveMosquitto {
		report.Mosquitto = mosquittoVersion(ctx, path)
	}
	workloads, report.Notices = plan(workloads, haveMosquitto)
	for _, w := range workloads {
		comparison := compare(ctx, opts, w)
		if ctx.Err() != nil {
			return report, context.Cause(ctx)
		}
		report.Workloads = append(report.Workloads, comparison)
	}
	return report, nil
}

// plan fills in the defaults, and leaves out what cannot run here.
func plan(workloads []Workload, haveMosquitto bool) (runnable []Workload, notices []string) {
	if !haveMosquitto {
		notices = append(notices, "Mosquitto is not installed, so Cohort runs alone.")
	}
	for _, w := range workloads {
		if w = w.withDefaults(); !haveMosquitto {
			if w.RealBrokers {
				notices = append(notices, fmt.Sprintf("Skipped %q, which needs Mosquitto.", w.Name))
				continue
			}
			w.Subjects = slices.DeleteFunc(slices.Clone(w.Subjects), func(s Subject) bool { return s.NeedsMosquitto })
		}
		runnable = append(runnable, w)
	}
	return runnable, notices
}

func compare(ctx context.Context, opts Options, w Workload) Comparison {
	results := make([]Result, len(w.Subjects))
	for round := range opts.Rounds {
		for turn := range w.Subjects {
			// Who goes first rotates, so that a drift in the machine's speed favours nobody.
			i := (round + turn) % len(w.Subjects)
			subject, result := w.Subjects[i], &results[i]
			if result.Error != "" || ctx.Err() != nil {
				continue
			}
			sample, err := subject.Measure(ctx, opts, w)
			outcome := "failed"
			if err != nil {
				result.Error = err.Error()
			} else {
				result.Rounds, outcome = append(result.Rounds, sample), grouped(sample.Rate)+" msg/s"
			}
			fmt.Fprintf(opts.Progress, "%s, round %d of %d, %s: %s\n", w.Name, round+1, opts.Rounds, subject.Name, outcome)
		}
	}
	return summarise(w, results)
}
