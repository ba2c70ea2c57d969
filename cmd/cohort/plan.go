package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func newPlanCommand() *cobra.Command {
	var (
		target   remote
		detailed bool
	)
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what applying a config would do",
		Long: `Show how a config differs from the confirmed one, whether it can be applied live,
which connections it touches and whether each member can build it. Changes nothing.
Exits 1 if the config is invalid, if a member cannot build it or does not answer,
or if another change is in progress.`,
		Example:           "  cohort plan bridge.yaml\n  cohort plan bridge.yaml --detailed-exitcode --json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(configFiles),
	}
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		posted, err := postFile(cmd.Context(), admin, args[0], client.PostOptions{DryRun: true})
		if err == nil {
			err = showPlan(cmd, posted)
		}
		if err != nil || posted.State == wire.Unchanged {
			return err
		}
		if !wantsJSON(cmd) {
			fmt.Fprintf(narration(cmd), "To apply it: cohort apply %s --if-version %d%s\n",
				shellWord(args[0]), posted.ConfigVersion, choose(posted.Plan.Class == wire.ClassReplacement, " --replace", ""))
		}
		return choose(detailed, errChanges, nil)
	})
	cmd.Flags().BoolVar(&detailed, "detailed-exitcode", false, fmt.Sprintf("exit %d, not 0, when there are changes to apply", exitChanges))
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes text where a shell would otherwise split or expand it.
func shellWord(text string) string {
	return choose(plainWord.MatchString(text), text, "'"+strings.ReplaceAll(text, "'", `'\''`)+"'")
}

// showPlan prints the answer to a dry run as the command's result, and fails if applying it would.
func showPlan(cmd *cobra.Command, posted wire.Posted) error {
	err := printResult(cmd, posted, func(out plainText) error { return printPlan(out, posted) })
	return errors.Join(err, judgePlan(posted))
}

func judgePlan(posted wire.Posted) error {
	if posted.Plan.Blocked != "" {
		return fmt.Errorf("applying it now would be refused: %s", posted.Plan.Blocked)
	}
	var unable []string
	for _, build := range posted.Plan.Members {
		if !build.Buildable {
			unable = append(unable, build.Member)
		}
	}
	if len(unable) > 0 && posted.State != wire.Unchanged {
		return fmt.Errorf("the rollout would abort, since %s cannot build the config", strings.Join(unable, ", "))
	}
	return nil
}

func printPlan(out plainText, posted wire.Posted) error {
	plan := posted.Plan
	printEach(out, "notice: ", posted.Warnings)
	var t table
	verdict := fmt.Sprintf("No changes: version %d already says the same.", posted.ConfigVersion)
	if posted.State != wire.Unchanged {
		verdict = fmt.Sprintf("Plan against version %d: %s.", posted.ConfigVersion, printChanges(out, plan.Changes))
		t.row(uncoloured)
		if plan.Class == wire.ClassLive {
			t.row(uncoloured, "Class", plan.Class)
		}
		for i, replacement := range plan.Replacements {
			t.row(yellow, choose(i == 0, "Class", ""), fmt.Sprintf("REPLACEMENT: %s (%s)", replacement.Class, replacement.Path))
		}
		if len(plan.Connections) == 0 {
			t.row(uncoloured, "Connections", "all stay as they are")
		}
		for i, connection := range plan.Connections {
			t.row(uncoloured, choose(i == 0, "Connections", ""), connection.Session+" "+connection.Effect)
		}
	}
	for i, build := range plan.Members {
		t.row(choose(build.Buildable, uncoloured, red), choose(i == 0, "Members", ""),
			build.Member+choose(build.Buildable, " can build it", " CANNOT build it: "+build.Problem))
	}
	err := t.print(out)
	out.line(bold, "\n%s", verdict)
	return err
}
