// Command cohort runs and operates a clustered message bridge.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(execute(untilSignal(), newRootCommand())) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cohort",
		Short:         "A clustered message bridge that reverts a config that does not work",
		Example:       "  cohort init tcp://edge:1883 'sensors/#' tcp://central:1883\n  cohort demo",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Write a config:", newInitCommand(), newValidateCommand(), newTestCommand(), newSchemaCommand())
	group("Run a member:", newRunCommand(), newProbeCommand())
	group("Change a running cohort:", newPlanCommand(), newApplyCommand(), newRevertCommand(), newRollbackCommand(), newMemberCommand())
	group("Look at it:", newStatusCommand(), newHistoryCommand(), newConfigCommand())
	group("Handle messages:", newDLQCommand(), newInjectCommand())
	group("Survive a loss:", newBackupCommand(), newRestoreCommand(), newRecoverCommand())
	group("See it work:", newDemoCommand(), newSimulateCommand())
	root.AddCommand(newVersionCommand())
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	completePathFlags(root)
	return root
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
