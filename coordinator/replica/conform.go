package replica

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Seats says who should be in a group.
type Seats struct {
	Voters []string
	// Learner, unless empty, has called Join. It copies the log and has no vote.
	Learner string
}

// Has reports whether the latest entry of the local log gives exactly these seats.
func (g *Group) Has(seats Seats) bool {
	_, differs := g.nextChange(seats)
	return !differs
}

type seatChange struct {
	member raft.ServerID
	// With neither set, the member becomes a learner.
	remove, promote bool
}

func (g *Group) nextChange(seats Seats) (change seatChange, differs bool) {
	votes := map[string]bool{}
	var surplus []string
	for _, server := range g.raft.GetConfiguration().Configuration().Servers {
		id := string(server.ID)
		if id != seats.Learner && !slices.Contains(seats.Voters, id) {
			surplus = append(surplus, id)
		}
		votes[id] = server.Suffrage == raft.Voter
	}
	if len(surplus) > 0 {
		return seatChange{member: raft.ServerID(g.longestSilent(surplus)), remove: true}, true
	}
	for _, id := range seats.Voters {
		if voter, present := votes[id]; !voter {
			return seatChange{member: raft.ServerID(id), promote: present}, true
		}
	}
	_, present := votes[seats.Learner]
	return seatChange{member: raft.ServerID(seats.Learner)}, seats.Learner != "" && !present
}

// longestSilent is the one to remove first, since that may take the votes of the others.
func (g *Group) longestSilent(ids []string) string {
	term := g.Term()
	return slices.MinFunc(ids, func(a, b string) int {
		return g.transport.progressOf(a, term).contact.Compare(g.transport.progressOf(b, term).contact)
	})
}

// Conform changes the group, one member at a time, and returns nil once it has
// committed the given seats. It acts only as the leader of the term, and never
// forwards: a change that arrived late could undo a newer one.
//
// A newcomer gets its vote only once it has caught up, and a member is removed
// only while those who remain answer as a quorum, so neither can cost the quorum.
func (g *Group) Conform(ctx context.Context, term uint64, seats Seats) error {
	ctx, cancel := g.bound(ctx)
	defer cancel()
	for change, differs := g.nextChange(seats); differs; change, differs = g.nextChange(seats) {
		if err := g.change(ctx, term, change); err != nil {
			return err
		}
	}
	// The last change may be one that an earlier call, or leader, did not see through.
	last := g.raft.LastIndex()
	return g.leadUntil(ctx, term, func() bool { return g.raft.CommitIndex() >= last })
}

func (g *Group) change(ctx context.Context, term uint64, c seatChange) error {
	id, address := string(c.member), raft.ServerAddress(c.member)
	start := func() raft.IndexFuture { return g.raft.AddNonvoter(c.member, address, 0, g.timeout) }
	switch {
	case c.remove:
		// A removal counts from the moment it is appended, and cannot be taken
		// back without a majority of those who remain.
		remaining := slices.DeleteFunc(g.Members(), func(voter string) bool { return voter == id })
		if err := g.verify(ctx, term, remaining); err != nil {
			return fmt.Errorf("cannot remove %q: too few of %q are up to form a quorum: %w", id, remaining, err)
		}
		start = func() raft.IndexFuture { return g.raft.RemoveServer(c.member, 0, g.timeout) }
	case c.promote:
		commit, asked := g.raft.CommitIndex(), time.Now()
		err := g.leadUntil(ctx, term, func() bool {
			p := g.transport.progressOf(id, term)
			return p.matched >= commit && p.contact.After(asked)
		})
		if err != nil {
			return fmt.Errorf("%q has not caught up: %w", id, err)
		}
		start = func() raft.IndexFuture { return g.raft.AddVoter(c.member, address, 0, g.timeout) }
	}
	if !g.leadsIn(term) {
		return ErrNotLeader
	}
	_, err := await(ctx, g, start)
	return err
}

// leadUntil waits for a condition that raft does not signal.
func (g *Group) leadUntil(ctx context.Context, term uint64, met func() bool) error {
	for {
		done := met()
		switch {
		case !g.leadsIn(term):
			return ErrNotLeader
		case done:
			return nil
		case !pause(ctx, retryPause, nil):
			return ctx.Err()
		}
	}
}
