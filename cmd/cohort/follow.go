package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// followPost narrates the rollout that a post started, and fails unless it succeeds.
func followPost(cmd *cobra.Command, admin *client.Admin, posted wire.Posted) error {
	out := narration(cmd)
	var err error
	if posted.Started() {
		err = narrate(cmd, admin, &posted.Rollout)
	} else {
		out.line(uncoloured, "unchanged: version %d already says the same", posted.ConfigVersion)
	}
	if wantsJSON(cmd) {
		err = errors.Join(err, printJSON(plainText{cmd.OutOrStdout()}, posted))
	}
	return err
}

// narrate keeps r at the last that it heard.
func narrate(cmd *cobra.Command, admin *client.Admin, r *wire.Rollout) error {
	out := narration(cmd)
	story := narrator{out: out, start: time.Now()}
	out.line(uncoloured, "rollout %d started on %s", r.Generation, oneLine(strings.Join(r.Epoch, ", ")))
	_, err := admin.Follow(cmd.Context(), r.Generation, func(latest wire.Rollout) {
		*r = latest
		story.tell(latest)
	})
	if err != nil {
		return fmt.Errorf("%w\nThe rollout carries on without this command: see 'cohort status'", err)
	}
	warnOfLag(out, *r)
	if !r.Succeeded() {
		return fmt.Errorf("rollout %d %s: %s", r.Generation, r.State, oneLine(r.Reason))
	}
	printEach(out, "notice: no message has yet proven route ", r.Unproven)
	out.line(green, "%s: version %d is serving", r.State, r.ConfigVersion)
	return nil
}

func warnOfLag(out plainText, r wire.Rollout) {
	for _, lag := range r.Lagging {
		out.line(yellow, "warning: %s was not seen serving the outcome: %s", oneLine(lag.Member), oneLine(lag.Reason))
	}
}

// narrator prints each step of a rollout, and each new reason to wait, once.
type narrator struct {
	out   plainText
	start time.Time
	told  map[string]bool
}

func (n *narrator) tell(r wire.Rollout) {
	lines := append([]string{describeStep(r)}, describeWaits(r)...)
	current := map[string]bool{}
	for _, line := range lines {
		if !n.told[line] {
			fmt.Fprintf(n.out, "%6.1fs  %s\n", time.Since(n.start).Seconds(), line)
		}
		current[line] = true
	}
	n.told = current
}

func describeStep(r wire.Rollout) string {
	if r.ConfirmPending {
		return fmt.Sprintf("on trial: reverts unless every member converges within %s", r.Deadline.Sub(r.CommittedAt).Round(time.Millisecond))
	}
	return string(r.State)
}

func describeWaits(r wire.Rollout) []string {
	var lines []string
	for _, wait := range r.Waiting {
		lines = append(lines, "  waiting for "+oneLine(wait.Member+": "+wait.Reason))
	}
	return lines
}

func colourOf(r wire.Rollout) colour {
	return choose(r.Succeeded(), uncoloured, choose(r.Final(), red, yellow))
}
