package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

var errStalled = errors.New("the member is waiting for its disk")

// disk watches raft's writes, to report a failing disk and to survive it.
type disk struct {
	raft.LogStore
	raft.StableStore
	life  context.Context
	fault atomic.Pointer[error]
	// stalled counts the terms, votes and entries that raft takes as saved but are not.
	// While there are any, the member must not speak or append.
	stalled atomic.Int32
	// cutFrom is where the last deletion began, until the next append.
	cutFrom atomic.Uint64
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
	save := func() error { return d.LogStore.StoreLogs(entries) }
	// Raft still counts the entries that it has just cut off to make way for these. If
	// this write failed, it would refuse every later append for want of them.
	replacing := d.cutFrom.Swap(0) == entries[0].Index
	// A leader takes up a change of voters even if it failed to write it, and would act on
	// voters that a restart forgets.
	if replacing || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration }) {
		return d.insist(save)
	}
	return d.note(save())
}

func (d *disk) DeleteRange(first, last uint64) error {
	if end, err := d.LastIndex(); err != nil || last >= end {
		d.cutFrom.Store(first)
	}
	return d.LogStore.DeleteRange(first, last)
}

// SetUint64 waits for the disk, because raft panics if it cannot save a term.
func (d *disk) SetUint64(key []byte, value uint64) error {
	// Raft saves at every start the term that it has just read.
	if saved, err := d.GetUint64(key); err == nil && saved == value || err != nil && value == 0 {
		return nil
	}
	_ = d.insist(func() error { return d.StableStore.SetUint64(key, value) })
	return nil
}

// insist repeats a write until it works. When the group closes first, the member
// stays stalled to its end.
func (d *disk) insist(save func() error) error {
	if d.note(save()) == nil {
		return nil
	}
	d.stalled.Add(1)
	for pause(d.life, electionTimeout, nil) {
		if d.note(save()) == nil {
			d.stalled.Add(-1)
			return nil
		}
	}
	return errStalled
}
