package replica

import (
	"cmp"
	"errors"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// Raft queues an offer for the goroutine that replicates to the follower. The queue has
// room for one, and raft refuses every write for as long as a second waits to get in.
func TestASecondOfferOfTheLeadToAStuckFollowerBlocksNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		leader, followers := c.roles()
		stuck, sound := followers[0].id, followers[1].id
		disk := c.storage[stuck].(*Memory)
		disk.FailWrites(syscall.ENOSPC)
		defer disk.FailWrites(nil)
		c.propose(leader, "before")
		c.stop(sound)
		time.Sleep(time.Second)

		for range 3 {
			if err := leader.TransferLeadership(t.Context()); !errors.Is(err, ErrNoSuccessor) {
				t.Fatalf("handing over to a follower that cannot catch up: %v", err)
			}
			time.Sleep(time.Second)
		}
		c.start(sound)
		c.propose(leader, "after")
		if !leader.IsLeader() {
			t.Error("the write needed another leader")
		}
	})
}

func TestTheLeadPassesOverThoseWhoAreUnwanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		for round := range 4 {
			time.Sleep(time.Second)
			leader, followers := c.roles()
			slices.SortFunc(followers, func(a, b *Group) int { return cmp.Compare(a.id, b.id) })
			wanted, unwanted := followers[round%2].id, followers[1-round%2].id
			must(t, leader.TransferLeadershipPast(t.Context(), []string{unwanted}))
			if got := leader.Leader(); got != wanted {
				t.Fatalf("%s leads, want %s", got, wanted)
			}
		}
	})
}

func TestANewVoterIsElectedByOneThatMissedItsPromotion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, network := inMemory(t, "a", "b")
		leader, followers := c.roles()
		behind := followers[0]
		c.start("c").Join()
		must(t, leader.Conform(t.Context(), leader.Term(), Seats{Voters: []string{"a", "b"}, Learner: "c"}))
		c.propose(leader, "before")
		time.Sleep(time.Second)

		network.Block(leader.id, behind.id)
		must(t, leader.Conform(t.Context(), leader.Term(), Seats{Voters: trio}))
		c.stop(leader.id)
		synctest.Wait()
		network.Heal()
		if slices.Contains(behind.Members(), "c") {
			t.Fatal("it has not missed the promotion")
		}
		c.propose(behind, "after")
		c.expect(behind, "before", "after")
	})
}

// The voter's log is the longer one, but ends in entries that a deposed leader never committed.
func TestANewVoterIsElectedByOneWithAStaleTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		founders := []string{"a", "b", "c", "d"}
		c, network := inMemory(t, founders...)
		stale, rest := c.roles()
		c.start("e").Join()
		must(t, stale.Conform(t.Context(), stale.Term(), Seats{Voters: founders, Learner: "e"}))
		time.Sleep(time.Second)

		network.Partition(stale.id, rest[0].id, rest[1].id, rest[2].id, "e")
		for range 20 {
			stale.raft.Barrier(0)
		}
		c.propose(rest[0], "before")
		time.Sleep(time.Second)
		at := slices.IndexFunc(rest, (*Group).IsLeader)
		leader, behind, other := rest[at], rest[(at+1)%3], rest[(at+2)%3]
		network.Block(leader.id, behind.id)
		must(t, leader.Conform(t.Context(), leader.Term(), Seats{Voters: append(founders, "e")}))
		c.stop(leader.id)
		c.stop(other.id)
		synctest.Wait()
		network.Heal()
		if slices.Contains(behind.Members(), "e") || stale.raft.LastIndex() <= leader.raft.LastIndex() {
			t.Fatal("one has not missed the promotion, or the other has no tail")
		}
		c.propose(behind, "after")
		c.expect(behind, "before", "after")
	})
}
