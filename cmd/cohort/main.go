// Command cohort runs and operates a clustered message bridge.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitForced  = 2
)

func main() {
	root := &cobra.Command{
		Use:           "cohort",
		Short:         "A clustered message bridge that reverts a config that does not work",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newRunCommand(),
		newValidateCommand(),
		newSchemaCommand(),
		newApplyCommand(),
		newStatusCommand(),
		newDLQCommand(),
		newInjectCommand(),
		newMemberCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newRecoverCommand(),
		newProbeCommand(),
		newDemoCommand(),
		newSimulateCommand(),
		newVersionCommand(),
	)
	os.Exit(execute(untilSignal(), root))
}

// execute runs the command line and returns its exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Whatever fails before a command's own work starts is a usage error.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(applyEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	stderr := plainText{root.ErrOrStderr()}
	fmt.Fprintln(stderr, "cohort:", err)
	if started {
		return exitFailure
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second ends the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		cancel(fmt.Errorf("signal: %s", <-signals))
		<-signals
		fmt.Fprintln(os.Stderr, "cohort: second signal: exiting at once")
		os.Exit(exitForced)
	}()
	return ctx
}
