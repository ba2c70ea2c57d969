package replica

import (
	"errors"

	"github.com/hashicorp/raft"
)

// Raft keeps a follower's log when it installs a snapshot, even where the two
// disagree, as they do on a deposed leader. This file makes up for that.

// adoptSnapshot drops the entries up to the latest snapshot unless they lead to
// it. They may never have been committed, and as a leader this member would
// replicate them as if they had.
func (g *Group) adoptSnapshot() error {
	snapshot, err := g.stores.latestSnapshot()
	if err != nil || snapshot.Index == 0 {
		return err
	}
	logs := g.stores.logs
	var entry raft.Log
	switch err := logs.GetLog(snapshot.Index, &entry); {
	case err == nil && entry.Term == snapshot.Term:
		return nil
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return err
	}
	first, err := logs.FirstIndex()
	if err != nil || first == 0 || first > snapshot.Index {
		return err
	}
	return logs.DeleteRange(first, snapshot.Index)
}

// skipApplied cuts from an append what this member has applied, and waives raft's
// check of the entry before the rest: every later leader has the same. Raft would
// check against entries that are compacted or stale, refuse, and be sent the same
// snapshot for ever.
func (g *Group) skipApplied(request *raft.AppendEntriesRequest) {
	if applied := g.raft.AppliedIndex(); request.PrevLogEntry <= applied {
		request.Entries = request.Entries[min(applied-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
}
