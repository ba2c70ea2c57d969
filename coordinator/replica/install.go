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
	g.base.Store(&snapshot)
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

// vouchForPrevious waives raft's check of the previous entry for an append that
// takes up where the snapshot ends. If stale entries reach that far, raft checks
// against them, refuses, and is sent the same snapshot for ever.
func (g *Group) vouchForPrevious(request *raft.AppendEntriesRequest) {
	if base := g.base.Load(); base != nil && request.PrevLogEntry == base.Index && request.PrevLogTerm == base.Term {
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
}
