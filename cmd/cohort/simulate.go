package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/simulations/scenario"
)

func newSimulateCommand() *cobra.Command {
	var list strings.Builder
	for _, s := range scenario.All() {
		fmt.Fprintf(&list, "\n  %s   %s", s.Name, s.Summary)
	}
	var chosen scenario.Scenario
	return &cobra.Command{
		Use:   "simulate SCENARIO",
		Short: "Break a cohort of real processes, and check that it loses nothing",
		Long: `Start a broker and three member processes on loopback, send steady traffic, and
play a scenario of faults. The broker is Mosquitto if it is installed, and an
embedded one otherwise. Exits 1 if a check fails.

Scenarios:` + list.String(),
		Example: "  cohort simulate coordinator-death-mid-window",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one scenario:%s", &list)
			}
			var found bool
			if chosen, found = scenario.Find(args[0]); !found {
				return fmt.Errorf("no scenario is named %q; choose from:%s", args[0], &list)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withOwnCohort(cmd, func(ctx context.Context, binary string, out io.Writer) error {
				return chosen.Run(ctx, scenario.Options{Binary: binary, Out: out})
			})
		},
	}
}
