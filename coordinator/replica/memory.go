package replica

import (
	"cmp"
	"io"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Memory is a simulated disk: open it again after Close to play a restart.
type Memory struct {
	logs      *memoryLog
	snapshots *memorySnapshots
}

// NewMemory returns an empty simulated disk.
func NewMemory() *Memory {
	return &Memory{&memoryLog{InmemStore: raft.NewInmemStore()}, &memorySnapshots{}}
}

// FailWrites makes entries and terms fail to be saved, until it is given nil.
func (m *Memory) FailWrites(err error) { m.logs.fault.Store(&err) }

func (m *Memory) open(hclog.Logger) (stores, error) {
	return stores{m.logs, m.logs, m.snapshots, func() error { return nil }}, nil
}

type memoryLog struct {
	*raft.InmemStore
	fault atomic.Pointer[error]
}

func (l *memoryLog) write(save func() error) error {
	if fault := l.fault.Load(); fault != nil && *fault != nil {
		return *fault
	}
	return save()
}

func (l *memoryLog) StoreLogs(entries []*raft.Log) error {
	return l.write(func() error { return l.InmemStore.StoreLogs(entries) })
}

func (l *memoryLog) SetUint64(key []byte, value uint64) error {
	return l.write(func() error { return l.InmemStore.SetUint64(key, value) })
}

// DeleteRange never starts at 0, as raft does on an empty log: the store's last
// index would wrap around.
func (l *memoryLog) DeleteRange(first, last uint64) error {
	return l.InmemStore.DeleteRange(max(first, 1), last)
}

// memorySnapshots publishes a snapshot only once it is complete, as a disk
// does. Raft's own in-memory store replaces the last one as soon as the next
// is begun, so a crash or a cut transfer would leave half a snapshot.
type memorySnapshots struct {
	latest atomic.Pointer[raft.InmemSnapshotStore]
}

func (m *memorySnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	next := raft.NewInmemSnapshotStore()
	sink, err := next.Create(version, index, term, members, membersIndex, transport)
	return memorySink{sink, func() { m.keepNewer(next) }}, err
}

// keepNewer goes by term and index, as the store on disk does.
func (m *memorySnapshots) keepNewer(next *raft.InmemSnapshotStore) {
	for {
		kept := m.latest.Load()
		if kept != nil {
			old, _ := kept.List()
			fresh, _ := next.List()
			if cmp.Or(cmp.Compare(fresh[0].Term, old[0].Term), cmp.Compare(fresh[0].Index, old[0].Index)) < 0 {
				return
			}
		}
		if m.latest.CompareAndSwap(kept, next) {
			return
		}
	}
}

func (m *memorySnapshots) List() ([]*raft.SnapshotMeta, error) {
	if latest := m.latest.Load(); latest != nil {
		return latest.List()
	}
	return nil, nil
}

func (m *memorySnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return m.latest.Load().Open(id)
}

type memorySink struct {
	raft.SnapshotSink
	publish func()
}

func (s memorySink) Close() error {
	s.publish()
	return nil
}
