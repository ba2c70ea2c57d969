package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
)

// The ways in which the cohort refuses a step of a transaction.
const (
	ErrTransactionOpen    = fsm.ErrTransactionOpen
	ErrNoTransaction      = fsm.ErrNoTransaction
	ErrTransactionPatched = fsm.ErrTransactionPatched
)

// OpenTransaction starts a transaction from the confirmed config.
func (m *Member) OpenTransaction(ctx context.Context, actor string, ttl time.Duration) (fsm.Transaction, error) {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	now := time.Now().UTC()
	opened := fsm.Transaction{ID: hex.EncodeToString(id[:]), Actor: actor, CreatedAt: now, ExpiresAt: now.Add(ttl)}
	err := m.changeTransaction(ctx, fsm.TransactionChange{Open: &opened}, nil)
	if errors.Is(err, ErrTransactionOpen) {
		if other := m.fresh(ctx).Transaction; other.ID != "" {
			err = fmt.Errorf("%w (%s, by %s, until %s)", err, other.ID, other.Actor, other.ExpiresAt.Format(time.RFC3339))
		}
	}
	if err != nil {
		return fsm.Transaction{}, err
	}
	return m.Transaction(ctx, opened.ID)
}

// Transaction returns the open transaction, if it has this id and has not
// expired by this member's clock. It needs a quorum.
func (m *Member) Transaction(ctx context.Context, id string) (fsm.Transaction, error) {
	if err := m.group.CatchUp(ctx); err != nil {
		return fsm.Transaction{}, err
	}
	if t := m.state.View().Transaction; t.ID == id && time.Now().Before(t.ExpiresAt) {
		return t, nil
	}
	return fsm.Transaction{}, ErrNoTransaction
}

// PatchTransaction makes document the revision that follows the given one.
func (m *Member) PatchTransaction(ctx context.Context, follows fsm.Revision, document []byte) error {
	return m.changeTransaction(ctx, fsm.TransactionChange{Patch: &follows}, document)
}

// CloseTransaction discards a transaction. To commit one, see Proposal.Closes.
func (m *Member) CloseTransaction(ctx context.Context, revision fsm.Revision) error {
	return m.changeTransaction(ctx, fsm.TransactionChange{Close: &revision}, nil)
}

func (m *Member) changeTransaction(ctx context.Context, change fsm.TransactionChange, document []byte) error {
	_, err := m.request(ctx, fsm.Command{Transaction: &change, Document: document})
	return err
}
