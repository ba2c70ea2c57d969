package node

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/rollout"
)

// lastSettled is the last rollout known to have ended, which a member that has just booted need not audit.
func lastSettled(status coordinator.Status) uint64 {
	latest := status.Rollout.Generation
	if latest > 0 && !status.Rollout.Final() {
		latest--
	}
	return max(latest, status.ConfirmedVersion)
}

// auditOutcome records how a rollout ended, under the name of whoever posted it.
// Every member does, so the record outlives the one that took the post.
func (n *Node) auditOutcome(ctx context.Context, r rollout.Rollout) {
	event := api.AuditEvent{
		Action: "rollout." + string(r.State), Actor: r.Actor, ResourceID: strconv.FormatUint(r.Generation, 10), Outcome: api.OutcomeSuccess,
	}
	if !r.Succeeded() {
		event.Outcome = api.OutcomeFailure
		event.Add(slog.String("cause", string(r.Cause)), slog.String("reason", r.Reason))
	}
	event.Write(ctx, n.log)
}
