package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
)

// CatchUp returns once the local FSM has applied everything that was committed
// before the call. It writes nothing. Without a leader it gives ErrNoQuorum.
func (g *Group) CatchUp(ctx context.Context) error {
	index, err := AskLeader(ctx, g, g.endpoint, callReadIndex, struct{}{})
	if errors.Is(err, ErrOutcomeUnknown) { // A read has no outcome to doubt.
		return ErrNoQuorum
	} else if err != nil {
		return err
	}
	return g.WaitApplied(ctx, index)
}

// WaitApplied returns once the local FSM has applied an index that Propose gave.
func (g *Group) WaitApplied(ctx context.Context, index uint64) error {
	ctx, cancel := g.bound(ctx)
	defer cancel()
	for advanced := g.machine.advanced.wait(); g.AppliedIndex() < index; advanced = g.machine.advanced.wait() {
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("this member is behind the others, at log index %d of %d: %w", g.AppliedIndex(), index, ctx.Err())
		}
	}
	return nil
}

// VerifyLeader returns nil only if this member still led at some moment after
// the call began, and ErrNotLeader otherwise. It writes nothing.
func (g *Group) VerifyLeader(ctx context.Context) error {
	return g.verify(ctx, g.Term(), g.Members())
}

// verify asks the voters afresh. Raft's VerifyLeader also counts replies to
// requests sent earlier, which a leader that was frozen finds waiting.
func (g *Group) verify(ctx context.Context, term uint64, voters []string) error {
	if !g.leadsIn(term) {
		return ErrNotLeader
	}
	agreed := make(chan bool, len(voters))
	for _, voter := range voters {
		go func() {
			// Slower voters are left to answer: cancelling costs the connection.
			ctx, cancel := context.WithTimeout(g.life, promptTimeout)
			defer cancel()
			theirs, err := callTerm.Call(ctx, g.endpoint, voter, struct{}{})
			agreed <- err == nil && theirs <= term
		}()
	}
	missing := len(voters)/2 + 1
	for range voters {
		select {
		case ok := <-agreed:
			if ok {
				missing--
			}
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", ErrNotLeader, ctx.Err())
		}
		if missing == 0 && g.leadsIn(term) {
			return nil
		}
	}
	return ErrNotLeader
}

// readIndex gives the last committed index that FSMs get to see.
func (g *Group) readIndex(ctx context.Context, _ string, _ struct{}) (uint64, error) {
	term := g.Term()
	// A new leader knows what is committed only once an entry of its own is.
	// Raft does not signal that; it takes one round of writes.
	for g.leadsIn(term) {
		index, commitTerm, err := g.lastVisible(g.raft.CommitIndex())
		if err != nil {
			return 0, err
		}
		if commitTerm == term {
			return index, g.verify(ctx, term, g.Members())
		}
		if !pause(ctx, 2*time.Millisecond, nil) {
			break
		}
	}
	return 0, ErrNotLeader
}

// lastVisible steps back from commit over the empty entries that open each
// term, which raft keeps from the FSM. It also gives the term of commit.
func (g *Group) lastVisible(commit uint64) (index, term uint64, err error) {
	for index = commit; index > 0; index-- {
		var entry raft.Log
		if err := g.stores.logs.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			snapshot, err := g.stores.latestSnapshot()
			return snapshot.Index, max(term, snapshot.Term), err
		} else if err != nil {
			return 0, 0, err
		}
		if term = max(term, entry.Term); entry.Type != raft.LogNoop {
			break
		}
	}
	return index, term, nil
}
