package main

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// completionTimeout keeps a dead member from freezing the shell.
const completionTimeout = 2 * time.Second

var (
	configFiles = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	anyFiles    = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	directories = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

// completePathFlags completes every flag whose help calls its value a file or a directory.
func completePathFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(flag); kind == "file" || kind == "directory" {
			completeFlag(cmd, flag.Name, choose(kind == "file", anyFiles, directories))
		}
	})
	for _, child := range cmd.Commands() {
		completePathFlags(child)
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

func oneOf[Word ~string](words ...Word) cobra.CompletionFunc {
	choices := make([]string, len(words))
	for i, word := range words {
		choices[i] = string(word)
	}
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// lister asks the cohort for names, and offers each with a description.
type lister func(ctx context.Context, admin *client.Admin, offer func(name, description string)) error

// completes offers nothing when the cohort cannot be asked: a prompt is no place for an error.
func (r *remote) completes(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (choices []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		offer := func(name, description string) {
			if name == oneLine(name) && !steering.MatchString(name) {
				choices = append(choices, cobra.CompletionWithDesc(name, steering.ReplaceAllString(oneLine(description), "")))
			}
		}
		if applyEnvironment(cmd.Flags()) == nil {
			if admin, _, err := r.connect(r.addrs); err == nil {
				_ = list(ctx, admin, offer)
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func routeIDs(ctx context.Context, admin *client.Admin, offer func(name, description string)) error {
	status, err := admin.Status(ctx)
	for _, route := range status.Health.Routes {
		offer(route.ID, route.DeliveryMode)
	}
	return err
}

func memberIDs(ctx context.Context, admin *client.Admin, offer func(name, description string)) error {
	roster, err := admin.Members(ctx)
	for _, member := range roster.Members {
		offer(member.ID, member.State)
	}
	return err
}

func oldestDeadLetters(ctx context.Context, admin *client.Admin, offer func(name, description string)) error {
	const many = 50
	for page, err := range admin.DeadLetters(ctx, wire.DeadLetterFilter{}, many) {
		for _, letter := range page.Messages {
			offer(letter.ID, letter.RouteID+": "+letter.Reason)
		}
		return err // the first page is enough
	}
	return nil
}

func versionsThat(qualify func(wire.Rollout) bool) lister {
	return func(ctx context.Context, admin *client.Admin, offer func(name, description string)) error {
		history, err := admin.Rollouts(ctx)
		for _, r := range history {
			if qualify(r) {
				offer(strconv.FormatUint(r.Generation, 10), string(r.State)+", by "+r.PostedBy)
			}
		}
		return err
	}
}

var allVersions = versionsThat(func(wire.Rollout) bool { return true })
