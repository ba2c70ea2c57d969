package main

import (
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
		Example:           "  cohort validate bridge.yaml",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(configFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.ConfigFile = args[0]
			plan, err := node.Build(opts)
			if err != nil {
				return err
			}
			cfg := plan.Config()
			v := validated{cfg.Bridge.ID, string(cfg.Bridge.DeploymentMode), len(cfg.Sessions), len(cfg.Routes), cfg.Notices}
			return printResult(cmd, v, func(out plainText) error {
				printEach(out, "notice: ", v.Warnings)
				out.line(green, "%s is valid (%s bridge %q; sessions: %d, routes: %d)", args[0], v.DeploymentMode, v.BridgeID, v.Sessions, v.Routes)
				return nil
			})
		},
	}
	addBuildFlags(cmd, &opts)
	return cmd
}

type validated struct {
	BridgeID       string   `json:"bridge_id"`
	DeploymentMode string   `json:"deployment_mode"`
	Sessions       int      `json:"sessions"`
	Routes         int      `json:"routes"`
	Warnings       []string `json:"warnings,omitempty"`
}

// addBuildFlags adds the flags of a command that builds a config on this host.
func addBuildFlags(cmd *cobra.Command, opts *node.Options) {
	cmd.Flags().StringVar(&opts.MemberID, "member-id", "", "`id` of the member to build for (default: the host name)")
	addCredentialsFlag(cmd, opts)
	bindEnvironment(cmd.Flags())
	addJSONFlag(cmd)
}
