package messages

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"go.etcd.io/bbolt"
)

// board shows where the queues stand. It has a lock of its own, so that nobody
// waits for the disk to look at it.
type board struct {
	mu     sync.Mutex
	queues map[string]Queue
	bytes  uint64
	// waiting has a channel for each queue with a reader, closed when it changes.
	waiting map[string]chan struct{}
}

func (b *board) post(changed map[string]Queue, bytes uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.Copy(b.queues, changed)
	b.bytes = bytes
	for name := range changed {
		if readers := b.waiting[name]; readers != nil {
			close(readers)
			delete(b.waiting, name)
		}
	}
}

// load shows a file's queues in place of any others.
func (b *board) load(tx *bbolt.Tx) error {
	queues := map[string]Queue{}
	err := tx.Bucket([]byte(bucketQueues)).ForEach(func(_, value []byte) error {
		q, err := decodeQueue(value)
		queues[q.Name] = q
		return err
	})
	if err != nil {
		return err
	}
	bytes := metaNumber(tx, keyOutboxBytes)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, readers := range b.waiting {
		close(readers)
	}
	b.queues, b.bytes, b.waiting = queues, bytes, map[string]chan struct{}{}
	return nil
}

// next gives the number that precedes the queue's first record above after. If
// there is no such record, it gives a channel to wait on.
func (b *board) next(queue string, after uint64) (from uint64, empty <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queues[queue]
	if from = max(after, q.Completed); from < q.Last {
		return from, nil
	}
	if b.waiting[queue] == nil {
		b.waiting[queue] = make(chan struct{})
	}
	return 0, b.waiting[queue]
}

// Backlogs lists the queues that hold records, by name.
func (m *Machine) Backlogs() []Queue {
	m.board.mu.Lock()
	defer m.board.mu.Unlock()
	var backlogs []Queue
	for _, q := range m.board.queues {
		if q.Depth() > 0 {
			backlogs = append(backlogs, q)
		}
	}
	slices.SortFunc(backlogs, func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) })
	return backlogs
}

// Room counts the first records that the limits would let into a queue.
func (m *Machine) Room(queue string, limits Limits, records []Record) int {
	m.board.mu.Lock()
	depth, bytes := m.board.queues[queue].Depth(), m.board.bytes
	m.board.mu.Unlock()
	for i, r := range records {
		if !limits.admits(depth+uint64(i), bytes, len(r.Data)) {
			return i
		}
		bytes += uint64(len(r.Data))
	}
	return len(records)
}

// Read waits for records numbered above after, and returns a copy of at least
// one, and otherwise of at most maxRecords and maxBytes.
func (m *Machine) Read(ctx context.Context, queue string, after uint64, maxRecords, maxBytes int) ([]StoredRecord, error) {
	for {
		records, empty, err := m.readNow(queue, after, maxRecords, maxBytes)
		if empty == nil {
			return records, err
		}
		select {
		case <-empty:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-m.life.Done():
			return nil, ErrStopped
		}
	}
}

func (m *Machine) readNow(queue string, after uint64, maxRecords, maxBytes int) (records []StoredRecord, empty <-chan struct{}, err error) {
	m.draft.mu.Lock() // Keeps the board and the records in step.
	defer m.draft.mu.Unlock()
	if after, empty = m.board.next(queue, after); empty != nil {
		return nil, empty, nil
	}
	err = m.viewDraft(func(tx *bbolt.Tx) error {
		var size int
		for r := range recordsAfter(tx.Bucket([]byte(bucketRuns)), queue, after) {
			full := len(records) > 0 && (len(records) >= maxRecords || size+len(r.Data) > maxBytes)
			if full || r.Number != after+uint64(len(records))+1 {
				break
			}
			records, size = append(records, r.StoredRecord), size+len(r.Data)
		}
		if len(records) == 0 {
			return damaged(errMalformed)
		}
		own := make([]byte, 0, size)
		for i, r := range records {
			own = append(own, r.Data...)
			records[i].Data = slices.Clip(own[len(own)-len(r.Data):])
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return records, nil, nil
}
