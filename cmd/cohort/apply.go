package main

import (
	"context"
	"fmt"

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
		Example:           "  cohort apply bridge.yaml --addr node-a:8080,node-b:8080,node-c:8080",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(configFiles),
	}
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		posted, err := postFile(cmd.Context(), admin, args[0], opts)
		switch {
		case err != nil:
			return err
		case opts.DryRun:
			return showPlan(cmd, posted)
		}
		printEach(narration(cmd), "notice: ", posted.Warnings)
		printEach(narration(cmd), "  ", posted.Changes)
		return followPost(cmd, admin, posted)
	})
	addPostFlags(cmd, &opts)
	return cmd
}

func addPostFlags(cmd *cobra.Command, opts *client.PostOptions) {
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show the plan, but start no rollout")
	cmd.Flags().BoolVar(&opts.Replace, "replace", false, "allow a change that replaces a durable session, or any change under rollout: refuse")
	cmd.Flags().Uint64Var(&opts.IfVersion, "if-version", 0, "refuse unless this `version` is the confirmed one")
}

func postFile(ctx context.Context, admin *client.Admin, path string, opts client.PostOptions) (wire.Posted, error) {
	document, err := node.ReadConfigFile(path)
	if err != nil {
		return wire.Posted{}, err
	}
	opts.Name = path
	posted, err := admin.PostConfig(ctx, document, opts)
	if err != nil {
		return posted, fmt.Errorf("%s: %w", path, err)
	}
	return posted, nil
}
