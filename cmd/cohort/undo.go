package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newRollbackCommand() *cobra.Command {
	var (
		target  remote
		opts    client.PostOptions
		version uint64
	)
	cmd := &cobra.Command{
		Use:   "rollback [VERSION]",
		Short: "Roll out an earlier confirmed version again",
		Long: `Roll out an earlier confirmed version again, with the secrets that it had; by
default the one before the current. It shows the plan and asks first. The rollout
takes the next number, and is tried and reverted like any other.`,
		Example:           "  cohort rollback\n  cohort rollback 7 --yes",
		Args:              optionalVersion(&version),
		ValidArgsFunction: firstArgument(target.completes(versionsThat(wire.Rollout.Succeeded))),
	}
	confirm := newConfirmation(cmd)
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		rehearsal := opts
		rehearsal.DryRun = true
		planned, err := admin.Rollback(cmd.Context(), version, rehearsal)
		switch {
		case err != nil:
			return err
		case opts.DryRun, planned.State == wire.Unchanged:
			return showPlan(cmd, planned)
		}
		if err := errors.Join(printPlan(narration(cmd), planned), judgePlan(planned)); err != nil {
			return err
		}
		if planned.Plan.Class == wire.ClassReplacement && !opts.Replace {
			return errors.New("this rollback is a replacement: add --replace")
		}
		to := choose(version == 0, "the confirmed version before it", fmt.Sprint("version ", version))
		if err := confirm.ask(fmt.Sprintf("replace version %d with %s", planned.ConfigVersion, to)); err != nil {
			return err
		}
		// What was agreed to holds only against the version that was shown.
		opts.IfVersion = planned.ConfigVersion
		posted, err := admin.Rollback(cmd.Context(), version, opts)
		if err != nil {
			return err
		}
		return followPost(cmd, admin, posted)
	})
	addPostFlags(cmd, &opts)
	return cmd
}

func newRevertCommand() *cobra.Command {
	var (
		target  remote
		version uint64
	)
	cmd := &cobra.Command{
		Use:   "revert [VERSION]",
		Short: "Stop the rollout in progress, and return to the confirmed version",
		Long: `Abort the rollout that is staging, or revert the one on trial, and wait until the
members serve the confirmed version. That costs no message, so it does not ask.
To undo a change that is already final, use 'cohort rollback'.`,
		Example:           "  cohort revert",
		Args:              optionalVersion(&version),
		ValidArgsFunction: firstArgument(target.completes(versionsThat(func(r wire.Rollout) bool { return !r.Final() }))),
	}
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		history, err := admin.Rollouts(cmd.Context())
		if err != nil {
			return err
		}
		if len(history) == 0 || version == 0 && history[0].Final() {
			return errors.New("no rollout is in progress: to undo a change that is final, run 'cohort rollback'")
		}
		r, err := admin.Revert(cmd.Context(), cmp.Or(version, history[0].Generation))
		if err == nil {
			r, err = admin.Rollout(cmd.Context(), r.Generation, wire.ServeGrace)
		}
		if err != nil {
			return err
		}
		return printResult(cmd, r, func(out plainText) error {
			warnOfLag(out, r)
			out.line(uncoloured, "rollout %d %s: %s", r.Generation, r.State, oneLine(r.Reason))
			return nil
		})
	})
	return cmd
}
