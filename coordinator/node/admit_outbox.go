package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// classBacklog is the class of a change that takes a queue with messages away.
const classBacklog = "outbox_backlog"

// guardBacklogs objects to a change that leaves stored messages without their route and binding.
func (a admission) guardBacklogs(ctx context.Context, r *review, replace bool) error {
	// Any other change is judged without the store, so that its traffic delays no rollout.
	kept, removes := a.keptQueues(r.before, r.after)
	if !removes {
		return nil
	}
	backlogs, err := a.outbox.Backlogs(ctx)
	if err != nil && !replace {
		return &wire.Error{Code: wire.CodeNoQuorum, Message: fmt.Sprintf("the change removes an outbox queue, whose backlog cannot be read: %v", err)}
	}
	var orphans []string
	for _, q := range backlogs {
		if !slices.Contains(kept, q.Name) {
			orphans = append(orphans, fmt.Sprintf("%q (%d messages, %d bytes)", q.Name, q.Depth(), q.Bytes))
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	if more := len(orphans) - maxChangesShown; more > 0 {
		orphans = append(orphans[:maxChangesShown], fmt.Sprintf("and %d more", more))
	}
	list := strings.Join(orphans, ", ")
	if replace {
		r.posted.Warnings = append(r.posted.Warnings, "what is not delivered from the outbox of "+list+" moves to the DLQ")
	}
	r.objections = append(r.objections, &wire.Error{
		Code: wire.CodeReplacementRequired, Replacements: []wire.Replacement{{Class: classBacklog, Path: "routes"}},
		Message: "the change would orphan the outbox backlog of " + list +
			": keep that route and binding and wait until it has drained, or ask for replace to move what is left to the DLQ",
	})
	return nil
}

// keptQueues gives the queues of the new config, and whether the old may have others.
func (a admission) keptQueues(before, after reading) (kept []string, removes bool) {
	if !slices.ContainsFunc(before.best().Routes, func(r config.Route) bool { return r.DeliveryMode == config.SharedOutbox }) {
		return nil, false
	}
	next, err := a.builder.stage(after.document)
	if err != nil {
		return nil, false // This member will refuse to stage it, which aborts the rollout.
	}
	kept = next.Queues()
	running, err := a.builder.stage(before.document)
	return kept, err != nil || slices.ContainsFunc(running.Queues(), func(name string) bool { return !slices.Contains(kept, name) })
}
