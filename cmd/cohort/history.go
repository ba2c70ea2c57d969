package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// optionalVersion reads a command's one argument into version, which stays 0 without it.
func optionalVersion(version *uint64) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.MaximumNArgs(1), func(_ *cobra.Command, args []string) (err error) {
		for _, text := range args {
			if *version, err = strconv.ParseUint(text, 10, 64); err != nil || *version == 0 {
				return fmt.Errorf("%q is not a version: 'cohort history' lists their numbers", text)
			}
		}
		return nil
	})
}

func newHistoryCommand() *cobra.Command {
	var (
		target  remote
		version uint64
	)
	cmd := &cobra.Command{
		Use:               "history [VERSION]",
		Short:             "List the rollouts, or show what one of them changed",
		Example:           "  cohort history\n  cohort history 7",
		Args:              optionalVersion(&version),
		ValidArgsFunction: firstArgument(target.completes(allVersions)),
	}
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		if version != 0 {
			return showVersion(cmd, admin, version)
		}
		history, err := admin.Rollouts(cmd.Context())
		if err != nil {
			return err
		}
		return printResult(cmd, wire.Rollouts{Rollouts: history}, func(out plainText) error { return printHistory(out, history) })
	})
	return cmd
}

func printHistory(out plainText, history []wire.Rollout) error {
	var t table
	t.row(bold, "VERSION", "STATE", "POSTED", "BY", "NOTE")
	current := slices.IndexFunc(history, wire.Rollout.Succeeded)
	for i, r := range history {
		t.row(choose(i == current, green, colourOf(r)), r.Generation, choose(r.ConfirmPending, "on trial", r.State),
			r.ProposedAt.UTC().Format(time.RFC3339), r.PostedBy, choose(i == current, "current", r.Reason))
	}
	return t.print(out)
}

func showVersion(cmd *cobra.Command, admin *client.Admin, version uint64) error {
	var shown struct {
		wire.Rollout
		// Changes is nil once the history has dropped either document.
		*wire.Changes
	}
	var err error
	if shown.Rollout, err = admin.Rollout(cmd.Context(), version, 0); err != nil {
		return err
	}
	changes, err := admin.Changes(cmd.Context(), version)
	if refusal, ok := errors.AsType[*client.Error](err); err == nil {
		shown.Changes = &changes
	} else if !ok || refusal.Body.Code != wire.CodeNotFound {
		return err
	}
	return printResult(cmd, shown, func(out plainText) error {
		r := shown.Rollout
		var t table
		t.row(colourOf(r), "Version", fmt.Sprintf("%d: %s", r.Generation, describeStep(r)))
		if r.Reason != "" {
			t.row(colourOf(r), "Reason", r.Reason)
		}
		t.row(uncoloured, "Posted", r.ProposedAt.UTC().Format(time.RFC3339)+" by "+r.PostedBy)
		t.row(uncoloured, "Members", strings.Join(r.Epoch, ", "))
		switch {
		case shown.Changes == nil:
			t.row(uncoloured, "Changes", fmt.Sprint("unknown: ", err))
		case changes.BaseVersion != 0:
			t.row(uncoloured, "Changes", fmt.Sprint("from version ", changes.BaseVersion))
		}
		t.row(uncoloured)
		failed := t.print(out)
		printChanges(out, changes.Changes)
		return failed
	})
}
