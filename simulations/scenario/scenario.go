// Package scenario does to a cohort of real processes what goes wrong in
// production, and checks that it keeps its promises.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
)

const rate = 300

// Scenario is one sequence of faults.
type Scenario struct {
	Name, Summary string
	// play leaves every member running. An error means that it could not be played to its end.
	play func(context.Context, *harness.Rig, *story.Story) ([]story.Verdict, error)
}

// All returns every scenario.
func All() []Scenario {
	return []Scenario{{
		"coordinator-death-mid-window",
		"kill -9 the coordinator while a config is on trial",
		coordinatorDeathMidWindow,
	}}
}

// Find returns the scenario with a name.
func Find(name string) (Scenario, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name }); i >= 0 {
		return all[i], true
	}
	return Scenario{}, false
}

// Options describe a run.
type Options struct {
	// Binary is the absolute path of the cohort command.
	Binary string
	Broker broker.Kind
	Out    io.Writer
}

// Run plays the scenario on a cohort of its own, and cleans up. It fails if the cohort breaks a promise.
func (s Scenario) Run(ctx context.Context, opts Options) (err error) {
	tell := story.New(opts.Out)
	tell.Print("%s: %s.\n", s.Name, s.Summary)
	tell.Chapter("Start a broker and a cohort")
	rig, err := harness.StartRig(ctx, harness.RigOptions{
		Options: harness.Options{Binary: opts.Binary, Observe: tell.Observe},
		Broker:  broker.Options{Kind: opts.Broker},
		Rate:    rate,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	coordinator, err := rig.Coordinator(ctx)
	if err != nil {
		return err
	}
	tell.Introduce(rig, coordinator, rate)

	verdicts, err := s.play(ctx, rig, tell)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	account, err := rig.Settle(ctx)
	if err != nil {
		return err
	}
	return tell.Conclude(account, append(verdicts, Invariants(rig.Events())...)...)
}
