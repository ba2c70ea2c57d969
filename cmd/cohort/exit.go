package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitForced      = 2
	exitUnavailable = 3
	exitChanges     = 4
	// exitRemoved tells a supervisor that starting the member again is in vain.
	exitRemoved = 5
)

// errChanges is no failure, only an exit code that was asked for.
var errChanges = errors.New("there are changes to apply")

// unavailableError marks a failure that another try may get past.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

// standardOutput notes whether a command has printed a result.
type standardOutput struct{ used bool }

func (s *standardOutput) Fd() uintptr { return os.Stdout.Fd() }

func (s *standardOutput) Write(text []byte) (int, error) {
	s.used = true
	return os.Stdout.Write(text)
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
	stdout := new(standardOutput)
	root.SetOut(stdout)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errChanges):
		return exitChanges
	}
	stderr := plainText{root.ErrOrStderr()}
	stderr.line(red, "cohort: %v", err)
	if !started {
		fmt.Fprintf(stderr, "Usage: %s\nRun '%s --help' for more.\n", synopsis(cmd), cmd.CommandPath())
		return exitUsage
	}
	if wantsJSON(cmd) && !stdout.used {
		_ = printJSON(plainText{stdout}, describeFailure(err)) // the exit code already says that it failed
	}
	if errors.Is(err, coordinator.ErrRemoved) {
		return exitRemoved
	}
	_, unavailable := errors.AsType[unavailableError](err)
	return choose(unavailable, exitUnavailable, exitFailure)
}

func synopsis(cmd *cobra.Command) string {
	return choose(cmd.HasSubCommands(), cmd.CommandPath()+" COMMAND", cmd.UseLine())
}

// describeFailure gives any failure the shape of the API's refusals.
func describeFailure(err error) wire.Error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Body
	}
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		return wire.Error{Message: err.Error()}
	}
	failure := wire.Error{Code: wire.CodeInvalid, Message: "validation failed"}
	for _, problem := range problems {
		failure.ValidationErrors = append(failure.ValidationErrors, problem.Error())
	}
	return failure
}
