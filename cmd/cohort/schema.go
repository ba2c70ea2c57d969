package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config/reference"
)

func newSchemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors",
		Long: `Print a JSON Schema of the config, with the options of every transport and
processor in this binary. It checks keys and values; "cohort validate" also checks
how the entries fit together.`,
		Example: `  cohort schema > cohort.schema.json
  # Then start the config with this line:
  # yaml-language-server: $schema=cohort.schema.json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			registry, err := dataplane.NewRegistry(plugins()...)
			if err != nil {
				return err
			}
			out := json.NewEncoder(cmd.OutOrStdout())
			out.SetIndent("", "  ")
			return out.Encode(reference.JSONSchema(registry.Catalog()))
		},
	}
	cmd.Flags().Bool("json", true, "print JSON, which is the only format")
	return cmd
}
