package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const (
	defaultTransactionTTL = 5 * time.Minute
	maxTransactionTTL     = 30 * time.Minute
	// outcomeGrace allows for an election, and for the write that ends a rollout.
	outcomeGrace = 10 * time.Second
)

// Transactions builds a config out of patches. A refusal is a *wire.Error.
type Transactions interface {
	Open(ctx context.Context, actor string, ttl time.Duration) (wire.Transaction, error)
	Get(ctx context.Context, id string) (wire.Transaction, error)
	Patch(ctx context.Context, id string, patch []byte) (wire.Transaction, error)
	// Commit ends the transaction by starting its rollout, unless it changes nothing.
	Commit(ctx context.Context, id, actor string, replace bool) (Committing, error)
	Discard(ctx context.Context, id string) error
}

// Committing is a transaction that has been committed.
type Committing struct {
	wire.Posted
	BaseVersion uint64
	// Within is the longest that its rollout can take.
	Within time.Duration
}

func (a admin) transactionEndpoints() []endpoint {
	const all, one = "/config/transactions", "/config/transactions/{txnID}"
	return []endpoint{
		{method: "POST", path: all, action: "config.txn.create", handler: a.onceStarted(a.openTransaction)},
		{method: "GET", path: one, action: "config.txn.get", handler: a.onceStarted(a.getTransaction)},
		{method: "PATCH", path: one, action: "config.txn.patch", handler: a.onceStarted(a.patchTransaction)},
		{method: "POST", path: one + "/commit", action: "config.txn.commit", handler: a.onceStarted(a.commitTransaction), readsQuery: true, bodiless: true},
		{method: "DELETE", path: one, action: "config.txn.rollback", handler: a.onceStarted(a.discardTransaction), bodiless: true},
	}
}

func (a admin) openTransaction(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.OpenTransaction](w, r)
	if !ok {
		return
	}
	ttl, err := time.ParseDuration(cmp.Or(request.TTL, "0s"))
	if err != nil || ttl < 0 {
		refuse(w, http.StatusBadRequest, "ttl must be a duration such as 10m")
		return
	}
	opened, err := a.Transactions.Open(r.Context(), actor(r), min(cmp.Or(ttl, defaultTransactionTTL), maxTransactionTTL))
	opened.Config, opened.Preview = opened.Preview, nil
	auditOf(r).ResourceID = opened.ID
	answer(w, http.StatusCreated, opened, err)
}

func (a admin) getTransaction(w http.ResponseWriter, r *http.Request) {
	found, err := a.Transactions.Get(r.Context(), r.PathValue("txnID"))
	answer(w, http.StatusOK, found, err)
}

func (a admin) patchTransaction(w http.ResponseWriter, r *http.Request) {
	if patch, ok := readBody(w, r, maxBodyBytes, "send the change as several patches"); ok {
		patched, err := a.Transactions.Patch(r.Context(), r.PathValue("txnID"), patch)
		answer(w, http.StatusOK, patched, err)
	}
}

func (a admin) discardTransaction(w http.ResponseWriter, r *http.Request) {
	answer(w, http.StatusOK, wire.Done{Status: string(wire.CommitRolledBack)}, a.Transactions.Discard(r.Context(), r.PathValue("txnID")))
}

func (a admin) commitTransaction(w http.ResponseWriter, r *http.Request) {
	replaceText := "false"
	queryErr := readQuery(r, map[string]*string{"replace": &replaceText})
	replace, err := parseSwitch("replace", replaceText)
	if err = cmp.Or(queryErr, err); err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	started, err := a.Transactions.Commit(r.Context(), r.PathValue("txnID"), actor(r), replace)
	commit := wire.Commit{Status: wire.CommitSucceeded, Version: started.ConfigVersion, Warnings: started.Warnings}
	switch {
	case errors.Is(err, coordinator.ErrOutcomeUnknown):
		commit.Status, commit.Error = wire.CommitApplying, err.Error()
	case err != nil:
		answer(w, 0, nil, err)
		return
	case started.Started():
		// A confirm window may be longer than the server's own timeout.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(started.Within + outcomeGrace + time.Minute))
		commit = a.awaitCommit(r.Context(), started)
	}
	auditOf(r).Add(slog.Bool("replace", replace), slog.String("result", string(commit.Status)), slog.Uint64("generation", commit.Generation))
	switch commit.Status {
	case wire.CommitSucceeded:
		reply(w, http.StatusOK, commit)
	case wire.CommitRolledBack:
		reply(w, http.StatusInternalServerError, commit)
	case wire.CommitApplying:
		auditOf(r).Outcome = OutcomePending
		reply(w, http.StatusAccepted, commit)
	}
}

func (a admin) awaitCommit(ctx context.Context, started Committing) wire.Commit {
	commit := wire.Commit{Status: wire.CommitSucceeded, Version: started.ConfigVersion, Generation: started.Generation, Warnings: started.Warnings}
	outcome, _ := a.awaitServed(ctx, started.Generation, started.Within+outcomeGrace) // any failure leaves it not final
	switch {
	case !outcome.Final():
		commit.Status, commit.Error = wire.CommitApplying, "this member has not heard the outcome: see GET "+wire.RolloutPath(started.Generation)
	case !outcome.Succeeded():
		commit.Status, commit.Version = wire.CommitRolledBack, started.BaseVersion
		commit.Error = fmt.Sprintf("rollout %d %s: %s", started.Generation, outcome.State, outcome.Reason)
	}
	for _, lag := range outcome.Lagging {
		commit.Warnings = append(commit.Warnings, fmt.Sprintf("%s was not seen serving the outcome: %s", lag.Member, lag.Reason))
	}
	return commit
}
