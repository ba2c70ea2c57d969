package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newConfigCommand() *cobra.Command {
	var (
		target  remote
		version uint64
	)
	get := &cobra.Command{
		Use:   "get [VERSION]",
		Short: "Print the confirmed config, or another version, without its secrets",
		Long: `Print the confirmed config, or another version, as YAML. It can be edited and
applied: each [REDACTED] then keeps the secret that the confirmed version has there.`,
		Example:           "  cohort config get > bridge.yaml\n  cohort config get 7 --json",
		Args:              optionalVersion(&version),
		ValidArgsFunction: firstArgument(target.completes(allVersions)),
	}
	target.attach(get, func(admin *client.Admin, _ []string) (err error) {
		var found wire.Config
		if version == 0 {
			found, err = admin.Config(get.Context())
		} else {
			found, err = admin.ConfigVersion(get.Context(), version)
		}
		if err != nil {
			return err
		}
		return printResult(get, found, func(out plainText) error {
			text, err := found.YAML()
			if err == nil {
				_, err = fmt.Fprintf(out, "# version %d\n%s", found.Version, text)
			}
			return err
		})
	})
	return newFamily("config", "Read the cohort's config", get)
}

// newFamily returns a command that only holds others.
func newFamily(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: children[0].Example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}
