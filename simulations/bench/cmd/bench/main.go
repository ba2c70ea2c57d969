// Command bench times Cohort beside Mosquitto's bridge. It exits with 1 if
// Cohort loses, reorders or corrupts a message, or acks one before delivery.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/cohort-bridge/cohort/simulations/bench"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	opts := bench.Options{Progress: os.Stderr}
	flag.StringVar(&opts.Cohort, "cohort", "bin/cohort", "`path` of the cohort binary")
	flag.IntVar(&opts.Rounds, "rounds", 3, "how often to measure each bridge")
	flag.DurationVar(&opts.Duration, "duration", 2*time.Second, "the measured phase of each round")
	asJSON := flag.Bool("json", false, "print JSON, with every round, in place of the table")
	chart := flag.String("chart", "", "also draw the rates into this SVG `file`")
	usage := "comma-separated `names` of the workloads to run (default: all)"
	for _, w := range bench.Workloads {
		usage += fmt.Sprintf("\n  %-10s %s", w.Name, w.Summary)
	}
	names := flag.String("workloads", "", usage)
	if flag.Parse(); flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: name workloads with -workloads", flag.Arg(0))
	}
	workloads, err := bench.Select(*names)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(opts.Cohort); err != nil {
		return fmt.Errorf("%w: run make build, or set -cohort", err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := bench.Run(ctx, opts, workloads)
	if err != nil && len(report.Workloads) == 0 {
		return err
	}
	if *chart != "" {
		var svg bytes.Buffer
		err = errors.Join(err, report.WriteChart(&svg), os.WriteFile(*chart, svg.Bytes(), 0o644))
	}
	// An interrupted run still shows the workloads that it finished.
	if *asJSON {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		return errors.Join(err, out.Encode(report), report.Err())
	}
	return errors.Join(err, report.WriteTable(os.Stdout), report.Err())
}
