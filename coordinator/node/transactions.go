package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

// previewName is what errors call a transaction's document.
const previewName = "preview"

// transactions implements api.Transactions. The log holds the merged document,
// so any member can take the next step.
type transactions struct{ admission admission }

func (t transactions) Open(ctx context.Context, actor string, ttl time.Duration) (wire.Transaction, error) {
	opened, err := t.admission.member.OpenTransaction(ctx, actor, ttl)
	if err != nil {
		return wire.Transaction{}, api.Refusal(err)
	}
	return t.describe(opened)
}

func (t transactions) Get(ctx context.Context, id string) (wire.Transaction, error) {
	found, err := t.admission.member.Transaction(ctx, id)
	if err != nil {
		return wire.Transaction{}, api.Refusal(err)
	}
	return t.describe(found)
}

func (t transactions) Discard(ctx context.Context, id string) error {
	return t.withLatest(ctx, id, func(txn fsm.Transaction) error {
		return t.admission.member.CloseTransaction(ctx, txn.Revision())
	})
}

func (t transactions) Patch(ctx context.Context, id string, text []byte) (patched wire.Transaction, err error) {
	err = t.withLatest(ctx, id, func(txn fsm.Transaction) (err error) {
		if txn.Document, err = t.merge(txn.Document, text); err != nil {
			return err
		}
		// Whether to replace is for the commit to say.
		trial, err := t.admission.review(ctx, api.Submission{Name: previewName, Document: txn.Document, IfVersion: txn.BaseVersion, DryRun: true})
		if err == nil {
			err = t.admission.member.PatchTransaction(ctx, txn.Revision(), txn.Document)
		}
		if err != nil {
			return err
		}
		txn.Patches++
		patched, err = t.describe(txn)
		patched.Changes, patched.Warnings = trial.posted.Changes, trial.posted.Warnings
		return err
	})
	return patched, err
}

// merge checks the result while it has no line numbers, which would be of a text that nobody has seen.
func (t transactions) merge(stored, text []byte) ([]byte, error) {
	catalog := t.admission.builder.catalog
	base, err := config.Parse(previewName, stored)
	if err != nil {
		return nil, err
	}
	patch, err := config.Parse("patch", text)
	if err != nil {
		return nil, refusePatch(wire.CodeMalformed, "invalid request body", err)
	}
	merged, err := base.Merge(catalog, patch)
	if err == nil {
		_, err = merged.Check(catalog)
	}
	switch problems, _ := errors.AsType[config.Problems](err); {
	case errors.Is(err, config.ErrOptionsLost):
		return nil, refusePatch(wire.CodeInvalid, config.ErrOptionsLost.Error(), err)
	case slices.ContainsFunc(problems, config.Problem.UnknownKey):
		return nil, refusePatch(wire.CodeMalformed, "invalid request body", err)
	case err != nil:
		return nil, invalid(err)
	}
	return merged.Bytes(), nil
}

func refusePatch(code wire.Code, message string, problems error) error {
	err := invalid(problems)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		refusal.Code, refusal.Message = code, message
	}
	return err
}

func (t transactions) Commit(ctx context.Context, id, actor string, replace bool) (started api.Committing, err error) {
	err = t.withLatest(ctx, id, func(txn fsm.Transaction) error {
		draft, err := t.admission.readPosted(api.Submission{Name: previewName, Document: txn.Document}, nil)
		if err != nil {
			return invalid(err)
		}
		timing := draft.best().Bridge.Cluster
		started.BaseVersion, started.Within = txn.BaseVersion, timing.StageTimeout+timing.ConfirmWindow
		if replace && timing.ConfirmWindow == 0 {
			started.Within += trialOfReplacement(timing)
		}
		started.Posted, err = t.admission.Submit(ctx, api.Submission{
			Name: previewName, Document: txn.Document, Actor: actor, IfVersion: txn.BaseVersion, Replace: replace, Closes: new(txn.Revision()),
		})
		if err != nil || started.Started() {
			return err
		}
		return t.admission.member.CloseTransaction(ctx, txn.Revision())
	})
	return started, err
}

// withLatest takes a step again whenever another caller's patch got in first.
func (t transactions) withLatest(ctx context.Context, id string, step func(fsm.Transaction) error) error {
	for {
		txn, err := t.admission.member.Transaction(ctx, id)
		if err == nil {
			err = step(txn)
		}
		if !errors.Is(err, coordinator.ErrTransactionPatched) {
			return api.Refusal(err)
		}
	}
}

func (t transactions) describe(txn fsm.Transaction) (wire.Transaction, error) {
	preview, err := t.admission.redact(previewName, txn.Document)
	return wire.Transaction{
		ID: txn.ID, CreatedAt: txn.CreatedAt, ExpiresAt: txn.ExpiresAt, BaseVersion: txn.BaseVersion, PatchCount: txn.Patches, Preview: preview,
	}, err
}
