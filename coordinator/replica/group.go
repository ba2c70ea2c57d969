// Package replica runs one Raft group over the peer network: its storage,
// writes and reads from any member, and its voters.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

const (
	// electionTimeout is also raft's heartbeat timeout and leader lease.
	electionTimeout = 250 * time.Millisecond
	// entriesInMemory bounds raft's batches and its cache. Both count entries,
	// not bytes, and one entry can be megabytes.
	entriesInMemory = 16
)

// Config describes one member's replica of a group.
type Config struct {
	// Name tells the groups on one network apart.
	Name    string
	Network peer.Network
	Storage Storage
	// FSM's Apply returns a []byte, nil or an error, which Propose passes on.
	// It may also be a raft.BatchingFSM, and Durable.
	FSM    raft.FSM
	Logger *slog.Logger
	// Timeout bounds each operation, whatever its context; a large command gets more. Default 5 s.
	Timeout time.Duration
	// SnapshotBytes is the least growth of the log that leads to a snapshot.
	// Default 16 MiB.
	SnapshotBytes int64
}

// Group is one member's replica of a Raft group. It is safe for concurrent use.
type Group struct {
	id        string
	timeout   time.Duration
	log       *slog.Logger
	raft      *raft.Raft
	stores    stores
	disk      *disk
	machine   *machine
	transport *transport
	endpoint  *peer.Endpoint
	growth    growth
	changed   signal
	// admitted is whether this member may vote and take entries.
	admitted atomic.Bool

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	close   func() error

	// mu orders additions to futures before Close, and changes of raft's config.
	mu      sync.Mutex
	futures sync.WaitGroup
}

// Open starts a replica. One with no stored state stays deaf to the group
// until Bootstrap or Join: a member whose disk was wiped has forgotten what it
// promised, and its vote could erase a committed entry.
func Open(cfg Config) (_ *Group, err error) {
	g := &Group{
		id:      cfg.Network.ID(),
		timeout: cmp.Or(cfg.Timeout, 5*time.Second),
		log:     cmp.Or(cfg.Logger, slog.Default()).With("group", cfg.Name),
	}
	g.life, g.end = context.WithCancel(context.Background())
	g.close = sync.OnceValue(g.shutdown)
	config := g.raftConfig()
	if g.stores, err = cfg.Storage.open(config.Logger); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.disconnect()
			_ = g.stores.close()
		}
	}()
	snapshot, err := g.stores.latestSnapshot()
	if err == nil {
		err = g.stores.checkContinuity(snapshot.Index)
	}
	if err != nil {
		return nil, err
	}
	g.machine = &machine{fsm: cfg.FSM, committed: g.committed}
	if err := g.restore(snapshot); err != nil {
		return nil, err
	}
	if err := g.adoptSnapshot(); err != nil {
		return nil, err
	}
	g.machine.restored = func() {
		if err := g.adoptSnapshot(); err != nil {
			g.log.Error("cannot clear the log behind a snapshot", "error", g.disk.note(err))
		}
	}
	g.disk = &disk{LogStore: g.stores.logs, StableStore: g.stores.stable, life: g.life}
	if g.stores.logs, err = raft.NewLogCache(entriesInMemory, g.disk); err != nil {
		return nil, err
	}
	if g.endpoint, err = peer.NewEndpoint(cfg.Network, "raft/"+cfg.Name); err != nil {
		return nil, err
	}
	g.transport = newTransport(g)
	if g.raft, err = raft.NewRaft(config, g.machine, g.stores.logs, g.disk, g.stores.snapshots, g.transport); err != nil {
		return nil, fmt.Errorf("start the %s group: %w", cfg.Name, err)
	}
	// The filter serves as a callback: an observer's channel would either drop
	// changes or block raft.
	g.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if state, ok := o.Data.(raft.RaftState); ok && state == raft.Leader {
			g.log.Info("this member leads the log", "event", "elected", "term", o.Raft.CurrentTerm())
		}
		switch o.Data.(type) {
		case raft.LeaderObservation, raft.RaftState:
			g.changed.fire()
		}
		return false
	}))
	g.admitted.Store(g.HasState())
	g.transport.start()
	g.serveLeaderCalls()
	g.running.Go(func() { g.compact(cmp.Or(cfg.SnapshotBytes, 16<<20), snapshot.Size) })
	g.leadIfAlone()
	return g, nil
}

func (g *Group) raftConfig() *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(g.id)
	c.Logger = newRaftLog(g.log)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	c.CommitTimeout = time.Second // Only a backstop: the transport announces commits.
	c.MaxAppendEntries = entriesInMemory
	c.TrailingLogs = entriesInMemory // Until compact has measured the entries.
	c.SnapshotThreshold = math.MaxUint64
	c.NoSnapshotRestoreOnStart = true // Done by restore, which keeps the cause of a failure.
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	return c
}

// restore brings the FSM up to the snapshot, unless it is there already.
func (g *Group) restore(snapshot raft.SnapshotMeta) error {
	var have uint64
	if durable, ok := g.machine.fsm.(Durable); ok {
		have = durable.AppliedIndex()
	}
	last, err := g.stores.logs.LastIndex()
	if err != nil {
		return err
	}
	if have > max(last, snapshot.Index) {
		return fmt.Errorf("the data directory is %w (its state is ahead of its log)", ErrCorrupt)
	}
	if have >= snapshot.Index {
		g.machine.advance(snapshot.Index)
		return nil
	}
	_, content, err := g.stores.snapshots.Open(snapshot.ID)
	if err != nil {
		return fmt.Errorf("snapshot %s is %w (%w)", snapshot.ID, ErrCorrupt, err)
	}
	defer content.Close()
	if err := g.machine.Restore(content); err != nil {
		return fmt.Errorf("restore snapshot %s: %w", snapshot.ID, err)
	}
	return nil
}

func (g *Group) committed(entries []*raft.Log) {
	g.transport.announceCommit()
	g.growth.add(entries)
	for _, entry := range entries {
		if entry.Type == raft.LogConfiguration {
			g.changed.fire()
		}
	}
}

// leadIfAlone spares a group of one its election timeout. Raft has no call for
// that, but checks for a leader at once when its heartbeat timeout is lowered.
func (g *Group) leadIfAlone() {
	if members := g.Members(); len(members) != 1 || members[0] != g.id {
		return
	}
	for _, timeout := range []time.Duration{electionTimeout + 1, electionTimeout} {
		g.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout })
	}
}

func (g *Group) reconfigure(change func(*raft.ReloadableConfig)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	config := g.raft.ReloadableConfig()
	change(&config)
	if err := g.raft.ReloadConfig(config); err != nil {
		g.log.Error("raft refused its settings", "error", err)
	}
}

// ID is the id of this member.
func (g *Group) ID() string { return g.id }

// HasState reports whether this replica has ever been part of the group.
func (g *Group) HasState() bool { return g.raft.LastIndex() > 0 || g.raft.CurrentTerm() > 0 }

// Leader is the id of the leader, or "" when none is known.
func (g *Group) Leader() string {
	_, id := g.raft.LeaderWithID()
	return string(id)
}

// IsLeader reports whether this member believes that it leads.
func (g *Group) IsLeader() bool { return g.raft.State() == raft.Leader }

// Term is the latest term that this member has seen.
func (g *Group) Term() uint64 { return g.raft.CurrentTerm() }

// LeaderTerm is IsLeader and Term read as one.
func (g *Group) LeaderTerm() (term uint64, leading bool) {
	term = g.Term()
	return term, g.leadsIn(term)
}

func (g *Group) leadsIn(term uint64) bool {
	return g.Term() == term && g.IsLeader() && g.Term() == term
}

// HasQuorum reports whether a leader is known. Leaders step down, and followers
// forget them, within a few election timeouts of losing touch.
func (g *Group) HasQuorum() bool { return g.Leader() != "" }

// Changed returns a channel that is closed at the next change of leader, role
// or voters. Take it before reading them.
func (g *Group) Changed() <-chan struct{} { return g.changed.wait() }

// AppliedIndex is the last log index that the local FSM has finished with.
func (g *Group) AppliedIndex() uint64 { return g.machine.applied.Load() }

// Close stops the replica without handing over the lead; for that, call
// TransferLeadership first. The network stays open.
func (g *Group) Close() error { return g.close() }

func (g *Group) disconnect() {
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	if g.endpoint != nil {
		g.endpoint.Close()
	}
}

func (g *Group) shutdown() error {
	g.disconnect()
	// Raft never answers the futures that are queued for the FSM when it stops.
	// Cut off as it is now, it soon settles them all.
	settled := make(chan struct{})
	go func() {
		g.futures.Wait()
		close(settled)
	}()
	pause(context.Background(), 4*electionTimeout, settled)
	err := g.raft.Shutdown().Error()
	g.running.Wait()
	return errors.Join(err, g.stores.close())
}

// bound limits an operation to the group's timeout and life.
func (g *Group) bound(ctx context.Context) (context.Context, func()) {
	return g.boundBy(ctx, g.timeout)
}

func (g *Group) boundBy(ctx context.Context, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	stop := context.AfterFunc(g.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// await starts a raft operation and waits for it while ctx lasts; raft's own
// timeouts cover only the queueing. It fails with ErrNotLeader if nothing was
// appended, and otherwise with ErrOutcomeUnknown.
func await[F raft.Future](ctx context.Context, g *Group, start func() F) (none F, err error) {
	g.mu.Lock()
	if g.life.Err() != nil || ctx.Err() != nil {
		g.mu.Unlock()
		return none, ErrNotLeader
	}
	var future F
	done := make(chan error, 1)
	g.futures.Go(func() {
		future = start()
		done <- future.Error()
	})
	g.mu.Unlock()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case err == nil:
		return future, nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return none, ErrNotLeader
	default:
		return none, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
}
