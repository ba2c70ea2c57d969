package replica

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

var errStalled = errors.New("the member cannot save its term")

// disk watches raft's writes, to report a failing disk and to survive it.
type disk struct {
	raft.LogStore
	raft.StableStore
	life  context.Context
	fault atomic.Pointer[error]
	// stalled counts the terms and votes that raft has set but are not saved.
	// While there are any, the member must not speak or append.
	stalled atomic.Int32
}

// Health is nil unless the last write to the log failed.
func (g *Group) Health() error {
	if fault := g.disk.fault.Load(); fault != nil && *fault != nil {
		return fmt.Errorf("write the replicated log: %w", *fault)
	}
	return nil
}

func (d *disk) note(err error) error {
	d.fault.Store(&err)
	return err
}

func (d *disk) StoreLogs(entries []*raft.Log) error {
	if d.stalled.Load() > 0 {
		return errStalled
	}
	return d.note(d.LogStore.StoreLogs(entries))
}

// SetUint64 waits for the disk, because raft panics if it cannot save a term.
// When the group closes first, the member stays stalled to its end.
func (d *disk) SetUint64(key []byte, value uint64) error {
	// Raft saves at every start the term that it has just read.
	if saved, err := d.GetUint64(key); err == nil && saved == value || err != nil && value == 0 {
		return nil
	}
	if d.note(d.StableStore.SetUint64(key, value)) == nil {
		return nil
	}
	d.stalled.Add(1)
	for pause(d.life, electionTimeout, nil) {
		if d.note(d.StableStore.SetUint64(key, value)) == nil {
			d.stalled.Add(-1)
			break
		}
	}
	return nil
}
