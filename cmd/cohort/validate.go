package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/node"
)

func newValidateCommand() *cobra.Command {
	opts := node.Options{Plugins: plugins()}
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check that a config can be built, without running it",
		Long: `Read, resolve and build a config as a member would, with this shell's variables
and this host's files. Touches no network. Every fault is listed with its line.`,
		Example: "  cohort validate bridge.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.ConfigFile = args[0]
			cfg, err := node.Validate(opts)
			if err != nil {
				return err
			}
			out := plainText{cmd.OutOrStdout()}
			printEach(out, "notice: ", cfg.Notices)
			fmt.Fprintf(out, "%s is valid (%s bridge %q; sessions: %d, routes: %d)\n",
				opts.ConfigFile, cfg.Bridge.DeploymentMode, cfg.Bridge.ID, len(cfg.Sessions), len(cfg.Routes))
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.MemberID, "member-id", "", "`id` of the member to build for (default: the host name)")
	addCredentialsFlag(cmd, &opts)
	bindEnvironment(cmd.Flags())
	return cmd
}
