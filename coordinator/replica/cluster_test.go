package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

// words is an FSM that remembers each distinct word. Padding after a space is dropped.
type words struct {
	mu   sync.Mutex
	list []string
}

func (w *words) Apply(entry *raft.Log) any {
	w.mu.Lock()
	defer w.mu.Unlock()
	word, _, _ := strings.Cut(string(entry.Data), " ")
	if !slices.Contains(w.list, word) {
		w.list = append(w.list, strings.Clone(word))
	}
	return []byte("got " + word)
}

func (w *words) all() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.list)
}

func (w *words) Snapshot() (raft.FSMSnapshot, error) { return wordsSnapshot(w.all()), nil }

func (w *words) Restore(r io.ReadCloser) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list = nil
	return json.NewDecoder(r).Decode(&w.list)
}

type wordsSnapshot []string

func (s wordsSnapshot) Persist(sink raft.SnapshotSink) error { return json.NewEncoder(sink).Encode(s) }
func (wordsSnapshot) Release()                               {}

var trio = []string{"a", "b", "c"}

type cluster struct {
	t             *testing.T
	connect       func(id string) peer.Network
	newStorage    func() Storage
	timeout       time.Duration
	snapshotBytes int64
	storage       map[string]Storage
	networks      map[string]peer.Network
	groups        map[string]*Group
}

func (c *cluster) found(ids ...string) *cluster {
	c.storage, c.networks, c.groups = map[string]Storage{}, map[string]peer.Network{}, map[string]*Group{}
	c.t.Cleanup(func() {
		for id := range c.groups {
			c.stop(id)
		}
	})
	for _, id := range ids {
		must(c.t, c.start(id).Bootstrap(ids))
	}
	return c
}

// inMemory must be called inside a synctest bubble.
func inMemory(t *testing.T, ids ...string) (*cluster, *peer.Memory) {
	network := peer.NewMemory()
	t.Cleanup(func() { time.Sleep(time.Minute) }) // Lets raft's timers run out.
	c := &cluster{t: t, connect: network.Join, newStorage: func() Storage { return NewMemory() }, snapshotBytes: 64 << 10}
	return c.found(ids...), network
}

func onDisk(t *testing.T, ids ...string) *cluster {
	var addresses sync.Map
	root := t.TempDir()
	disks := 0
	c := &cluster{t: t, timeout: time.Minute, snapshotBytes: 1 << 20}
	c.newStorage = func() Storage { disks++; return Dir(fmt.Sprint(root, "/", disks)) }
	c.connect = func(id string) peer.Network {
		network, err := peer.ListenTLS(peer.Config{
			// A stopped member's port may go to its namesake in another test, which must then refuse.
			BridgeID: t.Name(), MemberID: id, Secrets: []string{"a secret for tests"}, ListenAddr: "127.0.0.1:0",
			Resolve: func(member string) string {
				address, _ := addresses.LoadOrStore(member, "")
				return address.(string)
			},
		})
		must(t, err)
		addresses.Store(id, network.Addr().String())
		return network
	}
	return c.found(ids...)
}

func (c *cluster) start(id string) *Group {
	if c.storage[id] == nil {
		c.storage[id] = c.newStorage()
	}
	c.networks[id] = c.connect(id)
	g, err := Open(Config{
		Name: "test", Network: c.networks[id], Storage: c.storage[id], FSM: &words{},
		Logger: slog.New(slog.DiscardHandler), Timeout: c.timeout, SnapshotBytes: c.snapshotBytes,
	})
	must(c.t, err)
	c.groups[id] = g
	return g
}

func (c *cluster) stop(id string) {
	must(c.t, c.networks[id].Close())
	must(c.t, c.groups[id].Close())
	delete(c.groups, id)
}

// roles waits for a leader.
func (c *cluster) roles() (leader *Group, followers []*Group) {
	eventually(c.t, "a leader", func() bool {
		leader, followers = nil, nil
		for _, g := range c.groups {
			if g.IsLeader() && g.CatchUp(c.t.Context()) == nil {
				leader = g
			} else {
				followers = append(followers, g)
			}
		}
		return leader != nil
	})
	return leader, followers
}

func (c *cluster) propose(g *Group, command string) uint64 {
	c.t.Helper()
	result, index, err := g.Propose(c.t.Context(), []byte(command))
	must(c.t, err)
	if word, _, _ := strings.Cut(command, " "); string(result) != "got "+word {
		c.t.Fatalf("proposing %q gave %q", word, result)
	}
	return index
}

func (c *cluster) expect(g *Group, want ...string) {
	c.t.Helper()
	must(c.t, g.CatchUp(c.t.Context()))
	if got := g.machine.fsm.(*words).all(); !slices.Equal(got, want) {
		c.t.Fatalf("%s holds %q, want %q", g.id, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func TestRealClusterSurvivesLeaderDeathCompactionAndRestart(t *testing.T) {
	t.Parallel()
	c := onDisk(t, trio...)
	want := slices.Clone(trio)
	for _, id := range trio {
		c.propose(c.groups[id], id)
	}
	leader, followers := c.roles()
	c.stop(leader.id)
	for i := range 30 {
		want = append(want, fmt.Sprint(i))
		c.propose(followers[i%2], fmt.Sprint(i, " ", strings.Repeat("x", 200<<10)))
	}
	for _, g := range followers {
		eventually(t, "compaction", func() bool {
			first, err := g.stores.logs.FirstIndex()
			return err == nil && first > 20
		})
	}
	c.expect(c.start(leader.id), want...)
	for _, id := range trio {
		c.stop(id)
	}
	for _, id := range trio {
		if !c.start(id).HasState() {
			t.Fatalf("%s lost its state", id)
		}
	}
	for _, g := range c.groups {
		c.expect(g, want...)
	}
}

func TestIsolatedLeaderIsReplacedAndCatchesUpAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, network := inMemory(t, trio...)
		old, others := c.roles()
		term := old.Term()
		network.Partition(old.id, others[0].id, others[1].id)
		if err := old.VerifyLeader(t.Context()); !errors.Is(err, ErrNotLeader) {
			t.Fatalf("verifying in isolation: %v", err)
		}
		if _, _, err := old.Propose(t.Context(), []byte("lost")); !errors.Is(err, ErrNoQuorum) {
			t.Fatalf("proposing in isolation: %v", err)
		}
		leader, _ := c.roles()
		if _, _, err := leader.ProposeAsLeader(t.Context(), term, []byte("stale")); !errors.Is(err, ErrNotLeader) {
			t.Fatalf("proposing in an old term: %v", err)
		}
		c.propose(others[0], "kept")
		time.Sleep(time.Minute) // Long enough for raft's backoff to reach its ceiling.
		network.Heal()
		healed := time.Now()
		c.expect(old, "kept")
		if took := time.Since(healed); took > time.Second || !leader.IsLeader() {
			t.Fatalf("caught up in %v, under leader %q", took, old.Leader())
		}
	})
}
