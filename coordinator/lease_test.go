package coordinator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/fsm"
)

func bidding(ttl time.Duration, keys ...string) (stance placement.Stance) {
	for _, key := range keys {
		stance.Bids = append(stance.Bids, placement.Bid{Keys: []string{key}, TTL: ttl})
	}
	return stance
}

func (c *cohort) declare(stance placement.Stance, ids ...string) {
	for _, id := range ids {
		c.up[id].Holder().Declare(stance)
	}
}

// valid lists the leases that a process may use now.
func (p *process) valid() []fsm.Lease {
	return slices.DeleteFunc(slices.Clone(p.Holder().Leases()), func(l fsm.Lease) bool {
		return !time.Now().Before(p.Holder().ValidUntil(l.Key, l.Token))
	})
}

// awaitLease waits for a valid lease of the wanted kind. At every step it checks that no key has two.
func (c *cohort) awaitLease(what string, wanted func(fsm.Lease) bool) (found fsm.Lease) {
	c.t.Helper()
	c.eventually(what, func() bool {
		holders := map[string]string{}
		for id, p := range c.up {
			for _, l := range p.valid() {
				if other, twice := holders[l.Key]; twice {
					c.t.Fatalf("%s and %s both hold %s", id, other, l.Key)
				}
				if holders[l.Key] = id; wanted(l) {
					found = l
				}
			}
		}
		return found.Token != 0
	})
	return found
}

func (c *cohort) leaseAfter(token uint64) fsm.Lease {
	c.t.Helper()
	return c.awaitLease("a new lease", func(l fsm.Lease) bool { return l.Token > token })
}

// leaseOn has all bid for one key, in such an order that a given member gets it.
func (c *cohort) leaseOn(id string, ttl time.Duration) fsm.Lease {
	c.t.Helper()
	c.declare(bidding(ttl, "key"), id)
	l := c.leaseAfter(0)
	c.declare(bidding(ttl, "key"), c.ids...)
	time.Sleep(time.Second)
	return l
}

func (c *cohort) isolate(id string) {
	c.net.Partition(id, slices.DeleteFunc(slices.Clone(c.ids), func(other string) bool { return other == id })...)
}

func TestLeasesAreSpreadInOneWriteAndRenewedInNone(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		var keys []string
		for i := range 999 {
			keys = append(keys, fmt.Sprint("key-", i))
		}
		time.Sleep(time.Second) // Every founder may have proposed the founding, and a may not have applied each yet.
		before := c.up["a"].LogIndex()
		for _, id := range c.ids {
			c.declare(bidding(0, keys...), id)
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		for id, p := range c.up {
			if held := len(p.valid()); held != 333 {
				t.Errorf("%s holds %d leases, want a third", id, held)
			}
		}
		if writes := c.up["a"].LogIndex() - before; writes != 1 {
			t.Errorf("%d writes to the log, want 1", writes)
		}
	})
}

func TestCohortOfOneIsGrantedAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.peers = nil
		c.start("a")
		began := time.Now()
		c.declare(bidding(0, "key"), "a")
		c.leaseAfter(0)
		mustTake(t, began, 0, 20*time.Millisecond)
	})
}

func TestLeaseOfAnAbsentOwnerPassesOn(t *testing.T) {
	for _, fault := range []string{"killed", "cut off"} {
		for _, role := range []string{"coordinator", "follower"} {
			t.Run(fault+" "+role, func(t *testing.T) {
				simulate(t, func(t *testing.T, c *cohort) {
					c.start(c.ids...)
					owner, others := c.roles()
					if role == "follower" {
						owner = others[0]
					}
					first, began := c.leaseOn(owner, 0), time.Now()
					if fault == "killed" {
						c.kill(owner)
					} else {
						c.isolate(owner)
					}
					if next := c.leaseAfter(first.Token); next.Holder == owner {
						t.Errorf("the lease stayed with %s", owner)
					}
					// Split votes can add to an election.
					mustTake(t, began, time.Second, map[string]time.Duration{"follower": 1600 * time.Millisecond, "coordinator": 5 * time.Second}[role])
				})
			})
		}
	}
}

func TestSlowClockDoesNotStretchALease(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start("a", "b", "c")
		_, others := c.roles()
		c.kill(others[0])
		c.launch(others[0], func(cfg *coordinator.Config) { cfg.ClockRate = 0.92 })
		c.mustBoot(others[0])
		first := c.leaseOn(others[0], 0)
		c.isolate(others[0])
		c.leaseAfter(first.Token)
	})
}

func TestElectionMovesNoLease(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, others := c.roles()
		first := c.leaseOn(others[0], 0)
		c.kill(leader)
		time.Sleep(10 * time.Second)
		if now := c.leaseAfter(0); now != first {
			t.Errorf("the lease was %+v, and is %+v", first, now)
		}
	})
}

func TestShorterTTLWaitsForLongerRenewals(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cohort) {
		c.start(c.ids...)
		leader, _ := c.roles()
		first := c.leaseOn(leader, 20*time.Second)
		c.declare(bidding(0, "key"), c.ids...)
		time.Sleep(time.Second)
		c.isolate(leader)
		second := c.leaseAfter(first.Token)

		c.declare(bidding(10*time.Second, "key"), second.Holder)
		c.awaitLease("a longer TTL", func(l fsm.Lease) bool { return l.Token == second.Token && l.TTL == 10*time.Second })
		c.declare(bidding(0, "key"), second.Holder)
		c.awaitLease("the default TTL", func(l fsm.Lease) bool { return l == second })
	})
}

func TestRestartedOwnerGetsANewTokenAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		_, others := c.roles()
		first := c.leaseOn(others[0], time.Minute)
		c.kill(others[0])
		c.start(others[0])
		began := time.Now()
		c.declare(bidding(time.Minute, "key"), others[0])
		if next := c.leaseAfter(0); next.Token == first.Token {
			t.Error("the new process uses its predecessor's token")
		}
		mustTake(t, began, 0, 20*time.Millisecond)
	})
}

func TestLeavingHandsOverAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		first := c.leaseOn("a", 0)
		stance := bidding(0, "key")
		stance.Shares = true
		c.declare(stance, c.ids...)

		began := time.Now()
		if err := c.up["a"].Holder().Leave(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.awaitLease("a successor", func(l fsm.Lease) bool { return l.Key == first.Key && l.Holder != "a" })
		adoption := c.awaitLease("an adoption", func(l fsm.Lease) bool { return l.Adopts == "a" })
		mustTake(t, began, 0, 20*time.Millisecond)

		c.kill("a")
		c.start("a")
		c.declare(stance, "a")
		c.awaitLease("the recall", func(l fsm.Lease) bool { return l.Token == adoption.Token && l.Recalled })
		c.up[adoption.Holder].Holder().Release(adoption.Key, adoption.Token, false)
		time.Sleep(5 * time.Second)
		if leases := c.up["a"].Holder().Leases(); len(leases) != 1 {
			t.Errorf("want only the key's lease, got %+v", leases)
		}
		if log := strings.Join(slices.Concat(c.up["b"].journal.all(), c.up["c"].journal.all()), ""); strings.Contains(log, "lease_lapsed") {
			t.Error("a lease lapsed")
		}
	})
}

func TestAbstentions(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		generation := c.trial(time.Minute)
		for _, p := range c.up {
			p.plane.Report(coordinator.Convergence{Version: generation, Converged: true, Abstains: true})
		}
		time.Sleep(10 * time.Second)
		if r := c.up["a"].Status().Rollout; !r.Trial() {
			t.Fatalf("the trial is %s though every member is stopped", r.State)
		}
		c.converge(generation, "b")
		c.serving(generation, coordinator.Final)
	})
}
