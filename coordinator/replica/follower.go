package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// progress is what the leader of one term has learnt about a follower.
type progress struct {
	term    uint64
	header  raft.RPCHeader
	contact time.Time
	// installing is when the follower last said that it was busy with a snapshot.
	installing time.Time
	// silent is whether the last heartbeat failed.
	silent bool
	// offered is true once the follower has been offered the lead.
	offered bool
	// matched is an index up to which the follower's log equals the leader's.
	matched, matchedTerm uint64
	commit               uint64
}

type follower struct {
	id         string
	log        *slog.Logger
	answered   signal
	announcing atomic.Bool

	mu       sync.Mutex
	progress progress
}

func (t *transport) follower(id string) *follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.followers[id] == nil {
		t.followers[id] = &follower{id: id, log: t.group.log}
	}
	return t.followers[id]
}

func (t *transport) progressOf(id string, term uint64) progress {
	if p := t.follower(id).current(); p.term == term {
		return p
	}
	return progress{}
}

func (f *follower) current() progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

func (f *follower) markOffered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress.offered = true
}

func (f *follower) record(request *raft.AppendEntriesRequest, reply appendReply, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &f.progress
	if request.Term < p.term || errors.Is(err, context.Canceled) {
		return
	} else if request.Term > p.term {
		*p = progress{term: request.Term, header: request.RPCHeader, silent: p.silent}
	}
	if silent := err != nil; isHeartbeat(request) && silent != p.silent {
		if p.silent = silent; silent {
			f.log.Warn("member is out of reach", "peer", f.id, "error", err)
		} else {
			f.log.Info("member is in reach again", "peer", f.id)
		}
	}
	if err != nil {
		return
	}
	p.contact, p.commit = time.Now(), reply.Commit
	if reply.Installing {
		p.installing = p.contact
	}
	f.answered.fire()
	index, term := request.PrevLogEntry, request.PrevLogTerm
	if n := len(request.Entries); n > 0 {
		index, term = request.Entries[n-1].Index, request.Entries[n-1].Term
	}
	if !reply.Response.Success {
		p.matched = 0
	} else if index > p.matched {
		p.matched, p.matchedTerm = index, term
	}
}

// announceCommit tells followers of a commit at once. Raft would tell them only
// with its next entry or idle tick, and a fast tick costs CPU all day.
func (t *transport) announceCommit() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.followers {
		t.announceTo(f)
	}
}

func (t *transport) announceTo(f *follower) {
	if t.announcement(f) == nil || !f.announcing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		var reply appendReply
		var err error
		request := t.announcement(f)
		if request != nil {
			err = send(t, callAppend, raft.ServerID(f.id), promptTimeout, request, &reply)
			f.record(request, reply, err)
		}
		f.announcing.Store(false)
		if err == nil { // Otherwise the next heartbeat's answer tries again.
			t.announceTo(f)
		}
	}()
}

// announcement is an empty append that raises the follower's commit index, or
// nil if it has nothing to learn. It covers only entries that the follower is
// known to share, and raft checks it on arrival like any other append.
func (t *transport) announcement(f *follower) *raft.AppendEntriesRequest {
	p := f.current()
	commit := min(t.group.raft.CommitIndex(), p.matched)
	if commit <= p.commit || p.silent || !t.group.leadsIn(p.term) {
		return nil
	}
	return &raft.AppendEntriesRequest{
		RPCHeader: p.header, Term: p.term,
		PrevLogEntry: p.matched, PrevLogTerm: p.matchedTerm, LeaderCommitIndex: commit,
	}
}
