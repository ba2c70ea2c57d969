package replica

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// Durable is an FSM that keeps its state on disk. It must itself skip the
// entries that it has already applied, and is spared the restore at start.
type Durable interface {
	raft.FSM
	// AppliedIndex is the last log index that the stored state reflects.
	AppliedIndex() uint64
}

// A command's seal is its checksum and the only term in which it may take
// effect, or 0 for any.
const sealBytes = 4 + 8

func seal(command []byte, term uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(command)), term)
}

func intact(entry *raft.Log) bool {
	return len(entry.Extensions) == sealBytes && binary.BigEndian.Uint32(entry.Extensions) == crc32.ChecksumIEEE(entry.Data)
}

// missedItsTerm is true of a command whose proposer lost and regained the lead
// between checking its term and appending.
func missedItsTerm(entry *raft.Log) bool {
	if len(entry.Extensions) != sealBytes {
		return false
	}
	term := binary.BigEndian.Uint64(entry.Extensions[4:])
	return term != 0 && term != entry.Term
}

// machine stands between raft and the FSM. It tracks what has really been
// applied, where raft only knows what has been queued.
type machine struct {
	fsm raft.FSM
	// committed is called with entries that are about to be applied.
	committed func([]*raft.Log)
	// restored, if set, is called after each Restore.
	restored func()
	applied  atomic.Uint64
	advanced signal
	// mu lets Export take a snapshot from outside raft's FSM goroutine.
	mu sync.Mutex
}

func (m *machine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

func (m *machine) ApplyBatch(entries []*raft.Log) []any {
	m.committed(entries)
	m.mu.Lock()
	defer m.mu.Unlock()
	results := make([]any, len(entries))
	var batch []*raft.Log
	var positions []int
	batcher, batching := m.fsm.(raft.BatchingFSM)
	for i, entry := range entries {
		switch {
		case missedItsTerm(entry):
			results[i] = ErrNotLeader
		case batching:
			batch, positions = append(batch, entry), append(positions, i)
		case entry.Type == raft.LogCommand:
			results[i] = m.fsm.Apply(entry)
		}
	}
	if len(batch) > 0 {
		for i, result := range batcher.ApplyBatch(batch) {
			results[positions[i]] = result
		}
	}
	m.advance(entries[len(entries)-1].Index)
	return results
}

func (m *machine) advance(index uint64) {
	m.applied.Store(index)
	m.advanced.fire()
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot, err := m.fsm.Snapshot()
	if err != nil {
		return nil, err
	}
	return indexedSnapshot{snapshot, m.applied.Load()}, nil
}

func (m *machine) Restore(snapshot io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var index uint64
	if err := binary.Read(snapshot, binary.BigEndian, &index); err != nil {
		return fmt.Errorf("read the snapshot's header: %w", err)
	}
	if err := m.fsm.Restore(snapshot); err != nil {
		return err
	}
	if m.restored != nil {
		m.restored()
	}
	m.advance(index)
	return nil
}

// indexedSnapshot starts with its index, which raft does not give to Restore.
type indexedSnapshot struct {
	raft.FSMSnapshot
	index uint64
}

func (s indexedSnapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, s.index); err != nil {
		return err
	}
	return s.FSMSnapshot.Persist(sink)
}
