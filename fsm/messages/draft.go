package messages

import (
	"errors"
	"sync"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

const (
	// draftBytes is about how much memory a draft holds before it is saved.
	draftBytes = 8 << 20
	// What an entry and a deleted key are taken to cost, besides their bytes.
	entryWeight, removalWeight = 1 << 10, 256
)

// draft is a write transaction that stays open from one log entry to the next.
// The log has made an outbox command durable already, so its proposer need not
// wait for this file too, and a record that is delivered soon never reaches it.
// After a crash the file is whole but behind, and raft applies the rest again.
type draft struct {
	mu sync.Mutex
	// tx and outbox are nil after a save and after a failure.
	tx     *bbolt.Tx
	outbox *outbox
	// seen outlives a save. It is nil after a failure, which leaves it half changed.
	seen *seenIDs
	// unsaved is what the file lacks, kept to rebuild the transaction after a failure.
	unsaved []*raft.Log
	weight  int
}

// inDraft runs work with the transaction open. The caller holds draft.mu.
func (m *Machine) inDraft(work func(*draft) error) error {
	d := &m.draft
	err := m.use(func(db *bbolt.DB) error {
		if err := d.open(db); err != nil {
			return err
		}
		return work(d)
	})
	if err != nil {
		d.rollBack()
	}
	return err
}

func (d *draft) open(db *bbolt.DB) (err error) {
	if d.tx != nil {
		return nil
	}
	if d.tx, err = db.Begin(true); err != nil {
		return err
	}
	if d.seen == nil {
		if d.seen, err = loadSeenIDs(d.tx); err != nil {
			return err
		}
	}
	d.outbox = openOutbox(d.tx, d.seen)
	if len(d.unsaved) == 0 {
		return nil
	}
	return apply(d.tx, d.outbox, d.unsaved, make([]any, len(d.unsaved)))
}

func (d *draft) rollBack() {
	if d.tx != nil {
		_ = d.tx.Rollback() // A failed commit has done so already.
	}
	d.tx, d.outbox, d.seen = nil, nil, nil
}

// discard also gives up the unsaved entries.
func (d *draft) discard() {
	d.rollBack()
	d.unsaved, d.weight = nil, 0
}

func (d *draft) save() error {
	if err := d.tx.Commit(); err != nil {
		return err
	}
	d.tx, d.outbox, d.seen.groups, d.unsaved, d.weight = nil, nil, nil, nil, 0
	return nil
}

// write applies entries, all or none. Any but an outbox command is saved at
// once, because the DLQ's readers see only the file.
func (m *Machine) write(entries []*raft.Log, results []any) error {
	m.draft.mu.Lock()
	defer m.draft.mu.Unlock()
	return m.inDraft(func(d *draft) error {
		if err := apply(d.tx, d.outbox, entries, results); err != nil {
			return err
		}
		box, weight, urgent := d.outbox, d.weight, false
		for _, entry := range entries {
			weight += len(entry.Data) + entryWeight
			urgent = urgent || !isOutboxCommand(entry.Data)
		}
		if !urgent && weight+box.removed*removalWeight < draftBytes {
			d.unsaved, d.weight = append(d.unsaved, entries...), weight
		} else if err := d.save(); err != nil {
			return err
		}
		m.board.post(box.changed, box.bytes)
		clear(box.changed)
		return nil
	})
}

// saveDraft brings the file up to date.
func (m *Machine) saveDraft() error {
	m.draft.mu.Lock()
	defer m.draft.mu.Unlock()
	if len(m.draft.unsaved) == 0 {
		return nil
	}
	return m.inDraft((*draft).save)
}

// closeDraft saves what it can; the log has the rest.
func (m *Machine) closeDraft() error {
	m.draft.mu.Lock()
	defer m.draft.mu.Unlock()
	var err error
	if len(m.draft.unsaved) > 0 {
		err = m.inDraft((*draft).save)
	}
	m.draft.discard()
	return errors.Join(err, m.use((*bbolt.DB).Close))
}

// viewDraft reads what has been applied, saved or not. The caller holds draft.mu.
func (m *Machine) viewDraft(read func(*bbolt.Tx) error) error {
	if len(m.draft.unsaved) == 0 {
		return m.view(read)
	}
	return m.inDraft(func(d *draft) error { return read(d.tx) })
}
