package fsm

import (
	"time"

	"github.com/cohort-bridge/cohort/rollout"
)

// Refusals of changes to a transaction.
const (
	ErrTransactionOpen    rollout.Refusal = "another config transaction is open"
	ErrNoTransaction      rollout.Refusal = "transaction not found or expired"
	ErrTransactionPatched rollout.Refusal = "the transaction was patched meanwhile"
)

// Transaction is a config that is being put together. A cohort has one at most.
type Transaction struct {
	ID        string    `json:"id"`
	Actor     string    `json:"actor"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// BaseVersion was the confirmed version when the transaction opened.
	BaseVersion uint64 `json:"base_version"`
	Patches     int    `json:"patches"`
	Document    []byte `json:"document"`
}

// Revision names a transaction as it stood after some number of patches.
type Revision struct {
	ID      string `json:"id"`
	Patches int    `json:"patches"`
}

// Revision returns the transaction's current one.
func (t Transaction) Revision() Revision { return Revision{t.ID, t.Patches} }

// TransactionChange is one step of a transaction. Exactly one field is set.
type TransactionChange struct {
	// Open starts from the confirmed config, which gives it BaseVersion and Document.
	Open *Transaction `json:"open,omitempty"`
	// Patch makes the command's document the next revision.
	Patch *Revision `json:"patch,omitempty"`
	// Close ends a revision. With a Rollout in the same command, both happen or neither.
	Close *Revision `json:"close,omitempty"`
}

func (v *View) changeTransaction(c TransactionChange, document []byte) error {
	switch {
	case !v.Formed():
		return ErrNotFormed
	case c.Open != nil:
		return v.openTransaction(*c.Open)
	case c.Patch != nil:
		if err := v.checkRevision(*c.Patch); err != nil {
			return err
		}
		v.Transaction.Patches++
		v.Transaction.Document = document
	case c.Close != nil:
		if err := v.checkRevision(*c.Close); err != nil {
			return err
		}
		v.Transaction = Transaction{}
	default:
		return rollout.ErrMalformed
	}
	return nil
}

// openTransaction displaces one that has expired, or is stale and so could never commit.
func (v *View) openTransaction(t Transaction) error {
	base := v.Confirmed()
	if v.Transaction.BaseVersion == base.Version && t.CreatedAt.Before(v.Transaction.ExpiresAt) {
		return ErrTransactionOpen
	}
	t.BaseVersion, t.Document = base.Version, base.Document
	v.Transaction = t
	return nil
}

func (v *View) checkRevision(r Revision) error {
	switch {
	case r.ID != v.Transaction.ID:
		return ErrNoTransaction
	case r.Patches != v.Transaction.Patches:
		return ErrTransactionPatched
	}
	return nil
}
