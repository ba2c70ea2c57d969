package coordinator_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/coordinatortest"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/rollout"
)

// journal collects a process's JSON log.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(line))
	return len(line), nil
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// events gives the protocol's events, each as "name version [state] [trial]".
func (j *journal) events() string {
	var events []string
	for _, line := range j.all() {
		var e struct {
			Event, State string
			Version      uint64
			Trial        bool
		}
		if json.Unmarshal([]byte(line), &e) == nil && e.Event != "" && e.Version != 0 {
			text := strings.TrimSpace(fmt.Sprint(e.Event, " ", e.Version, " ", e.State))
			if e.Trial {
				text += " trial"
			}
			events = append(events, text)
		}
	}
	return strings.Join(events, ", ")
}

// process is one life of a member.
type process struct {
	*coordinator.Member
	plane   *coordinatortest.Plane
	network peer.Network
	journal *journal
	// booted yields the result of New, Form and Boot.
	booted chan error
}

// cohort runs members on simulated or real networks and disks.
type cohort struct {
	t     testing.TB
	ids   []string
	peers map[string]string
	up    map[string]*process
	// equip gives a member its network and storage.
	equip func(id string, cfg *coordinator.Config)

	net   *peer.Memory
	disks map[string]*coordinatortest.Disk
}

func newCohort(t testing.TB, ids ...string) *cohort {
	c := &cohort{t: t, ids: ids, peers: map[string]string{}, up: map[string]*process{}}
	for _, id := range ids {
		c.peers[id] = id + ":8083"
	}
	return c
}

// simulate runs a test in virtual time, on members a, b and c, none yet started.
func simulate(t *testing.T, test func(*testing.T, *cohort)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCohort(t, "a", "b", "c")
		c.net, c.disks = peer.NewMemory(), map[string]*coordinatortest.Disk{}
		c.equip = func(id string, cfg *coordinator.Config) {
			if c.disks[id] == nil {
				c.disks[id] = coordinatortest.NewDisk()
			}
			cfg.Network, cfg.Files, cfg.Storage = c.net.Join(id), c.disks[id], c.disks[id].Log
		}
		defer time.Sleep(time.Minute) // lets Raft's timers run out
		defer c.killAll()
		test(t, c)
	})
}

type option func(*coordinator.Config)

func withFile(document string) option {
	return func(cfg *coordinator.Config) {
		cfg.Seed = coordinator.Seed{Document: []byte(document), Digest: document}
	}
}

func unableToBuild(text string) option {
	return func(cfg *coordinator.Config) { cfg.DataPlane.(*coordinatortest.Plane).Break(text) }
}

// launch starts a process, and does not wait for it to boot.
func (c *cohort) launch(id string, options ...option) *process {
	p := &process{
		plane:   coordinatortest.NewPlane(c.t),
		journal: &journal{}, booted: make(chan error, 1),
	}
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("log of %s:\n%s", id, strings.Join(p.journal.all(), ""))
		}
	})
	cfg := coordinator.Config{
		Peers: c.peers, FallbackAddress: id + ":8083", DataPlane: p.plane, Logger: slog.New(slog.NewJSONHandler(p.journal, nil)),
		Describe: func(ours, theirs []byte) string { return fmt.Sprintf("%s -> %s", ours, theirs) },
	}
	c.equip(id, &cfg)
	withFile("first")(&cfg)
	for _, o := range options {
		o(&cfg)
	}
	p.network = cfg.Network
	c.up[id] = p

	var err error
	if p.Member, err = coordinator.New(cfg); err != nil {
		p.booted <- err
		return p
	}
	if c.net != nil {
		c.net.Identify(id, p.CohortID)
	}
	go func() {
		err := p.Form(context.Background())
		if err == nil {
			err = p.Boot(context.Background())
		}
		p.booted <- err
	}()
	return p
}

// patience bounds every wait. Only a failing test spends it.
const patience = 5 * time.Minute

func (c *cohort) bootResult(id string) error {
	c.t.Helper()
	select {
	case err := <-c.up[id].booted:
		return err
	case <-time.After(patience):
		c.t.Fatalf("%s neither booted nor failed", id)
		return nil
	}
}

func (c *cohort) mustBoot(ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		if err := c.bootResult(id); err != nil {
			c.t.Fatalf("boot %s: %v", id, err)
		}
	}
}

func (c *cohort) mustFail(id string, want error, mentions ...string) {
	c.t.Helper()
	err := c.bootResult(id)
	if err == nil || want != nil && !errors.Is(err, want) {
		c.t.Fatalf("%s: got %v, want %v", id, err, want)
	}
	mustMention(c.t, err.Error(), mentions...)
	c.kill(id)
}

func (c *cohort) start(ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		c.launch(id)
	}
	c.mustBoot(ids...)
}

// kill cuts the network first, so that the member takes no leave.
func (c *cohort) kill(id string) {
	p := c.up[id]
	delete(c.up, id)
	_ = p.network.Close()
	if p.Member != nil {
		if err := p.Close(); err != nil {
			c.t.Errorf("close %s: %v", id, err)
		}
	}
}

func (c *cohort) killAll() {
	for _, id := range slices.Collect(maps.Keys(c.up)) {
		c.kill(id)
	}
}

func (c *cohort) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("never happened: %s", what)
		}
	}
}

// roles returns the coordinator, once all who are up agree on it, and the others.
func (c *cohort) roles() (leader string, others []string) {
	c.t.Helper()
	c.eventually("one coordinator", func() bool {
		named := map[string]bool{}
		for _, p := range c.up {
			leader = p.Status().Coordinator
			named[leader] = true
		}
		return len(named) == 1 && c.up[leader] != nil
	})
	return leader, slices.DeleteFunc(slices.Clone(c.ids), func(id string) bool { return id == leader })
}

func proposal(document string, window time.Duration) coordinator.Proposal {
	return coordinator.Proposal{Document: []byte(document), Digest: document, Actor: "tester", ConfirmWindow: window}
}

func (c *cohort) propose(id, document string, window time.Duration) uint64 {
	c.t.Helper()
	r, err := c.up[id].Propose(c.t.Context(), proposal(document, window))
	if err != nil {
		c.t.Fatalf("propose on %s: %v", id, err)
	}
	return r.Generation
}

// trial starts a trial and waits until every member runs it.
func (c *cohort) trial(window time.Duration) uint64 {
	c.t.Helper()
	generation := c.propose("a", "trial", window)
	c.serving(generation, coordinator.Trial)
	return generation
}

func (c *cohort) converge(generation uint64, ids ...string) {
	for _, id := range ids {
		c.up[id].plane.Report(coordinator.Convergence{Version: generation, Converged: true})
	}
}

// logShows waits until the latest rollout, as a member has it, is as wanted.
func (c *cohort) logShows(id, what string, wanted func(rollout.Rollout) bool) {
	c.t.Helper()
	c.eventually(what, func() bool { return wanted(c.up[id].Status().Rollout) })
}

func (c *cohort) outcome(id string, generation uint64, state rollout.State, cause rollout.Cause) rollout.Rollout {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	r, err := c.up[id].AwaitOutcome(ctx, generation)
	if err != nil || r.State != state || r.Cause != cause {
		c.t.Fatalf("rollout %d is %s (%s: %s), error %v; want %s (%s)", generation, r.State, r.Cause, r.Reason, err, state, cause)
	}
	return r
}

// serving waits until every member that is up runs a version.
func (c *cohort) serving(version uint64, standing coordinator.Standing) {
	c.t.Helper()
	for id, p := range c.up {
		c.eventually(fmt.Sprintf("%s serves version %d as %s", id, version, standing), func() bool {
			s := p.Status()
			return s.RunningVersion == version && s.Standing == standing
		})
	}
}

// settle waits for a rollout's outcome to be served and saved everywhere.
func (c *cohort) settle(generation, version uint64) {
	c.t.Helper()
	all := c.up["a"].AwaitServing(c.t.Context(), generation)
	if len(all) != len(c.ids) || slices.ContainsFunc(all, func(s coordinator.Serving) bool { return !s.Settled || s.Version != version }) {
		c.t.Fatalf("serving %+v, want version %d", all, version)
	}
}

func (c *cohort) swapped(want string, ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		if got := c.up[id].plane.History(); got != want {
			c.t.Errorf("%s swapped %q, want %q", id, got, want)
		}
	}
}

func mustMention(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

func mustTake(t *testing.T, since time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(since); took < least || took > most {
		t.Errorf("took %s of virtual time, want %s to %s", took, least, most)
	}
}

// gate is a network that can keep the log, and only the log, from one member.
type gate struct {
	peer.Network
	shut atomic.Pointer[string]
}

func (g *gate) Dial(ctx context.Context, member, channel string) (peer.Conn, error) {
	if deaf := g.shut.Load(); deaf != nil && *deaf == member && channel != "member" {
		return peer.Conn{}, errors.New("gate shut")
	}
	return g.Network.Dial(ctx, member, channel)
}

func (c *cohort) startBehindGates() (gates []*gate) {
	c.t.Helper()
	for _, id := range c.ids {
		c.launch(id, func(cfg *coordinator.Config) {
			gates = append(gates, &gate{Network: cfg.Network})
			cfg.Network = gates[len(gates)-1]
		})
	}
	c.mustBoot(c.ids...)
	return gates
}

// deafen shuts the gates, and returns once no connection to the member is left.
func (c *cohort) deafen(gates []*gate, deaf string) {
	for _, g := range gates {
		g.shut.Store(&deaf)
	}
	synctest.Wait() // for the dials that had passed a gate
	for _, id := range c.ids {
		c.net.Drop(id, deaf)
	}
	synctest.Wait()
}
