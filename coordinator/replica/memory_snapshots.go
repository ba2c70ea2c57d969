package replica

import (
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// memorySnapshots publishes a snapshot only once it is complete, as a disk
// does. Raft's own in-memory store replaces the last one as soon as the next
// is begun, so a crash or a cut transfer would leave half a snapshot.
type memorySnapshots struct {
	latest atomic.Pointer[raft.InmemSnapshotStore]
}

func (m *memorySnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	next := raft.NewInmemSnapshotStore()
	sink, err := next.Create(version, index, term, members, membersIndex, transport)
	return memorySink{sink, func() { m.latest.Store(next) }}, err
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
