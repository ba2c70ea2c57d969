package story

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

const countHeadings = "sent\tdelivered\tlost\tduplicates\tdead letters\tlongest pause\t"

// table prints rows whose cells each end with a tab.
func (s *Story) table(rows ...string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // writes to memory
	s.Print("%s\n", &text)
}

// Conclude prints a rig's counts and the verdicts, with two on the counts
// themselves. It returns an error if any promise was broken.
func (s *Story) Conclude(account harness.Account, verdicts ...checker.Verdict) error {
	s.Chapter("Result")
	s.table(countHeadings, fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%s\t",
		account.Sent, account.Delivered, account.Lost, account.Duplicates, account.DeadLetters, account.LongestPause.Round(time.Millisecond)))
	return s.Judge(append(verdicts,
		checker.Verdict{
			Promise:   "every message that the broker accepted was delivered",
			Violation: Unless(account.Sent > 0 && account.Lost == 0, "%d of %d arrived", account.Delivered, account.Sent),
		},
		checker.Verdict{Promise: "no message was dead-lettered", Violation: Unless(account.DeadLetters == 0, "%d were", account.DeadLetters)},
	))
}

// Figures prints what was measured in a history.
func (s *Story) Figures(h *checker.History, f checker.Figures) {
	s.Chapter("Result")
	s.table(countHeadings+"mixed versions\t", fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%s\t%s\t",
		f.Sent, f.Delivered, f.Lost, f.Duplicates, f.DeadLetters, f.LongestPause, f.Mixed))
	if len(h.Samples) == 0 {
		return
	}
	rows := []string{"first, middle and last round\t"}
	for _, r := range checker.Resources() {
		rows[0] += r.Name + "\t"
	}
	for _, member := range h.Members {
		row := member + "\t"
		for _, r := range checker.Resources() {
			if v := h.Series(member, r); len(v) > 0 {
				row += fmt.Sprintf("%.0f, %.0f, %.0f%s\t", v[0], v[len(v)/2], v[len(v)-1], r.Unit)
			}
		}
		rows = append(rows, row)
	}
	s.table(rows...)
}

// Judge prints the verdicts, and returns an error if any promise was broken.
func (s *Story) Judge(verdicts []checker.Verdict) error {
	judged, broken := 0, 0
	for _, v := range verdicts {
		s.Print("   %-4s  %s\n", v.Word(), strings.TrimSuffix(v.Promise+": "+v.Detail(), ": "))
		if v.Violation != nil {
			broken++
		}
		if v.Violation != nil || v.Unjudged == "" {
			judged++
		}
	}
	if broken > 0 {
		return fmt.Errorf("%d of %d checks failed", broken, judged)
	}
	s.Print("\nAll %d checks passed.\n", judged)
	return nil
}

// Unless returns a violation unless a promise was kept.
func Unless(kept bool, format string, args ...any) error {
	if kept {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Ended is the violation of a rollout that did not end as it should.
func Ended(r wire.Rollout, want wire.State) error {
	return Unless(r.State == want, "it was %s", strings.TrimSuffix(string(r.State)+": "+r.Reason, ": "))
}
