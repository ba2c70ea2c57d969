package replica

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/raft"
)

// Export writes the state, with everything that was committed before the call,
// as a stream for Import. It needs a quorum, and touches neither log nor disk.
func (g *Group) Export(ctx context.Context, to io.Writer) error {
	if err := g.CatchUp(ctx); err != nil {
		return err
	}
	snapshot, err := g.machine.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Release()
	return snapshot.Persist(streamSink{to})
}

type streamSink struct{ io.Writer }

func (streamSink) ID() string    { return "export" }
func (streamSink) Close() error  { return nil }
func (streamSink) Cancel() error { return nil }

// Offline is the storage of a replica that is not running.
type Offline struct {
	Storage Storage
	// Member is the id that Import and Recover make the only voter.
	Member string
}

// Position is where a log ends. Of two, the one with the higher term, and then
// the higher index, holds whatever the other has committed.
type Position struct{ Term, Index uint64 }

func (o Offline) with(work func(stores) error) error {
	s, err := o.Storage.open(newRaftLog(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	return errors.Join(work(s), s.close())
}

func (o Offline) alone() (raft.Configuration, raft.Transport) {
	address, transport := raft.NewInmemTransport(raft.ServerAddress(o.Member))
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(o.Member), Address: address}}}, transport
}

// Position is zero for storage that holds nothing.
func (o Offline) Position() (end Position, err error) {
	err = o.with(func(s stores) (err error) {
		end, err = s.position()
		return err
	})
	return end, err
}

func (s stores) position() (Position, error) {
	snapshot, err := s.latestSnapshot()
	if err != nil {
		return Position{}, err
	}
	last, err := s.logs.LastIndex()
	if err != nil || last <= snapshot.Index {
		return Position{snapshot.Term, snapshot.Index}, err
	}
	var entry raft.Log
	err = s.logs.GetLog(last, &entry)
	return Position{entry.Term, entry.Index}, err
}

// Import fills empty storage with what Export wrote. Call Recover next.
func (o Offline) Import(from io.Reader) error {
	content := bufio.NewReader(from)
	// The log goes on from the same index, which a Durable FSM remembers.
	header, err := content.Peek(8)
	if err != nil {
		return fmt.Errorf("read the snapshot's header: %w", err)
	}
	index := binary.BigEndian.Uint64(header)
	return o.with(func(s stores) error {
		voters, transport := o.alone()
		sink, err := s.snapshots.Create(raft.SnapshotVersionMax, index, 1, voters, 1, transport)
		if err != nil {
			return err
		}
		if _, err := io.Copy(sink, content); err != nil {
			return errors.Join(err, sink.Cancel())
		}
		return sink.Close()
	})
}

// Recover makes the member the only voter, and takes every entry of its log for
// committed. It leaves the result in fsm. Amend, unless nil, may change fsm once
// it has all entries; if it fails, the log stays as it was.
func (o Offline) Recover(fsm raft.FSM, amend func() error) error {
	return o.with(func(s stores) error {
		end, err := s.position()
		if err != nil {
			return err
		}
		r := &recovery{machine: &machine{fsm: fsm, committed: func([]*raft.Log) {}}, end: end.Index, amend: amend}
		config := raft.DefaultConfig()
		config.LocalID, config.LogOutput = raft.ServerID(o.Member), io.Discard
		voters, transport := o.alone()
		err = raft.RecoverCluster(config, r, s.logs, s.stable, s.snapshots, transport, voters)
		if r.snapshot != nil {
			r.snapshot.Release()
		}
		return errors.Join(r.restoreErr, err)
	})
}

// recovery makes up for what raft.RecoverCluster leaves out: it keeps the cause
// of a failed restore, and the snapshot that raft never releases.
type recovery struct {
	*machine
	end        uint64
	amend      func() error
	restoreErr error
	snapshot   raft.FSMSnapshot
}

func (r *recovery) Restore(content io.ReadCloser) error {
	r.restoreErr = r.machine.Restore(content)
	return r.restoreErr
}

func (r *recovery) Snapshot() (_ raft.FSMSnapshot, err error) {
	if r.amend != nil {
		if err := r.amend(); err != nil {
			return nil, err
		}
	}
	r.advance(r.end) // The last entries may be ones that the FSM never sees.
	r.snapshot, err = r.machine.Snapshot()
	return r.snapshot, err
}
