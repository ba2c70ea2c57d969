// Package messages is the replicated state that holds messages: the
// dead-letter queue (DLQ) and the outbox. It lives in a bbolt file, not in the heap.
package messages

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

const (
	bucketMeta = "meta"
	keyVersion = "version"
	keyApplied = "applied"

	// mappedBytes is address space, not memory. bbolt can widen its map only
	// when no reader is open, so a snapshot would otherwise hold up writes.
	mappedBytes = min(16<<30, math.MaxInt/4)
	writeRetry  = 250 * time.Millisecond
)

// buckets is everything in the file, and so everything in a snapshot.
var buckets = []string{bucketMeta, bucketQueues, bucketRuns, bucketWriters, bucketSeen,
	bucketRecords, bucketMessages, bucketIDs, bucketIndex, bucketDeleted, bucketDeletes, bucketClaims}

// ErrStopped is the result of an entry that a stopping member left unapplied.
var ErrStopped = errors.New("the message store is stopping")

// Machine is the raft.FSM of the messages group. Its queries read the local
// copy, and may run beside Apply.
type Machine struct {
	path    string
	life    context.Context
	stop    context.CancelFunc
	applied atomic.Uint64
	// fault is why writes are stuck, and restoreFault why the last Restore failed.
	fault, restoreFault atomic.Pointer[error]
	retiring            sync.WaitGroup

	draft draft
	board board

	// mu guards the pointer, which Restore replaces.
	mu sync.RWMutex
	db *bbolt.DB
}

var _ raft.BatchingFSM = (*Machine)(nil)

// Open opens or creates the file.
func Open(path string) (*Machine, error) {
	db, applied, err := openFile(path)
	if err != nil {
		return nil, err
	}
	m := &Machine{path: path, db: db}
	m.life, m.stop = context.WithCancel(context.Background())
	m.applied.Store(applied)
	if err := errors.Join(os.RemoveAll(m.restorePath()), m.view(m.board.load)); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func openFile(path string) (db *bbolt.DB, applied uint64, err error) {
	err = boltfile.Guard(path, func(options *bbolt.Options) error {
		options.InitialMmapSize = mappedBytes
		if db, err = bbolt.Open(path, 0o600, options); err != nil {
			return err
		}
		db.AllocSize = 1 << 20
		var fresh bool
		err = db.View(func(tx *bbolt.Tx) error {
			first, _ := tx.Cursor().First()
			if fresh = first == nil; fresh {
				return nil
			}
			applied = metaNumber(tx, keyApplied)
			return checkVersion(metaNumber(tx, keyVersion))
		})
		if fresh {
			err = db.Update(format)
		}
		if err != nil {
			_ = db.Close()
		}
		return err
	})
	return db, applied, err
}

func format(tx *bbolt.Tx) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return errors.Join(setMetaNumber(tx, keyVersion, formatVersion), setMetaNumber(tx, keyApplied, 0),
		setMetaNumber(tx, keyOutboxBytes, 0), setMetaNumber(tx, keySeenSerial, 0))
}

func checkVersion(version uint64) error {
	if version != formatVersion {
		return fmt.Errorf("%w (format %d; this one reads %d)", boltfile.ErrNewer, version, formatVersion)
	}
	return nil
}

func metaNumber(tx *bbolt.Tx, key string) uint64 {
	return binary.BigEndian.Uint64(tx.Bucket([]byte(bucketMeta)).Get([]byte(key)))
}

func setMetaNumber(tx *bbolt.Tx, key string, n uint64) error {
	return tx.Bucket([]byte(bucketMeta)).Put([]byte(key), numberKey(n))
}

func (m *Machine) view(read func(*bbolt.Tx) error) error {
	return m.use(func(db *bbolt.DB) error { return db.View(read) })
}

func (m *Machine) use(work func(*bbolt.DB) error) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.guarded(func() error { return work(m.db) })
}

// guarded turns bbolt's panic at a damaged page into an error, so that routes
// that need no store keep running.
func (m *Machine) guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is %w (%v)", m.path, boltfile.ErrCorrupt, cause)
		}
	}()
	return work()
}

// AppliedIndex is the last log index that has been applied. After Open, the file reflects it.
func (m *Machine) AppliedIndex() uint64 { return m.applied.Load() }

// Health is nil unless the file cannot be written.
func (m *Machine) Health() error {
	for _, fault := range []*error{m.fault.Load(), m.restoreFault.Load()} {
		if fault != nil && *fault != nil {
			return fmt.Errorf("write the message store: %w", *fault)
		}
	}
	return nil
}

// Apply implements raft.FSM.
func (m *Machine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch applies entries in one transaction. Raft cannot be told that this
// failed, and going on would skip them; so it tries until it succeeds, or until
// Stop, after which the log holds them for the next start.
func (m *Machine) ApplyBatch(entries []*raft.Log) []any {
	results := make([]any, len(entries))
	last := entries[len(entries)-1].Index
	if last <= m.AppliedIndex() {
		return results
	}
	_, err := backoff.Retry(m.life, func() (struct{}, error) {
		if m.life.Err() != nil {
			return struct{}{}, ErrStopped
		}
		err := m.write(entries, results)
		m.fault.Store(&err)
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(writeRetry)), backoff.WithMaxElapsedTime(0))
	if err != nil {
		for i := range results {
			results[i] = ErrStopped
		}
		return results
	}
	m.applied.Store(last)
	return results
}

func apply(tx *bbolt.Tx, box *outbox, entries []*raft.Log, results []any) error {
	q, err := openDLQ(tx)
	if err != nil {
		return err
	}
	applied := metaNumber(tx, keyApplied)
	for i, entry := range entries {
		if entry.Index <= applied || entry.Type != raft.LogCommand {
			continue
		}
		run, err := prepare(entry, q, box)
		if errors.Is(err, errMalformed) { // Every member refuses it alike.
			results[i] = err
			continue
		}
		if err == nil {
			results[i], err = run()
		}
		if err != nil {
			return fmt.Errorf("log entry %d: %w", entry.Index, err)
		}
	}
	return errors.Join(q.saveCounters(), setMetaNumber(tx, keyApplied, entries[len(entries)-1].Index))
}

// prepare decodes an entry, and changes nothing until run is called.
func prepare(entry *raft.Log, q *dlq, box *outbox) (run func() ([]byte, error), err error) {
	if isOutboxCommand(entry.Data) {
		command, err := parseOutboxCommand(entry.Data)
		return func() ([]byte, error) { return box.execute(entry.Index, command) }, err
	}
	op, err := parseCommand(entry.Data)
	return func() ([]byte, error) { return op(q) }, err
}

// Stop ends all writing, and frees an Apply that is stuck on the disk. Call it
// before stopping raft, which waits for Apply.
func (m *Machine) Stop() { m.stop() }

// Close closes the file, once every snapshot has been released.
func (m *Machine) Close() error {
	m.Stop()
	m.retiring.Wait()
	return m.closeDraft()
}
