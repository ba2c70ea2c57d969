// Package scenario does to a cohort of real processes what goes wrong in
// production, records what happens, and has the checker judge it.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/story"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

// attempts is how often a scenario is played before a fault that keeps missing its moment fails it.
const attempts = 4

// errMissed marks a run that did not test what its scenario names.
var errMissed = errors.New("the fault missed its moment")

// Scenario is one sequence of faults. After its last step all faults end, and the cohort must recover.
type Scenario struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	// needs, unless nil, says what a workload lacks for it, if anything.
	needs func(*workload.Workload) string
	steps []step
}

// Options describe a run.
type Options struct {
	// Binary is the absolute path of the cohort command.
	Binary   string
	Broker   broker.Kind
	Workload *workload.Workload
	// Seed picks victims and the lengths of pauses.
	Seed uint64
	// Duration is how long the random scenario goes on.
	Duration time.Duration
	// Out takes the timeline as it happens.
	Out io.Writer
}

// Status sums a run up.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Result is what one scenario showed.
type Result struct {
	Scenario string `json:"scenario"`
	Summary  string `json:"summary"`
	Status   Status `json:"status"`
	// Reason is why it was skipped, or the first promise that it broke.
	Reason string `json:"reason,omitempty"`
	// Rerun is the command that plays it again. The caller fills it in.
	Rerun    string            `json:"rerun"`
	Broker   string            `json:"broker,omitempty"`
	Attempts int               `json:"attempts"`
	Took     time.Duration     `json:"took_ns"`
	Verdicts []checker.Verdict `json:"verdicts,omitempty"`
	Figures  checker.Figures   `json:"figures,omitzero"`
	Faults   []checker.Fault   `json:"faults,omitempty"`
	Samples  []checker.Sample  `json:"samples,omitempty"`
	// Logs has the members' log lines, if it failed.
	Logs []string `json:"logs,omitempty"`

	Timeline string           `json:"-"`
	History  *checker.History `json:"-"`
}

// Run plays the scenario on a cohort of its own, and cleans up. It returns an
// error only when the context ends.
func (sc Scenario) Run(ctx context.Context, opts Options) (Result, error) {
	result := Result{Scenario: sc.Name, Summary: sc.Summary, Status: Passed}
	var timeline strings.Builder
	out := io.MultiWriter(opts.Out, &timeline)
	fmt.Fprintf(out, "%s: %s.\n", sc.Name, sc.Summary)
	skip := func(reason string) (Result, error) {
		fmt.Fprintf(out, "Skipped: %s.\n", reason)
		result.Status, result.Reason = Skipped, reason
		return result, nil
	}
	if sc.needs != nil {
		if lacks := sc.needs(opts.Workload); lacks != "" {
			return skip(lacks)
		}
	}

	began := time.Now()
	for again := true; again; {
		result.Attempts++
		s := newStage(opts, story.New(out), result.Attempts)
		verdicts, missed := s.play(ctx, sc.steps)
		if ctx.Err() != nil {
			return result, context.Cause(ctx)
		}
		if i := firstBroken(verdicts); i >= 0 && errors.Is(verdicts[i].Violation, errNothingToWatch) {
			return skip(verdicts[i].Violation.Error())
		}
		if again = missed != nil && firstBroken(verdicts) < 0 && result.Attempts < attempts; again {
			s.tell.Chapter("Play it again, since %v", missed)
			continue
		}
		if missed != nil || len(s.landings) > 0 {
			verdicts = slices.Insert(verdicts, 0, checker.Verdict{Promise: "each fault landed where the scenario says", Violation: missed})
		}
		result.Timeline, result.Verdicts, result.History = timeline.String(), verdicts, &s.history
		result.Broker, result.Figures, result.Faults, result.Samples = s.brokerKind.String(), s.history.Figures(), s.history.Faults, s.history.Samples
		s.tell.Figures(&s.history, result.Figures)
		_ = s.tell.Judge(verdicts) // The status says the same.
	}
	result.Took = time.Since(began).Round(time.Millisecond)
	if i := firstBroken(result.Verdicts); i >= 0 {
		result.Status, result.Reason = Failed, result.Verdicts[i].Promise+": "+result.Verdicts[i].Detail()
		for _, e := range result.History.Events {
			if e.Line != "" {
				result.Logs = append(result.Logs, e.Member+" "+e.Line)
			}
		}
	}
	return result, nil
}

func firstBroken(verdicts []checker.Verdict) int {
	return slices.IndexFunc(verdicts, func(v checker.Verdict) bool { return v.Violation != nil })
}

// play judges the history even if a step fails, since a broken promise is the likely cause.
// After a miss, only the promises that hold whatever the faults are judged.
func (s *stage) play(ctx context.Context, steps []step) (verdicts []checker.Verdict, missed error) {
	defer s.close()
	if err := s.start(ctx); err != nil {
		return []checker.Verdict{{Promise: "the cohort started and carried messages", Violation: err}}, nil
	}
	stuck := s.perform(ctx, steps)
	if ctx.Err() != nil {
		return nil, nil
	}
	s.tell.Chapter("End every fault, and let the cohort recover")
	recovered := s.finish(ctx)
	verdicts = append(s.history.Check(), checker.Verdict{Promise: "the cohort recovered once the faults ended", Violation: recovered})

	if errors.Is(stuck, errMissed) {
		return verdicts, stuck
	}
	for _, landed := range s.landings {
		if err := landed(&s.history); err != nil {
			return verdicts, fmt.Errorf("%w: %w", errMissed, err)
		}
	}
	if stuck != nil {
		verdicts = append(verdicts, checker.Verdict{Promise: "the scenario ran to its end", Violation: stuck})
	}
	return append(verdicts, s.expectations...), nil
}

func (s *stage) perform(ctx context.Context, steps []step) error {
	for _, next := range steps {
		if err := next(ctx, s); err != nil {
			return err
		}
	}
	return nil
}
