// Package coordinator makes a process a member of a cohort. A Member forms the
// cohort with its peers, boots a data plane on the confirmed config, and takes it
// through each rollout that the replicated log decides. While it is the Raft
// leader it is also the coordinator, which enforces deadlines and confirms trials.
//
// A standalone bridge is a cohort of one, on the same path.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// controlSnapshotBytes is low because the state is small, and a start replays all that came after its snapshot.
const controlSnapshotBytes = 2 << 20

// ErrClosed is why a member that was closed has stopped.
var ErrClosed = errors.New("the member is closed")

// Config describes a member.
type Config struct {
	// Network gives the member its id. It stays open after Close.
	Network peer.Network
	// Peers is the first roster, from id to address, with this member in it. Empty
	// means a cohort of one. Once formed, the stored roster says who is a member,
	// and Peers only overrides the founders' addresses.
	Peers map[string]string
	// FallbackAddress is where this member can be reached if neither Peers nor the
	// roster says. It is empty for one that has no peer port.
	FallbackAddress string
	// Join holds peer addresses of a running cohort. With them, a member that has
	// no cohort yet enters that one and never forms its own.
	Join []string
	// Logs holds the member's other Raft groups by name. Their voters follow the roster.
	Logs map[string]*replica.Group
	// Seed is the member's file. It forms the cohort, and replaces a standalone
	// bridge's confirmed config at boot if that can no longer be built.
	Seed Seed
	// Describe says how two documents differ, without revealing a secret.
	Describe  func(ours, theirs []byte) string
	DataPlane DataPlane
	// Dir is the data directory.
	Dir    string
	Logger *slog.Logger

	// Files and Storage replace the data directory in simulations.
	Files   Files
	Storage replica.Storage
	// ClockRate is how fast the member's deadlines run, to simulate skew. Zero is 1.
	ClockRate float64
	// SnapshotBytes lowers the growth of the log that leads to a snapshot, in simulations.
	SnapshotBytes int64
}

// Seed is the document that becomes version 1.
type Seed struct {
	Document []byte
	// Digest is equal for documents that are equal in meaning.
	Digest string
}

// Member is one process's part in a cohort. Call Form, then Boot, and at the end
// Close. The other methods are safe to call at any time, from any goroutine.
type Member struct {
	id              string
	peers           map[string]string
	contacts        []string
	fallbackAddress string
	seed            Seed
	describe        func(ours, theirs []byte) string
	plane           DataPlane
	files           Files
	clockRate       float64
	log             *slog.Logger

	state *fsm.FSM
	group *replica.Group
	// logs holds every Raft group by name, the control log too.
	logs     map[string]*replica.Group
	endpoint *peer.Endpoint

	identity watched[identity]
	// localCopy is the confirmed config as the disk had it at the start.
	localCopy  watched[fsm.Config]
	waitingFor watched[[]string]
	joinWait   watched[string]
	// membership is set, and saved, under learning.
	membership watched[fsm.Membership]
	learning   sync.Mutex
	warnSplit  sync.Once
	// greeted wakes a forming member with a peer's greeting. When it is full, one
	// of the greetings already in it will do.
	greeted  chan greeting
	caughtUp chan struct{}
	progress watched[progress]
	holder   *Holder
	// arbiter is that of the last term that this member led.
	arbiter watched[*arbiter]

	life  context.Context
	stop  context.CancelCauseFunc
	loops sync.WaitGroup
	// spawning keeps a loop from starting while Close waits for them all.
	spawning sync.Mutex
	close    func() error
}

// New opens the member's data directory and starts answering its peers. A
// directory that is locked, corrupt, too new or another member's is refused.
func New(cfg Config) (_ *Member, err error) {
	m := &Member{
		id: cfg.Network.ID(), peers: maps.Clone(cfg.Peers), contacts: cfg.Join, fallbackAddress: cfg.FallbackAddress, seed: cfg.Seed, describe: cfg.Describe,
		plane: cfg.DataPlane, clockRate: cmp.Or(cfg.ClockRate, 1), log: cmp.Or(cfg.Logger, slog.Default()),
		files: cmp.Or[Files](cfg.Files, Directory(cfg.Dir)), state: fsm.New(),
		greeted: make(chan greeting, rollout.MaxMembers), caughtUp: make(chan struct{}),
	}
	m.holder = newHolder(m)
	if len(m.peers) == 0 {
		m.peers = map[string]string{m.id: ""}
	}
	if cfg.Dir == "" && (cfg.Files == nil || cfg.Storage == nil) {
		return nil, errors.New("a member needs a data directory")
	}

	// The group comes first because it holds the directory's lock.
	m.group, err = replica.Open(replica.Config{
		Name: ControlLog, Network: cfg.Network, FSM: m.state, Logger: m.log, Timeout: writeTimeout,
		SnapshotBytes: cmp.Or(cfg.SnapshotBytes, controlSnapshotBytes),
		Storage:       cmp.Or[replica.Storage](cfg.Storage, replica.Dir(filepath.Join(cfg.Dir, ControlLog))),
	})
	if err != nil {
		return nil, cmp.Or(m.state.View().Halted, err)
	}
	if err = m.loadFiles(); err == nil {
		m.endpoint, err = peer.NewEndpoint(cfg.Network, peer.Lobby)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), m.group.Close())
	}

	m.logs = map[string]*replica.Group{ControlLog: m.group}
	maps.Copy(m.logs, cfg.Logs)
	m.life, m.stop = context.WithCancelCause(context.Background())
	m.close = sync.OnceValue(m.shutDown)
	m.serve()
	m.spawn(m.stopIfHalted)
	m.spawn(m.keepRoster)
	m.spawn(m.gossip)
	for name, log := range m.logs {
		m.spawn(func(ctx context.Context) { m.conform(ctx, name, log) })
	}
	// A member can win an election before it has booted, and leases must not wait for that.
	m.spawn(m.arbitrate)
	return m, nil
}

// Close stops the member. It leaves the data plane running what it runs.
func (m *Member) Close() error { return m.close() }

func (m *Member) shutDown() error {
	m.spawning.Lock()
	m.stop(ErrClosed)
	m.spawning.Unlock()
	m.loops.Wait()
	m.endpoint.Close()
	return m.group.Close()
}

// HandOver passes the coordinator's role, if this member has it, to another, so
// that the cohort need not wait for an election when this one stops.
func (m *Member) HandOver(ctx context.Context) error {
	if len(m.Roster()) <= 1 {
		return nil
	}
	return m.group.TransferLeadership(ctx)
}

// Done is closed when the member stops, by Close or by a fault that it cannot
// outlive.
func (m *Member) Done() <-chan struct{} { return m.life.Done() }

// Err is nil until Done is closed, and then ErrClosed or the fault.
func (m *Member) Err() error { return context.Cause(m.life) }

func (m *Member) stopIfHalted(ctx context.Context) {
	if view, err := await(ctx, m.view, func(v *fsm.View) bool { return v.Halted != nil }); err == nil {
		m.stop(view.Halted)
	}
}

func (m *Member) spawn(loop func(context.Context)) {
	m.spawning.Lock()
	defer m.spawning.Unlock()
	if m.life.Err() == nil {
		m.loops.Go(func() { loop(m.life) })
	}
}

// whileOpen returns a context that also ends when the member stops.
func (m *Member) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	release := context.AfterFunc(m.life, func() { cancel(m.Err()) })
	return ctx, func() { release(); cancel(nil) }
}

// deadline is when d will have passed on this member's monotonic clock.
func (m *Member) deadline(d time.Duration) time.Time { return m.after(time.Now(), d) }

func (m *Member) after(start time.Time, d time.Duration) time.Time {
	if m.clockRate != 1 {
		d = time.Duration(float64(d) / m.clockRate)
	}
	return start.Add(d)
}

// event logs a step of the protocol. Tools read these records, so an event's name
// and attributes are an interface; its message is for people.
func (m *Member) event(level slog.Level, name, message string, attrs ...any) {
	m.log.Log(context.Background(), level, message, append([]any{"event", name}, attrs...)...)
}
