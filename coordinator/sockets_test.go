package coordinator_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/replica"
)

// onSockets returns members a, b and c, none yet started, on loopback TLS and
// real disks. The secrets given replace the cohort's for those members.
func onSockets(t testing.TB, secrets map[string]string) (c *cohort, root string) {
	c, root = newCohort(t, "a", "b", "c"), t.TempDir()
	var addresses sync.Map
	c.equip = func(id string, cfg *coordinator.Config) {
		network, err := peer.ListenTLS(peer.Config{
			BridgeID: "test", MemberID: id, ListenAddr: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
			Secrets: []string{"the secret of the cohort" + secrets[id]},
			Resolve: func(member string) string {
				value, _ := addresses.Load(member)
				address, _ := value.(string)
				return address
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		addresses.Store(id, network.Addr().String())
		cfg.Network = closing{network, func() { addresses.Delete(id) }}
		cfg.Dir = filepath.Join(root, id)
	}
	t.Cleanup(c.killAll)
	return c, root
}

// closing withdraws an address before its port is freed for another test to take.
type closing struct {
	peer.Network
	withdraw func()
}

func (c closing) Close() error {
	c.withdraw()
	return c.Network.Close()
}

func TestSocketsTheCoordinatorDiesMidWindow(t *testing.T) {
	t.Parallel()
	c, _ := onSockets(t, nil)
	c.start(c.ids...)
	coordinatorDies(t, c, 4*time.Second)
}

func TestSocketsTheWholeCohortDiesMidWindow(t *testing.T) {
	t.Parallel()
	c, _ := onSockets(t, nil)
	c.start(c.ids...)
	cohortDies(t, c)
}

func TestSocketsAWrongSecretStopsOnlyItsHolder(t *testing.T) {
	t.Parallel()
	secrets := map[string]string{"c": ", mistyped"}
	c, _ := onSockets(t, secrets)
	for _, id := range c.ids {
		c.launch(id)
	}
	c.mustFail("c", coordinator.ErrWrongSecret, "refused by a, b")
	delete(secrets, "c")
	c.start("c")
	c.mustBoot("a", "b")

	c.kill("c")
	secrets["c"] = ", mistyped"
	c.launch("c")
	c.mustFail("c", coordinator.ErrWrongSecret)
}

func TestSocketsALockedDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	c, root := onSockets(t, nil)
	c.launch("a")
	c.launch("b", func(cfg *coordinator.Config) { cfg.Dir = filepath.Join(root, "a") })
	c.mustFail("b", replica.ErrLocked)
}

func TestSocketsACohortRestartsFromSnapshots(t *testing.T) {
	t.Parallel()
	c, root := onSockets(t, nil)
	c.start(c.ids...)
	document := strings.Repeat("x", 1<<20)
	var generation uint64
	c.eventually("a snapshot on every member", func() bool {
		generation = c.propose("a", fmt.Sprint(generation), 0)
		c.settle(generation, generation)
		// A refused proposal grows the log all the same.
		_, _ = c.up["a"].Propose(t.Context(), coordinator.Proposal{Document: []byte(document), Digest: "x", IfVersion: 1})
		return !slices.ContainsFunc(c.ids, func(id string) bool {
			taken, _ := filepath.Glob(filepath.Join(root, id, "control", "snapshots", "*[0-9]"))
			return len(taken) == 0
		})
	})
	c.killAll()
	c.start(c.ids...)
	c.serving(generation, coordinator.Final)
	if rollouts := c.up["c"].Rollouts(t.Context()); uint64(len(rollouts)) != generation {
		t.Errorf("%d rollouts after the restart, want %d", len(rollouts), generation)
	}
	c.settle(c.propose("c", "after", 0), generation+1)
}

// BenchmarkRollout times a change from its post, on each member in turn, until
// all three serve it and have it on disk.
func BenchmarkRollout(b *testing.B) {
	c, _ := onSockets(b, nil)
	c.start(c.ids...)
	for i := 0; b.Loop(); i++ {
		generation := c.propose(c.ids[i%len(c.ids)], fmt.Sprint(i), 0)
		c.settle(generation, generation)
	}
}
