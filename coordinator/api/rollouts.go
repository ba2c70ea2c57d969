package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// Rollouts is the part of a coordinator.Member that follows rollouts.
type Rollouts interface {
	Rollouts(ctx context.Context) []rollout.Rollout
	Rollout(ctx context.Context, generation uint64) (rollout.Rollout, error)
	AwaitOutcome(ctx context.Context, generation uint64) (rollout.Rollout, error)
	AwaitServing(ctx context.Context, generation uint64) []coordinator.Serving
	Revert(ctx context.Context, generation uint64, actor string) (rollout.Rollout, error)
	Status() coordinator.Status
}

func (a admin) rolloutEndpoints() []endpoint {
	return []endpoint{
		{method: "GET", path: "/rollouts", action: "rollout.list", handler: a.onceStarted(a.listRollouts), polled: true},
		{method: "GET", path: "/rollouts/{generation}", action: "rollout.read", handler: a.onceStarted(a.getRollout), polled: true, scope: ScopeRollout},
		{method: "GET", path: "/rollouts/{generation}/changes", action: "rollout.changes", handler: a.onceStarted(a.getChanges)},
		{method: "POST", path: "/rollouts/{generation}/revert", action: "rollout.revert", handler: a.onceStarted(a.revertRollout), bodiless: true},
	}
}

func (a admin) listRollouts(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, wire.Rollouts{Rollouts: convert(a.Rollouts.Rollouts(r.Context()), DescribeRollout)})
}

func (a admin) getRollout(w http.ResponseWriter, r *http.Request) {
	generation, ok := readGeneration(w, r)
	if !ok {
		return
	}
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0s"))
	if err != nil || wait < 0 || wait > maxWait {
		refuse(w, http.StatusBadRequest, "wait must be a duration such as 30s, up to %s", maxWait)
		return
	}
	found, err := a.Rollouts.Rollout(r.Context(), generation)
	described := DescribeRollout(found)
	if err == nil && wait > 0 {
		described, err = a.awaitServed(r.Context(), generation, wait)
	}
	if errors.Is(err, coordinator.ErrNotFound) && !a.Rollouts.Status().Quorum {
		err = coordinator.ErrNoQuorum // the others may know it
	}
	answer(w, http.StatusOK, described, Refusal(err))
}

// awaitServed waits for a rollout's outcome, and then for members to serve it.
func (a admin) awaitServed(ctx context.Context, generation uint64, wait time.Duration) (wire.Rollout, error) {
	outcomeCtx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	latest, err := a.Rollouts.AwaitOutcome(outcomeCtx, generation)
	described := DescribeRollout(latest)
	if !latest.Final() {
		if !a.Rollouts.Status().Quorum {
			// A member that is cut off would never hear the outcome.
			return described, coordinator.ErrNoQuorum
		}
		if outcomeCtx.Err() != nil {
			return described, nil
		}
		return described, err
	}
	servingCtx, cancel := context.WithTimeout(ctx, wire.ServeGrace)
	defer cancel()
	for _, member := range a.Rollouts.AwaitServing(servingCtx, generation) {
		if !member.Settled {
			reason := cmp.Or(member.Error, fmt.Sprintf("still on version %d", member.Version))
			described.Lagging = append(described.Lagging, wire.Wait{Member: member.Member, Reason: reason})
		}
	}
	return described, nil
}

func (a admin) getChanges(w http.ResponseWriter, r *http.Request) {
	if generation, ok := readGeneration(w, r); ok {
		changes, err := a.Configs.Changes(r.Context(), generation)
		answer(w, http.StatusOK, changes, err)
	}
}

func (a admin) revertRollout(w http.ResponseWriter, r *http.Request) {
	if generation, ok := readGeneration(w, r); ok {
		reverted, err := a.Rollouts.Revert(r.Context(), generation, actor(r))
		answer(w, http.StatusOK, DescribeRollout(reverted), Refusal(err))
	}
}

func readGeneration(w http.ResponseWriter, r *http.Request) (uint64, bool) {
	generation, err := strconv.ParseUint(r.PathValue("generation"), 10, 64)
	if err != nil {
		refuse(w, http.StatusBadRequest, "a rollout is named by its generation, a whole number")
	}
	return generation, err == nil
}

// refusals gives each error of a member its code, and the way out.
var refusals = []struct {
	cause error
	code  wire.Code
	fix   string
}{
	{coordinator.ErrBusy, wire.CodeBusy, "wait for its outcome, or revert it"},
	{coordinator.ErrStale, wire.CodeStale, "read the config again and repeat the change"},
	{coordinator.ErrFinal, wire.CodeFinal, "to undo a change, run 'cohort rollback', or post to /config/rollback"},
	{coordinator.ErrNotFound, wire.CodeNotFound, "'cohort history' and GET /rollouts list those that are kept"},
	{coordinator.ErrTransactionOpen, wire.CodeBusy, "commit it, delete it, or wait for it to expire"},
	{coordinator.ErrNoTransaction, wire.CodeNotFound, "open another"},
	{coordinator.ErrTooLarge, wire.CodeInvalid, "move certificates and other bulk into files"},
	{fsm.ErrRosterBusy, wire.CodeBusy, "'cohort member list' shows how far it is"},
	{fsm.ErrNotMember, wire.CodeNotFound, "'cohort member list' shows the ids"},
	{fsm.ErrAlreadyMember, wire.CodeRoster, "'cohort member list' shows the ids"},
	{fsm.ErrAddressTaken, wire.CodeRoster, "'cohort member list' shows the addresses"},
	{fsm.ErrRosterFull, wire.CodeRoster, "remove one first"},
	{fsm.ErrLastMember, wire.CodeRoster, "stop its process instead"},
	{coordinator.ErrWouldLoseQuorum, wire.CodeRoster, "nothing was changed"},
	{coordinator.ErrStandalone, wire.CodeRoster, "run 'cohort apply --replace' with deployment_mode: clustered, and restart it with COHORT_CLUSTER_SECRET"},
	{coordinator.ErrNoQuorum, wire.CodeNoQuorum, "a majority of the members must be running and able to reach each other"},
	{coordinator.ErrOutcomeUnknown, wire.CodeNoQuorum, "see GET /rollouts once there is a quorum"},
}

// Refusal turns an error of a coordinator.Member into a *wire.Error. It
// returns any other error, and nil, as they are.
func Refusal(err error) error {
	if _, done := errors.AsType[*wire.Error](err); done {
		return err
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal.cause) {
			return &wire.Error{Code: refusal.code, Message: fmt.Sprintf("%v: %s", err, refusal.fix), Cause: err}
		}
	}
	return err
}

// DescribeRollout returns a rollout as the API shows it.
func DescribeRollout(r rollout.Rollout) wire.Rollout {
	described := wire.Rollout{
		Generation:     r.Generation,
		ConfigVersion:  r.Generation,
		State:          wire.State(r.State),
		ConfirmPending: r.Trial(),
		Epoch:          list(r.Epoch()),
		Acked:          list(r.Acked()),
		Nacked:         list(r.Nacked()),
		Converged:      list(r.Converged()),
		Reason:         r.Reason,
		Unproven:       r.Unproven(),
		PostedBy:       r.Actor,
		ProposedAt:     r.ProposedAt,
		StagingAt:      r.StagingAt,
		CommittedAt:    r.CommittedAt,
		ResolvedAt:     r.ResolvedAt,
	}
	var silence string
	switch {
	case r.Collecting():
		described.Deadline, silence = r.ProposedAt.Add(r.StageTimeout), "has not built the config yet"
	case r.Trial():
		described.Deadline, silence = r.CommittedAt.Add(r.ConfirmWindow), "has not reported on the trial yet"
	}
	for _, member := range r.Waiting() {
		vote, _ := r.Vote(member)
		described.Waiting = append(described.Waiting, wire.Wait{Member: member, Reason: cmp.Or(vote.Reason, silence)})
	}
	return described
}
