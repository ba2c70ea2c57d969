package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

// overflow commits enough to compact the log, and returns the words.
func (c *cluster) overflow(g *Group) []string {
	for _, word := range []string{"x", "y"} {
		c.propose(g, word+" "+strings.Repeat(".", 48<<10))
	}
	time.Sleep(time.Second)
	return []string{"x", "y"}
}

func TestSnapshotReplacesWhatADeposedLeaderNeverCommitted(t *testing.T) {
	// The snapshot covers three new entries: fewer, as many and more are stale.
	for _, stale := range []int{0, 2, 3, 5, 40} {
		t.Run(fmt.Sprint(stale), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, network := inMemory(t, trio...)
				old, others := c.roles()
				time.Sleep(time.Second)
				network.Partition(old.id, others[0].id, others[1].id)
				for range stale {
					go func() { _, _, _ = old.ProposeAsLeader(t.Context(), old.Term(), []byte("lost")) }()
				}
				time.Sleep(10 * time.Second)
				leader, _ := c.roles()
				want := c.overflow(leader)
				must(t, leader.TransferLeadership(t.Context())) // Ends the retries of its first append.
				time.Sleep(10 * time.Second)
				network.Heal()
				c.expect(old, want...)
				c.propose(leader, "after")
				c.expect(old, append(want, "after")...)
				if snapshot, _ := old.stores.latestSnapshot(); snapshot.Index == 0 {
					t.Fatal("no snapshot was installed")
				}
				// As a leader it would hand whatever it has kept to a lagging member.
				for index := range old.raft.LastIndex() {
					var entry raft.Log
					if old.stores.logs.GetLog(index+1, &entry) == nil && string(entry.Data) == "lost" {
						t.Fatalf("entry %d was never committed, and is still in the log", entry.Index)
					}
				}
				c.stop(old.id)
				c.expect(c.start(old.id), append(want, "after")...)
			})
		})
	}
}

// heldDisk is a Memory whose appends fail or wait on demand.
type heldDisk struct {
	*Memory
	raft.LogStore
	full atomic.Bool
	gate atomic.Pointer[chan struct{}]
}

func (d *heldDisk) open(log hclog.Logger) (stores, error) {
	s, err := d.Memory.open(log)
	d.LogStore, s.logs = s.logs, d
	return s, err
}

func (d *heldDisk) StoreLogs(entries []*raft.Log) error {
	if gate := d.gate.Load(); gate != nil {
		<-*gate
	}
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return d.LogStore.StoreLogs(entries)
}

func onHeldDisks(t *testing.T) *cluster {
	t.Cleanup(func() { time.Sleep(time.Minute) })
	c := &cluster{t: t, connect: peer.NewMemory().Join, newStorage: func() Storage { return &heldDisk{Memory: NewMemory()} }}
	return c.found(trio...)
}

func TestHeartbeatCannotChangeTheTermUnderALeaderThatIsAppending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := onHeldDisks(t)
		leader, others := c.roles()
		term, gate := leader.Term(), make(chan struct{})
		defer close(gate)
		c.storage[leader.id].(*heldDisk).gate.Store(&gate)
		go func() { _, _, _ = leader.ProposeAsLeader(t.Context(), term, []byte("held")) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(others[0].id), Addr: []byte(others[0].id)}
		_, _ = callAppend.Call(ctx, others[0].endpoint, leader.id, &raft.AppendEntriesRequest{RPCHeader: header, Term: term + 1})
		if leader.Term() != term {
			t.Fatal("the term changed while raft's main loop was acting as the leader of the last")
		}
	})
}

func TestFullDiskShowsInHealthAndTheOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := onHeldDisks(t)
		sick, others := c.roles()
		disk := c.storage[sick.id].(*heldDisk)
		disk.full.Store(true)
		c.propose(others[0], "one")
		eventually(t, "the full disk to show", func() bool { return errors.Is(sick.Health(), syscall.ENOSPC) })
		disk.full.Store(false)
		c.expect(sick, "one")
		must(t, sick.Health())
	})
}

func seat(t *testing.T, leader *Group, voters ...string) error {
	return leader.Conform(t.Context(), leader.Term(), Seats{Voters: voters})
}

func TestVotersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		leader, others := c.roles()
		want := c.overflow(leader)
		newcomer := c.start("d")
		if err := seat(t, leader, "a", "b", "c", "d"); err == nil || !slices.Equal(leader.Members(), trio) {
			t.Fatalf("adding a member that has not joined: %v, with voters %q", err, leader.Members())
		}
		newcomer.Join()
		must(t, seat(t, leader, "a", "b", "c", "d"))
		c.expect(newcomer, want...)
		must(t, seat(t, leader, leader.id, others[1].id, "d"))
		c.stop(leader.id)
		c.stop(others[0].id)
		c.propose(newcomer, "two-of-three")
		c.expect(others[1], append(want, "two-of-three")...)
		if voters := newcomer.Members(); len(voters) != 3 || slices.Contains(voters, others[0].id) {
			t.Fatalf("the voters are %q", voters)
		}
	})
}

func TestRemovalThatWouldCostTheQuorumIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		leader, others := c.roles()
		c.stop(others[0].id)
		if err := seat(t, leader, leader.id, others[0].id); err == nil || !strings.Contains(err.Error(), "too few") {
			t.Errorf("got %v", err)
		}
		c.propose(leader, "still")
		must(t, seat(t, leader, leader.id, others[1].id))
	})
}

func TestLastVoterStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, "a")
		if err := seat(t, c.groups["a"]); err == nil || len(c.groups["a"].Members()) != 1 {
			t.Fatalf("got %v", err)
		}
	})
}

func TestLeadGoesToAMemberThatIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		old, others := c.roles()
		c.stop(others[0].id)
		time.Sleep(time.Second)
		must(t, old.TransferLeadership(t.Context()))
		if old.Leader() != others[1].id {
			t.Fatalf("%q leads, want %q", old.Leader(), others[1].id)
		}
		c.propose(old, "after")
	})
}

func TestUnusableDirectoryIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		file   string
		change func(string) string
		want   error
	}{
		"newer format":   {"format", func(string) string { return "2\n" }, ErrNewer},
		"garbled format": {"format", func(string) string { return "?" }, ErrCorrupt},
		"emptied log":    {"raft.db", func(string) string { return "" }, ErrCorrupt},
		"cut log":        {"raft.db", func(s string) string { return s[:2*os.Getpagesize()] }, ErrCorrupt},
		"altered entry":  {"raft.db", func(s string) string { return strings.ReplaceAll(s, "precious", "precioux") }, ErrCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			c := &cluster{t: t, connect: peer.Standalone, newStorage: func() Storage { return Dir(dir) }, timeout: time.Minute}
			c.propose(c.found("a").groups["a"], "precious")
			c.stop("a")
			path := filepath.Join(dir, test.file)
			content, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, []byte(test.change(string(content))), 0o600))
			if _, err := Open(Config{Name: "test", Network: peer.Standalone("a"), Storage: Dir(dir), FSM: &words{}}); !errors.Is(err, test.want) {
				t.Fatalf("got %v, want %v", err, test.want)
			}
		})
	}
}
