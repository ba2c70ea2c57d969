package messages

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

// A snapshot is the format version and then each bucket in turn: its keys and
// values, and an empty key. Unlike a copy of the file, it has no free pages.

// restoreStep is how many bytes a restore holds in memory before writing them.
const restoreStep = 2 << 20

type snapshot struct {
	machine *Machine
	tx      *bbolt.Tx
}

// Snapshot implements raft.FSM. It only saves the draft and opens a read transaction.
func (m *Machine) Snapshot() (raft.FSMSnapshot, error) {
	if m.life.Err() != nil { // Raft would take dropped entries for applied ones.
		return nil, ErrStopped
	}
	if err := m.saveDraft(); err != nil {
		return nil, err
	}
	s := snapshot{machine: m}
	err := m.use(func(db *bbolt.DB) (err error) {
		s.tx, err = db.Begin(false)
		return err
	})
	return s, err
}

func (s snapshot) Release() { _ = s.tx.Rollback() }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	w := bufio.NewWriterSize(sink, 256<<10)
	// The writer keeps its first error, and returns it from every later call.
	_ = w.WriteByte(formatVersion)
	write := func(field []byte) error {
		_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(field))))
		_, err := w.Write(field)
		return err
	}
	for _, name := range buckets {
		err := s.machine.guarded(func() error {
			return s.tx.Bucket([]byte(name)).ForEach(func(key, value []byte) error {
				return errors.Join(s.machine.life.Err(), write(key), write(value))
			})
		})
		if err = errors.Join(err, write(nil)); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (m *Machine) restorePath() string { return m.path + ".restore" }

// Restore implements raft.FSM. It builds a second file and swaps it in, so a
// failure or a crash leaves the old state whole.
func (m *Machine) Restore(content io.ReadCloser) (err error) {
	defer func() {
		_ = os.Remove(m.restorePath())
		m.restoreFault.Store(&err)
	}()
	db, _, err := openFile(m.restorePath())
	if err != nil {
		return err
	}
	var applied uint64
	if err = m.fill(db, bufio.NewReader(content)); err == nil {
		err = db.View(func(tx *bbolt.Tx) error {
			applied = metaNumber(tx, keyApplied)
			return nil
		})
	}
	if err == nil {
		err = os.Rename(m.restorePath(), m.path)
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	m.draft.mu.Lock()
	m.draft.discard()
	m.mu.Lock()
	old := m.db
	m.db = db
	m.mu.Unlock()
	loadErr := m.view(m.board.load)
	m.draft.mu.Unlock()
	m.applied.Store(applied)
	m.retiring.Go(func() { _ = old.Close() }) // Waits for a snapshot of the old state.

	dir, err := os.Open(filepath.Dir(m.path))
	if err != nil {
		return err
	}
	return errors.Join(loadErr, dir.Sync(), dir.Close())
}

func (m *Machine) fill(db *bbolt.DB, r *bufio.Reader) error {
	version, err := binary.ReadUvarint(r)
	if err == nil {
		err = checkVersion(version)
	}
	db.NoSync = true // Nothing counts on this file before the one sync below.
	for _, name := range buckets {
		for done := false; !done && err == nil; {
			err = errors.Join(m.life.Err(), db.Update(func(tx *bbolt.Tx) (err error) {
				done, err = fillStep(tx.Bucket([]byte(name)), r)
				return err
			}))
		}
	}
	if err != nil {
		return fmt.Errorf("restore the message store: %w", err)
	}
	db.NoSync = false
	return db.Sync()
}

func fillStep(bucket *bbolt.Bucket, r *bufio.Reader) (done bool, err error) {
	const perKey = 128 // What bbolt holds for a key besides its bytes.
	bucket.FillPercent = 0.9
	for size := 0; size < restoreStep; {
		key, err := readField(r)
		if err != nil || len(key) == 0 {
			return true, err
		}
		value, err := readField(r)
		if err == nil {
			err = bucket.Put(key, value)
		}
		if err != nil {
			return true, err
		}
		size += len(key) + len(value) + perKey
	}
	return false, nil
}

func readField(r *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	if size > MaxMessageBytes {
		return nil, errMalformed
	}
	field := make([]byte, size)
	_, err = io.ReadFull(r, field)
	return field, err
}
