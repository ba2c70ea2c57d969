package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/node"
	"github.com/cohort-bridge/cohort/dataplane"
	simreport "github.com/cohort-bridge/cohort/simulations/report"
	"github.com/cohort-bridge/cohort/simulations/scenario"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

// simulation is one use of cohort simulate.
type simulation struct {
	list, all, json    bool
	seed               uint64
	jobs               int
	duration           time.Duration
	config, reportFile string
	chosen             []scenario.Scenario
}

func newSimulateCommand() *cobra.Command {
	var s simulation
	cmd := &cobra.Command{
		Use:   "simulate [SCENARIO...]",
		Short: "Break a cohort of real processes, and check that it loses nothing",
		Long: `Start brokers and member processes on loopback, send steady traffic, play a
scenario of faults, and judge what happened. The brokers are Mosquitto if it is
installed, and embedded ones otherwise. Exits 1 if a check fails, or if every
scenario is skipped.`,
		Example: `  cohort simulate --list
  cohort simulate coordinator-death-mid-window
  cohort simulate --all --config bridge.yaml --report report.html
  cohort simulate random --duration 20m --seed 7`,
		Args: s.choose,
		RunE: func(cmd *cobra.Command, _ []string) error { return withOwnCohort(cmd, s.run) },
	}
	for _, sc := range scenario.All() {
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(sc.Name, sc.Summary))
	}
	flags := cmd.Flags()
	flags.BoolVar(&s.list, "list", false, "list the scenarios")
	flags.BoolVar(&s.all, "all", false, "play every scenario but random")
	flags.Uint64Var(&s.seed, "seed", 0, "`number` that picks victims, pauses and the faults of random (default: a new one)")
	flags.DurationVar(&s.duration, "duration", time.Minute, "how long random goes on")
	flags.IntVar(&s.jobs, "jobs", 3, "how many scenarios to play at once")
	flags.StringVar(&s.config, "config", "", "use the routes and timing of this `file`, with local brokers in place of its own")
	flags.StringVar(&s.reportFile, "report", "", "also write the results to this HTML `file`")
	flags.BoolVar(&s.json, "json", false, "print the results as JSON, in place of the timeline")
	cmd.MarkFlagsMutuallyExclusive("list", "all")
	return cmd
}

func scenarioList() string {
	var list strings.Builder
	for _, sc := range scenario.All() {
		fmt.Fprintf(&list, "%-34s%s\n", sc.Name, sc.Summary)
	}
	return strings.TrimSuffix(list.String(), "\n")
}

func (s *simulation) choose(cmd *cobra.Command, names []string) error {
	if s.all {
		s.chosen = scenario.Named()
	}
	random := false
	for _, name := range names {
		sc, found := scenario.Find(name)
		if !found {
			return fmt.Errorf("no scenario is named %q; choose from:\n%s", name, scenarioList())
		}
		s.chosen, random = append(s.chosen, sc), random || name == scenario.Random().Name
	}
	if !cmd.Flags().Changed("seed") {
		s.seed = rand.Uint64N(1_000_000)
	}
	switch {
	case len(names) > 0 && (s.all || s.list):
		return errors.New("--all and --list take no scenario")
	case len(s.chosen) == 0 && !s.list:
		return fmt.Errorf("name a scenario, or use --all:\n%s", scenarioList())
	case cmd.Flags().Changed("duration") && !random:
		return errors.New("only random takes a --duration")
	case s.duration <= 0 || s.jobs <= 0:
		return errors.New("--duration and --jobs must be above zero")
	}
	return nil
}

func (s *simulation) run(ctx context.Context, binary string, out io.Writer) error {
	if s.list {
		return s.printList(out)
	}
	load, err := s.workload()
	if err != nil {
		return err
	}
	if err := s.checkReportFile(); err != nil {
		return err
	}
	timeline := out
	if s.json {
		timeline = io.Discard
	}
	fmt.Fprintf(timeline, "Seed %d.\n", s.seed)
	printEach(timeline, "note: ", load.Notes)
	results, err := scenario.RunEach(ctx, s.chosen, s.jobs, scenario.Options{
		Binary: binary, Workload: load, Seed: s.seed, Duration: s.duration, Out: timeline,
	})
	if err != nil {
		return err
	}

	var failures []error
	for i, r := range results {
		if results[i].Rerun = s.rerun(r.Scenario); r.Status == scenario.Failed {
			failures = append(failures, fmt.Errorf("%s failed: %s\n  to play it again: %s", r.Scenario, r.Reason, results[i].Rerun))
		}
	}
	if !slices.ContainsFunc(results, func(r scenario.Result) bool { return r.Status != scenario.Skipped }) {
		failures = append(failures, errors.New("nothing was checked: every scenario was skipped"))
	}
	run := simreport.Run{Seed: s.seed, Config: s.config, Notes: load.Notes, Passed: len(failures) == 0, Results: results}
	if len(results) > 1 {
		fmt.Fprintf(timeline, "\n%s.\n", run.Tally())
	}
	if s.json {
		failures = append(failures, printJSON(out, run))
	}
	return errors.Join(append(failures, s.writeReport(run))...)
}

func (s *simulation) printList(out io.Writer) error {
	if !s.json {
		_, err := fmt.Fprintln(out, scenarioList())
		return err
	}
	return printJSON(out, scenario.All())
}

func (s *simulation) workload() (*workload.Workload, error) {
	registry, err := dataplane.NewRegistry(plugins()...)
	if err != nil {
		return nil, err
	}
	text := workload.Sample
	if s.config != "" {
		if text, err = node.ReadConfigFile(s.config); err != nil {
			return nil, err
		}
	}
	return workload.Load(s.config, text, registry)
}

// checkReportFile finds a bad path before a long run rather than after it.
func (s *simulation) checkReportFile() error {
	if s.reportFile == "" {
		return nil
	}
	existing, absent := os.Stat(s.reportFile)
	if config, err := os.Stat(s.config); err == nil && absent == nil && os.SameFile(config, existing) {
		return errors.New("the report would overwrite the config")
	}
	file, err := os.OpenFile(s.reportFile, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	if absent != nil {
		defer os.Remove(s.reportFile)
	}
	return file.Close()
}

func (s *simulation) writeReport(run simreport.Run) error {
	if s.reportFile == "" {
		return nil
	}
	var page bytes.Buffer
	if err := run.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(s.reportFile, page.Bytes(), 0o644)
}

var shellSafe = regexp.MustCompile(`^[\w./-]+$`)

func (s *simulation) rerun(name string) string {
	command := fmt.Sprintf("cohort simulate %s --seed %d", name, s.seed)
	if name == scenario.Random().Name {
		command += " --duration " + s.duration.String()
	}
	if shellSafe.MatchString(s.config) {
		command += " --config " + s.config
	} else if s.config != "" {
		command += " --config '" + strings.ReplaceAll(s.config, "'", `'\''`) + "'"
	}
	return command
}
