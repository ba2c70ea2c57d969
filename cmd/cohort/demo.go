package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/simulations/demo"
)

func newDemoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch three members confirm a good change and revert a bad one",
		Long: `Start an embedded broker and three member processes on loopback, send steady
traffic, and apply a good change and then a bad one. Needs nothing installed, and
removes what it made. Exits 1 if a message is lost or a rollout ends wrongly.`,
		Example: "  cohort demo --keep",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withOwnCohort(cmd, func(ctx context.Context, binary string, out io.Writer) error {
				return demo.Run(ctx, demo.Options{Binary: binary, Keep: keep, Out: out})
			})
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the cohort running until Ctrl-C, and print commands to try")
	return cmd
}

// withOwnCohort runs a command that starts members from this binary. A closed
// terminal or pipe must not end it before it has cleaned up.
func withOwnCohort(cmd *cobra.Command, run func(ctx context.Context, binary string, out io.Writer) error) error {
	binary, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find the cohort binary, to start members from it: %w", err)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	return run(ctx, binary, plainText{cmd.OutOrStdout()})
}
