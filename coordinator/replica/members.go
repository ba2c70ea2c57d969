package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"
)

// ErrNoSuccessor means that no other voter is in touch to take the lead.
var ErrNoSuccessor = errors.New("no other member is in touch to take over")

// Bootstrap founds the group. Every founder calls it with the same members, in
// any order. On a replica that has state it does nothing.
func (g *Group) Bootstrap(members []string) error {
	if g.HasState() {
		return nil
	}
	if !slices.Contains(members, g.id) {
		return fmt.Errorf("member %q is not in the roster %q", g.id, members)
	}
	var roster raft.Configuration
	for _, id := range slices.Sorted(slices.Values(members)) {
		roster.Servers = append(roster.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	if err := g.raft.BootstrapCluster(roster).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return fmt.Errorf("found the group: %w", err)
	}
	g.Join()
	g.changed.fire()
	g.leadIfAlone()
	return nil
}

// Join lets a replica with no state hear from an existing group, which adds it
// with Conform. An id that voted before must have been removed first.
func (g *Group) Join() { g.admitted.Store(true) }

// Members lists the voters in order, as of the latest entry in the local log.
func (g *Group) Members() []string {
	var ids []string
	for _, server := range g.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			ids = append(ids, string(server.ID))
		}
	}
	slices.Sort(ids)
	return ids
}

// vouchFor lets a candidate with a later log stand, though this member has missed the
// entry that made it a voter. Raft would refuse it, and if it alone has that entry, nobody
// could be elected. Raft reads the id only for that check, and records a vote by address.
func (g *Group) vouchFor(candidate *raft.RPCHeader, lastTerm, lastIndex uint64) {
	voters := g.Members()
	if len(voters) == 0 || slices.Contains(voters, string(candidate.ID)) {
		return
	}
	// Length alone will not do: this log may end in entries that a deposed leader never committed.
	ownTerm, _ := strconv.ParseUint(g.raft.Stats()["last_log_term"], 10, 64)
	if cmp.Or(cmp.Compare(lastTerm, ownTerm), cmp.Compare(lastIndex, g.raft.LastIndex())) > 0 {
		candidate.ID = []byte(voters[0])
	}
}

// replicatesTo is also true of a member that is catching up to become a voter.
func (g *Group) replicatesTo(member raft.ServerID) bool {
	return slices.ContainsFunc(g.raft.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == member })
}

// LastContact gives, on the leader, when each other voter last answered in this
// term: the zero time if it has not. Elsewhere it is nil.
func (g *Group) LastContact() map[string]time.Time {
	term, leading := g.LeaderTerm()
	if !leading {
		return nil
	}
	contacts := map[string]time.Time{}
	for _, id := range g.Members() {
		if id != g.id {
			contacts[id] = g.transport.progressOf(id, term).contact
		}
	}
	return contacts
}

// TransferLeadership hands the lead to the most advanced voter that is in
// touch, and returns once another member is known to lead. On a member that
// does not lead it does nothing.
func (g *Group) TransferLeadership(ctx context.Context) error {
	return g.TransferLeadershipPast(ctx, nil)
}

// TransferLeadershipPast is TransferLeadership with some voters passed over.
func (g *Group) TransferLeadershipPast(ctx context.Context, unwanted []string) error {
	ctx, cancel := g.bound(ctx)
	defer cancel()
	failed := map[string]bool{}
	for _, id := range unwanted {
		failed[id] = true
	}
	for attempted := false; ; {
		changed := g.Changed()
		term, leading := g.LeaderTerm()
		if leader := g.Leader(); !leading && (!attempted || leader != "" && leader != g.id) {
			return nil
		}
		if leading {
			successor := g.successor(term, failed)
			if successor == "" {
				return ErrNoSuccessor
			}
			g.transport.follower(successor).markOffered()
			// Raft's own choice ignores liveness, and its nil only says that
			// this member stepped down; so the outcome is read from the state.
			_, _ = await(ctx, g, func() raft.Future {
				return g.raft.LeadershipTransferToServer(raft.ServerID(successor), raft.ServerAddress(successor))
			})
			attempted, failed[successor] = true, true
		}
		if !pause(ctx, retryPause, changed) {
			return fmt.Errorf("hand over the lead: %w", ctx.Err())
		}
	}
}

func (g *Group) successor(term uint64, failed map[string]bool) (best string) {
	var furthest uint64
	for _, id := range g.Members() {
		p := g.transport.progressOf(id, term)
		// A second offer to a follower that is still behind can block raft for
		// good, and this member would then refuse every write whenever it led.
		stuck := p.offered && p.matched < g.raft.LastIndex()
		if !failed[id] && !stuck && !p.silent && time.Since(p.contact) < electionTimeout && p.matched >= furthest {
			best, furthest = id, p.matched
		}
	}
	return best
}
