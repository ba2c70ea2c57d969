package main

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane"
)

func newDLQCommand() *cobra.Command {
	return newFamily("dlq", "List, inspect, redrive and delete dead letters",
		newDLQListCommand(), newDLQShowCommand(), newDLQRedriveCommand(), newDLQDeleteCommand(), newDLQPurgeCommand())
}

// moment is a flag that holds an RFC 3339 time, and also takes an age.
type moment string

func (m *moment) String() string { return string(*m) }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) error {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		text = time.Now().Add(-age).UTC().Format(time.RFC3339Nano)
	} else if _, err := time.Parse(time.RFC3339, text); err != nil {
		return errors.New("write a time such as 2026-03-28T10:15:00Z, or an age such as 90m")
	}
	*m = moment(text)
	return nil
}

// filterName is a flag that cannot be empty, so that an unset shell variable does not widen a filter.
type filterName string

func (n *filterName) String() string { return string(*n) }
func (n *filterName) Type() string   { return "name" }

func (n *filterName) Set(text string) error {
	if *n = filterName(text); text == "" {
		return errors.New("it must not be empty")
	}
	return nil
}

var categories = []string{
	dataplane.CategoryRejected, dataplane.CategoryExhausted, dataplane.CategoryExpired, dataplane.CategoryFiltered, dataplane.CategoryUnrouted,
}

// category is a flag that refuses a typo, which would look like an empty DLQ.
type category string

func (c *category) String() string { return string(*c) }
func (c *category) Type() string   { return "name" }

func (c *category) Set(text string) error {
	if *c = category(text); !slices.Contains(categories, text) {
		return errors.New("write one of " + strings.Join(categories, ", "))
	}
	return nil
}

func addFilterFlags(cmd *cobra.Command, target *remote, filter *wire.DeadLetterFilter) {
	flags := cmd.Flags()
	flags.Var((*filterName)(&filter.RouteID), "route", "only those of this route")
	flags.Var((*category)(&filter.Category), "category", "only those of this category: "+strings.Join(categories, ", "))
	flags.Var((*moment)(&filter.Since), "since", "only those that failed at or after this RFC 3339 time, or within this age, such as 1h")
	flags.Var((*moment)(&filter.Before), "before", "only those that failed before this RFC 3339 time, or longer ago than this age")
	completeFlag(cmd, "route", target.completes(routeIDs))
	completeFlag(cmd, "category", oneOf(categories...))
}

func newDLQListCommand() *cobra.Command {
	var (
		target remote
		filter wire.DeadLetterFilter
		limit  uint
	)
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List dead letters, oldest first",
		Long:    "List dead letters, oldest first. With --json, each is one line of JSON.",
		Example: "  cohort dlq list --route orders --since 1h",
		Args:    cobra.NoArgs,
	}
	target.attach(cmd, func(admin *client.Admin, _ []string) error {
		out, notes := plainText{cmd.OutOrStdout()}, cmd.ErrOrStderr()
		shown, size := uint(0), min(cmp.Or(limit, wire.MaxPageEntries), wire.MaxPageEntries)
		for page, err := range admin.DeadLetters(cmd.Context(), filter, int(size)) {
			if err != nil {
				return err
			}
			entries := page.Messages
			if limit > 0 {
				entries = entries[:min(uint(len(entries)), limit-shown)]
			}
			if wantsJSON(cmd) {
				err = printJSONLines(out, entries)
			} else {
				err = printDeadLetters(out, entries, shown == 0)
			}
			if err != nil {
				return err
			}
			if shown += uint(len(entries)); limit > 0 && shown == limit && (page.HasMore || len(entries) < len(page.Messages)) {
				fmt.Fprintf(notes, "there are more than these %d: --limit 0 lists them all\n", shown)
				return nil
			}
		}
		if shown == 0 && !wantsJSON(cmd) {
			fmt.Fprintln(notes, "no dead letters match")
		}
		return nil
	})
	addFilterFlags(cmd, &target, &filter)
	cmd.Flags().UintVar(&limit, "limit", 100, "list at most this `many`; 0 is all")
	return cmd
}

func printJSONLines(out io.Writer, entries []wire.DeadLetter) error {
	encoder := json.NewEncoder(out)
	for _, entry := range entries {
		if err := encoder.Encode(entry); err != nil {
			return err
		}
	}
	return nil
}

func printDeadLetters(out plainText, entries []wire.DeadLetter, heading bool) error {
	var t table
	if heading && len(entries) > 0 {
		t.row(bold, "ID", "FAILED", "ROUTE", "CATEGORY", "SUBJECT", "ERROR")
	}
	for _, e := range entries {
		t.row(uncoloured, e.ID, e.FailedAt.Format(time.RFC3339), cmp.Or(e.RouteID, "-"), e.Category, fmt.Sprintf("%.80s", e.Subject), fmt.Sprintf("%.120s", e.LastError))
	}
	return t.print(out)
}

func newDLQShowCommand() *cobra.Command {
	var (
		target remote
		raw    bool
	)
	cmd := &cobra.Command{
		Use:               "show ID",
		Short:             "Show one dead letter with its headers and payload",
		Example:           "  cohort dlq show 7MZK3QJ5TXW2N6YB4HRDCVFAEL --payload > message.bin",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(target.completes(oldestDeadLetters)),
	}
	target.attach(cmd, func(admin *client.Admin, args []string) error {
		letter, err := admin.DeadLetter(cmd.Context(), args[0])
		out := plainText{cmd.OutOrStdout()}
		switch {
		case err != nil:
			return err
		case wantsJSON(cmd):
			return printJSON(out, letter)
		case !raw:
			return printDeadLetter(out, letter)
		case isTerminal(cmd.OutOrStdout()):
			_, err = out.Write(letter.Payload)
		default:
			_, err = cmd.OutOrStdout().Write(letter.Payload)
		}
		if letter.Truncated {
			err = errors.Join(err, fmt.Errorf("only %d of the payload's %d bytes were kept", len(letter.Payload), letter.PayloadSize))
		}
		return err
	})
	cmd.Flags().BoolVar(&raw, "payload", false, "write the payload alone; to a file or a pipe, byte for byte")
	return cmd
}

func printDeadLetter(out plainText, l wire.DeadLetterDetail) error {
	var t table
	rows := [][2]string{
		{"ID", l.ID}, {"Failed", fmt.Sprintf("%s, attempts: %d", l.FailedAt.Format(time.RFC3339), l.Attempts)},
		{"Reason", fmt.Sprintf("%s (%s, %s)", l.Reason, l.Category, l.ErrorCode)}, {"Error", l.LastError},
		{"Route", l.RouteID}, {"Binding", l.BindingID}, {"Receiver", l.SourceID}, {"Session", l.SessionID},
		{"Topic", l.Topic}, {"Subject", l.Subject}, {"Message id", l.EnvelopeID}, {"Content type", l.ContentType},
	}
	for _, h := range l.Headers {
		rows = append(rows, [2]string{"Header", h.Name + ": " + h.Value})
	}
	rows = append(rows, [2]string{"Payload", fmt.Sprintf("%d bytes", l.PayloadSize) + choose(l.Truncated, fmt.Sprintf(", TRUNCATED to %d", len(l.Payload)), "")})
	for _, row := range rows {
		if row[1] != "" {
			t.row(uncoloured, row[0], row[1])
		}
	}
	if err := t.print(out); err != nil {
		return err
	}
	payload := string(l.Payload)
	if !utf8.ValidString(payload) {
		payload = hex.Dump(l.Payload)
	}
	_, err := fmt.Fprintf(out, "\n%s\n", payload)
	return err
}
