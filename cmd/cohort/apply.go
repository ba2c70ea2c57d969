package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/node"
)

func newApplyCommand() *cobra.Command {
	var (
		target remote
		opts   client.PostOptions
	)
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Roll a config out and follow it to its outcome",
		Long: `Post a config to the cohort and follow its rollout, through elections and the
loss of members. Exits 0 once the config is final and serving, and 1, with the
cause, when it is refused, aborted or reverted.`,
		Example: "  cohort apply bridge.yaml --addr node-a:8080,node-b:8080,node-c:8080",
		Args:    cobra.ExactArgs(1),
	}
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		stdout := plainText{cmd.OutOrStdout()}
		narration := stdout
		if target.json {
			narration = plainText{cmd.ErrOrStderr()}
		}
		result, err := apply(cmd.Context(), admin, args[0], opts, narration)
		if !target.json {
			return err
		}
		if result.State != "" {
			return errors.Join(err, printJSON(stdout, result))
		}
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			return errors.Join(err, printJSON(stdout, refusal.Body))
		}
		return err
	})
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "check the config and show what would change, but start no rollout")
	cmd.Flags().BoolVar(&opts.Replace, "replace", false, "allow a change that replaces a durable session, or any change under rollout: refuse")
	cmd.Flags().Uint64Var(&opts.IfVersion, "if-version", 0, "refuse unless this `version` is the confirmed one")
	return cmd
}

// apply posts a file and narrates its rollout. It returns the last that it
// heard, also with an error.
func apply(ctx context.Context, admin *client.Admin, path string, opts client.PostOptions, out io.Writer) (wire.Posted, error) {
	document, err := node.ReadConfigFile(path)
	if err != nil {
		return wire.Posted{}, err
	}
	opts.Name = path
	story := narrator{out: out, start: time.Now()}
	posted, err := admin.PostConfig(ctx, document, opts)
	if err != nil {
		return posted, fmt.Errorf("apply %s: %w", path, err)
	}
	printEach(out, "notice: ", posted.Warnings)
	printEach(out, "  ", posted.Changes)
	switch posted.State {
	case wire.Unchanged:
		fmt.Fprintf(out, "unchanged: version %d already says the same\n", posted.ConfigVersion)
		return posted, nil
	case wire.Valid:
		fmt.Fprintf(out, "valid: would follow version %d; nothing was changed\n", posted.ConfigVersion)
		return posted, nil
	}

	generation := posted.Generation
	fmt.Fprintf(out, "rollout %d started on %s\n", generation, oneLine(strings.Join(posted.Epoch, ", ")))
	_, err = admin.Follow(ctx, generation, func(r wire.Rollout) {
		posted.Rollout = r
		story.tell(r)
	})
	outcome := posted.Rollout
	if err != nil {
		return posted, fmt.Errorf("%w\nThe rollout carries on without this command: see 'cohort status'", err)
	}
	for _, lag := range outcome.Lagging {
		fmt.Fprintf(out, "warning: %s was not seen serving the outcome: %s\n", oneLine(lag.Member), oneLine(lag.Reason))
	}
	if !outcome.Succeeded() {
		return posted, fmt.Errorf("rollout %d %s: %s", generation, outcome.State, oneLine(outcome.Reason))
	}
	printEach(out, "notice: no message has yet proven route ", outcome.Unproven)
	fmt.Fprintf(out, "%s: version %d is serving\n", outcome.State, outcome.ConfigVersion)
	return posted, nil
}

// narrator prints each step of a rollout, and each new reason to wait, once.
type narrator struct {
	out   io.Writer
	start time.Time
	told  map[string]bool
}

func (n *narrator) tell(r wire.Rollout) {
	lines := append([]string{describeStep(r)}, describeWaits(r)...)
	current := map[string]bool{}
	for _, line := range lines {
		if !n.told[line] {
			fmt.Fprintf(n.out, "%6.1fs  %s\n", time.Since(n.start).Seconds(), line)
		}
		current[line] = true
	}
	n.told = current
}

func describeStep(r wire.Rollout) string {
	if r.ConfirmPending {
		return fmt.Sprintf("on trial: reverts unless every member converges within %s", r.Deadline.Sub(r.CommittedAt).Round(time.Millisecond))
	}
	return string(r.State)
}

func describeWaits(r wire.Rollout) []string {
	var lines []string
	for _, wait := range r.Waiting {
		lines = append(lines, "  waiting for "+oneLine(wait.Member+": "+wait.Reason))
	}
	return lines
}
