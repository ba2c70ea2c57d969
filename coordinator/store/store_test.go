package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/replica"
)

type cohort struct {
	t         testing.TB
	root      string
	addresses sync.Map
	stores    map[string]*Store
	stop      map[string]func()
}

func found(t *testing.T, ids ...string) *cohort {
	t.Parallel()
	c := &cohort{t: t, root: t.TempDir(), stores: map[string]*Store{}, stop: map[string]func(){}}
	for _, id := range ids {
		must(t, c.start(id).Bootstrap(ids))
	}
	return c
}

func (c *cohort) start(id string) *Store {
	network, err := peer.ListenTLS(peer.Config{
		BridgeID: "test", MemberID: id, Secrets: []string{"a secret for tests"}, ListenAddr: "127.0.0.1:0",
		Resolve: func(member string) string {
			address, _ := c.addresses.LoadOrStore(member, "")
			return address.(string)
		},
	})
	must(c.t, err)
	c.addresses.Store(id, network.Addr().String())
	s, err := Open(Config{Network: network, Dir: filepath.Join(c.root, id), Logger: slog.New(slog.DiscardHandler), Timeout: time.Minute})
	must(c.t, err)
	c.stores[id] = s
	c.stop[id] = sync.OnceFunc(func() {
		c.addresses.Delete(id) // before its namesake in another test can be given the port
		must(c.t, errors.Join(network.Close(), s.Close()))
	})
	c.t.Cleanup(c.stop[id])
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func letter(n int) Entry {
	return Entry{ID: fmt.Sprint("e", n), RouteID: fmt.Sprint("r", n%2), FailedAt: time.Unix(int64(n), 0), Message: []byte("body")}
}

func addAll(t *testing.T, from, to int, through ...*Store) *errgroup.Group {
	var adds errgroup.Group
	for n := from; n < to; n++ {
		adds.Go(func() error { return through[n%len(through)].Add(t.Context(), letter(n)) })
	}
	return &adds
}

func expectCount(t *testing.T, s *Store, want int64) {
	t.Helper()
	summary, err := s.Summary(t.Context())
	if err != nil || summary.Count != want {
		t.Fatalf("%s has %+v, %v; want %d entries", s.group.ID(), summary, err, want)
	}
}

func TestAddsSurviveTheLeadersDeathExactlyOnce(t *testing.T) {
	c := found(t, "a", "b", "c")
	must(t, c.stores["a"].Add(t.Context(), letter(0)))
	var leader string
	for leader == "" {
		must(t, c.stores["a"].group.CatchUp(t.Context()))
		leader = c.stores["a"].group.Leader()
	}
	var others []*Store
	for id, s := range c.stores {
		if id != leader {
			others = append(others, s)
		}
	}
	adds := addAll(t, 0, 3000, others...)
	c.stop[leader]()
	must(t, adds.Wait())
	c.start(leader)
	for _, s := range c.stores {
		expectCount(t, s, 3000)
	}
	if entries := others[0].group.AppliedIndex(); entries > 1000 {
		t.Errorf("3000 concurrent adds took %d log entries", entries)
	}
}

func TestLargeEntriesReachAnAbsentMemberAndALostFileIsRebuilt(t *testing.T) {
	c := found(t, "a", "b", "c")
	c.stop["c"]()
	body := bytes.Repeat([]byte("123456789"), 1<<20)
	for n := range 3 {
		entry := letter(n)
		entry.Message = body
		must(t, c.stores["a"].Add(t.Context(), entry))
	}
	check := func(id string) {
		s := c.start(id)
		expectCount(t, s, 3)
		entry, err := s.Get(t.Context(), "e0")
		if err != nil || !bytes.Equal(entry.Message, body) {
			t.Fatalf("%s has %d bytes, %v", id, len(entry.Message), err)
		}
	}
	check("c")
	c.stop["b"]()
	must(t, os.Remove(filepath.Join(c.root, "b", "messages.db")))
	check("b")
}

func TestFullDLQPushesBackWithoutWriting(t *testing.T) {
	s := found(t, "a").stores["a"]
	must(t, s.Add(t.Context(), letter(1)))
	summary, err := s.Summary(t.Context())
	must(t, err)
	s.SetDLQLimit(summary.Bytes)
	before := s.machine.AppliedIndex()
	if err := s.Add(t.Context(), letter(2)); !errors.Is(err, ErrFull) || s.machine.AppliedIndex() != before {
		t.Fatalf("got %v, with the log at %d after %d", err, s.machine.AppliedIndex(), before)
	}
	must(t, s.Add(t.Context(), letter(1)))
	if n, err := s.Delete(t.Context(), []string{"e1", "e1", "absent", ""}); n != 1 || err != nil {
		t.Fatalf("deleted %d, %v", n, err)
	}
	must(t, s.Add(t.Context(), letter(2)))
	if _, err := s.Get(t.Context(), "e1"); !errors.Is(err, ErrNotFound) {
		t.Fatalf("got %v for a deleted entry", err)
	}
}

func TestDeleteByFilterAndPurgeWorkInSteps(t *testing.T) {
	s := found(t, "a").stores["a"]
	must(t, addAll(t, 0, 5000, s).Wait())
	if n, err := s.DeleteByFilter(t.Context(), Filter{RouteID: "r1"}, 2100); n != 2100 || err != nil {
		t.Fatalf("deleted %d, %v", n, err)
	}
	page, err := s.List(t.Context(), Filter{RouteID: "r1"}, 0, 1)
	if err != nil || page.Entries[0].ID != "e4201" {
		t.Fatalf("the oldest left is %+v, %v", page, err)
	}
	if n, err := s.Purge(t.Context()); n != 2900 || err != nil {
		t.Fatalf("purged %d, %v", n, err)
	}
	if summary, _ := s.LocalSummary(); summary.Count != 0 || summary.Bytes != 0 {
		t.Fatalf("left %+v", summary)
	}
}

func TestStateWithoutItsLogIsRefused(t *testing.T) {
	c := found(t, "a")
	must(t, c.stores["a"].Add(t.Context(), letter(1)))
	cfg := Config{Network: peer.Standalone("a"), Dir: filepath.Join(c.root, "a")}
	if _, err := Open(cfg); !errors.Is(err, replica.ErrLocked) {
		t.Fatalf("second open: %v", err)
	}
	c.stop["a"]()
	must(t, errors.Join(os.Remove(filepath.Join(cfg.Dir, "raft.db")), os.Remove(filepath.Join(cfg.Dir, "format"))))
	if _, err := Open(cfg); !errors.Is(err, replica.ErrCorrupt) {
		t.Fatalf("open without a log: %v", err)
	}
}
