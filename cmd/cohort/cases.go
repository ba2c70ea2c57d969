package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/node"
	"github.com/cohort-bridge/cohort/dataplane/cases"
)

type testReport struct {
	Passed int            `json:"passed"`
	Failed int            `json:"failed"`
	Cases  []cases.Result `json:"cases"`
}

func newTestCommand() *cobra.Command {
	opts := node.Options{Plugins: plugins()}
	cmd := &cobra.Command{
		Use:   "test CONFIG CASES...",
		Short: "Run sample messages through a config, offline",
		Long: `Run sample messages through a config's processors, resolvers and addresses, and
compare the results with what you expect. Touches no network. Exits 1 if a case
fails. A file of cases looks like this:

  cases:
    - name: hot sensors reach the pager
      message: {topic: sensors/7/reading, payload: {celsius: 104}}
      expect:
        sends: [{address: pager/7, payload: {temperature: 104}}]
    - name: others do not
      message: {topic: sensors/7/reading, payload: {celsius: 21}}
      expect: {outcome: filtered}`,
		Example:           "  cohort test bridge.yaml bridge.cases.yaml",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: configFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.ConfigFile = args[0]
			report, err := runCases(opts, args[1:])
			if err != nil {
				return err
			}
			err = printResult(cmd, report, report.print)
			if report.Failed > 0 {
				err = errors.Join(err, fmt.Errorf("%d of %d cases failed", report.Failed, len(report.Cases)))
			}
			return err
		},
	}
	addBuildFlags(cmd, &opts)
	return cmd
}

func runCases(opts node.Options, paths []string) (report testReport, _ error) {
	plan, err := node.Build(opts)
	if err != nil {
		return report, err
	}
	for _, path := range paths {
		text, err := node.ReadConfigFile(path)
		if err != nil {
			return report, err
		}
		listed, err := cases.Read(path, text)
		if err != nil {
			return report, err
		}
		for _, c := range listed {
			result := c.Run(plan)
			report.Cases = append(report.Cases, result)
			if result.Passed {
				report.Passed++
			} else {
				report.Failed++
			}
		}
	}
	return report, nil
}

func (r testReport) print(out plainText) error {
	for _, result := range r.Cases {
		out.line(choose(result.Passed, green, red), "%s  %s", choose(result.Passed, "ok  ", "FAIL"), oneLine(result.Name))
		for _, failure := range result.Failures {
			out.line(uncoloured, "        %s", failure)
		}
	}
	out.line(bold, "%d passed, %d failed", r.Passed, r.Failed)
	return nil
}
