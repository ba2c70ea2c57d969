package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const progressInterval = time.Second

// selection is the dead letters that a command changes: by id, by filter, or all.
type selection struct {
	remote
	cmd     *cobra.Command
	confirm *confirmation
	filter  wire.DeadLetterFilter
	all     bool
}

func (s *selection) addFlags() {
	addFilterFlags(s.cmd, &s.remote, &s.filter)
	s.cmd.ValidArgsFunction = s.completes(oldestDeadLetters)
	s.cmd.Flags().BoolVar(&s.all, "all", false, "every dead letter")
	s.cmd.Args = func(_ *cobra.Command, ids []string) error {
		ways := []bool{len(ids) > 0, s.filter != wire.DeadLetterFilter{}, s.all}
		if len(slices.DeleteFunc(ways, func(used bool) bool { return !used })) != 1 {
			return errors.New("give one of these: ids, a filter (--route, --category, --since, --before), or --all")
		}
		return nil
	}
}

// each asks for confirmation, and then hands the selected ids to change, size at a time.
// Action has a %s for what was selected.
func (s *selection) each(admin *client.Admin, ids []string, size int, action string, change func(ids []string) error) error {
	var total, done int64
	reported := time.Now()
	begin := func(count int64) error {
		total = count
		err := s.confirm.ask(fmt.Sprintf(action, fmt.Sprintf("%d dead letter%s", total, choose(total == 1, "", "s"))))
		reported = time.Now()
		return err
	}
	step := func(ids []string) error {
		if time.Since(reported) >= progressInterval {
			fmt.Fprintf(s.cmd.ErrOrStderr(), "%d of %d...\n", done, total)
			reported = time.Now()
		}
		done += int64(len(ids))
		return change(ids)
	}
	if len(ids) > 0 {
		err := begin(int64(len(ids)))
		for batch := range slices.Chunk(ids, size) {
			if err == nil {
				err = step(batch)
			}
		}
		return err
	}
	// The first page is read before the question, and fixes what the answer covers.
	for page, err := range admin.DeadLetters(s.cmd.Context(), s.filter, size) {
		if err != nil || len(page.Messages) == 0 {
			return err
		}
		if done == 0 {
			count, err := admin.CountDeadLetters(s.cmd.Context(), s.filter)
			if err == nil {
				err = begin(count)
			}
			if err != nil {
				return err
			}
		}
		batch := make([]string, len(page.Messages))
		for i, entry := range page.Messages {
			batch[i] = entry.ID
		}
		if err := step(batch); err != nil {
			return err
		}
	}
	return nil
}

// report prints what was done, even if err cut it short.
func report[Result any](s *selection, result Result, text string, changed bool, err error) error {
	if err != nil && !changed {
		return err
	}
	return errors.Join(err, printResult(s.cmd, result, saying("%s", text)))
}

func newDLQRedriveCommand() *cobra.Command {
	var request wire.Redrive
	cmd := &cobra.Command{
		Use:   "redrive [ID...]",
		Short: "Send dead letters again, and delete those that are delivered",
		Long: `Send dead letters again, each to the binding that failed, and delete those that
are delivered. An entry that fails is kept, and the command then exits 1.`,
		Example: "  cohort dlq redrive --route orders --since 2h\n  cohort dlq redrive --category unrouted --to-route orders",
	}
	s := &selection{cmd: cmd}
	s.attach(cmd, func(admin *client.Admin, ids []string) error {
		var sum wire.Redriven
		err := s.each(admin, ids, wire.MaxRedriveIDs, "send %s again", func(batch []string) error {
			request.IDs = batch
			result, err := admin.Redrive(cmd.Context(), request)
			sum.Redriven, sum.Failed = sum.Redriven+result.Redriven, sum.Failed+result.Failed
			for _, failure := range result.Errors {
				if wantsJSON(cmd) {
					sum.Errors = append(sum.Errors, failure)
				} else {
					printEach(plainText{cmd.ErrOrStderr()}, "", []string{failure.ID + ": " + failure.Error})
				}
			}
			// Every later batch would wait as long, and fail as well.
			if result.Redriven == 0 && slices.ContainsFunc(result.Errors, func(e wire.RedriveError) bool {
				return e.Code == wire.CodeOutcomeUnknown || e.Code == wire.CodeUnavailable
			}) {
				return errors.New("gave up, because the destination does not answer: see 'cohort status'")
			}
			return err
		})
		if err == nil && sum.Failed > 0 {
			err = fmt.Errorf("%d could not be redriven", sum.Failed)
		}
		return report(s, sum, fmt.Sprintf("redriven: %d, failed: %d", sum.Redriven, sum.Failed), sum.Redriven+sum.Failed > 0, err)
	})
	s.confirm = newConfirmation(cmd)
	s.addFlags()
	cmd.Flags().Var((*filterName)(&request.RouteID), "to-route", "send through this route, not the one that failed")
	cmd.Flags().Var((*filterName)(&request.BindingID), "to-binding", "send to this binding, not the one that failed")
	completeFlag(cmd, "to-route", s.completes(routeIDs))
	return cmd
}

func newDLQDeleteCommand() *cobra.Command {
	s := newDeletion(&cobra.Command{
		Use:     "delete [ID...]",
		Short:   "Delete dead letters for good, by id or by filter",
		Example: "  cohort dlq delete --category expired --before 168h",
	})
	s.addFlags()
	return s.cmd
}

func newDLQPurgeCommand() *cobra.Command {
	return newDeletion(&cobra.Command{
		Use:     "purge",
		Short:   "Delete every dead letter for good",
		Example: "  cohort dlq purge --yes",
		Args:    cobra.NoArgs,
	}).cmd
}

func newDeletion(cmd *cobra.Command) *selection {
	s := &selection{cmd: cmd}
	s.attach(cmd, func(admin *client.Admin, ids []string) error {
		ids = slices.Compact(slices.Sorted(slices.Values(ids)))
		var sum wire.Deleted
		err := s.each(admin, ids, wire.MaxDeleteIDs, "delete %s for good", func(batch []string) error {
			n, err := admin.DeleteDeadLetters(cmd.Context(), batch)
			sum.Deleted += n
			return err
		})
		if err == nil && sum.Deleted < len(ids) {
			err = fmt.Errorf("the DLQ did not have %d of the %d ids", len(ids)-sum.Deleted, len(ids))
		}
		return report(s, sum, fmt.Sprintf("deleted: %d", sum.Deleted), sum.Deleted > 0, err)
	})
	s.confirm = newConfirmation(cmd)
	return s
}
