// Package node is one process of a cohort: it wires the peer port, the
// replicated log, the data plane and the HTTP servers, and starts and stops
// them in order. A Go program embeds a bridge by calling Start with its plugins.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync/atomic"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

// Node is a running member.
type Node struct {
	opts    Options
	log     *slog.Logger
	builder *builder
	// initial is the config that the listeners were opened for.
	initial *config.Config
	peers   map[string]string
	// certificate is nil without TLS.
	certificate *certificate
	keys        keyring
	file        configFile

	adminAddr, monitorAddr net.Addr
	plane                  *dataplane.Plane
	member                 *coordinator.Member
	store                  *store.Store
	courier                courier
	// closers undo the start, last first.
	closers []closer

	// opened is member, for goroutines that start before it is set.
	opened  atomic.Pointer[coordinator.Member]
	phase   atomic.Int32
	running atomic.Pointer[config.Config]
	booted  chan struct{}
	stop    context.CancelFunc
	done    chan struct{}
	err     error
}

// Start opens the listeners and the data directory, and returns while the
// member goes on to join its cohort. The member runs until ctx ends, Stop is
// called or it meets a fault that it cannot outlive.
func Start(ctx context.Context, opts Options) (*Node, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{opts: opts, log: opts.Logger, keys: keyring{opts: opts}, booted: make(chan struct{}), done: make(chan struct{})}
	if err := n.open(); err != nil {
		_ = n.closeAll(context.WithoutCancel(ctx)) // the failure to start says more
		return nil, err
	}
	ctx, n.stop = context.WithCancel(ctx)
	go func() {
		defer close(n.done)
		defer n.stop()
		n.err = n.shutDown(ctx, n.run(ctx))
	}()
	return n, nil
}

// Booted is closed once the member runs a config.
func (n *Node) Booted() <-chan struct{} { return n.booted }

// Done is closed once the member has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Wait returns once the member has stopped: nil if it was asked to and did so cleanly.
func (n *Node) Wait() error {
	<-n.done
	return n.err
}

// Stop settles the messages in hand and stops the member, within the running
// config's shutdown_timeout. Every call returns what Wait does.
func (n *Node) Stop() error {
	n.stop()
	return n.Wait()
}

// AdminAddr is where the admin listener is bound.
func (n *Node) AdminAddr() string { return n.adminAddr.String() }

// MonitorAddr is where the monitor listener is bound.
func (n *Node) MonitorAddr() string { return n.monitorAddr.String() }

// run joins the cohort and follows the config file. It returns nil when ctx
// ends, and otherwise the fault that ended it.
func (n *Node) run(ctx context.Context) error {
	if err := n.join(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	settled := lastSettled(n.member.Status())
	n.phase.Store(int32(api.Running))
	close(n.booted)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-n.member.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	go n.member.EachOutcome(context.WithoutCancel(ctx), settled, n.auditOutcome)
	n.file.follow(ctx, n.running.Load)
	if err := n.member.Err(); !errors.Is(err, coordinator.ErrRemoved) {
		return err
	}
	// It was asked for, so it is a clean stop, and a supervisor need not start it again.
	n.log.Warn("stopping for good", "event", "removed", "reason", n.member.Err().Error())
	return nil
}

func (n *Node) join(ctx context.Context) error {
	if err := n.member.Form(ctx); err != nil {
		return err
	}
	if err := n.foundStore(); err != nil {
		return err
	}
	return n.member.Boot(ctx)
}

// follow applies the settings of a config that are not the data plane's.
func (n *Node) follow(cfg *config.Config, standing coordinator.Standing) {
	n.running.Store(cfg)
	n.followLogLevel(cfg)
	n.store.SetDLQLimit(cfg.Stores.DLQ.MaxBytes)
	if err := n.keys.follow(cfg.HTTP, standing == coordinator.Trial); err != nil {
		n.log.Error("the config names no admin key, and none can be generated", "error", err)
	}
	select {
	case n.file.swapped <- struct{}{}:
	default:
	}
}

func (n *Node) followLogLevel(cfg *config.Config) {
	_ = n.opts.LogLevel.UnmarshalText([]byte(cfg.Bridge.LogLevel)) // validated, and spelt as slog does
}

// observer implements api.Observer.
type observer struct{ *Node }

func (o observer) Phase() api.Phase { return api.Phase(o.phase.Load()) }

func (o observer) Observe() api.Snapshot {
	now := api.Snapshot{
		Phase: o.Phase(), Config: o.running.Load(), Member: o.member.Status(), Plane: o.plane.Status(),
		Roster: fsm.IDs(o.member.Roster()),
	}
	if len(now.Roster) == 0 {
		now.Roster = slices.Sorted(maps.Keys(o.peers))
	}
	if len(now.Roster) == 0 {
		now.Roster = []string{o.opts.MemberID}
	}
	summary, err := o.store.LocalSummary()
	now.DeadLetters, now.DeadLetterBytes = uint64(summary.Count), uint64(summary.Bytes)
	if err = cmp.Or(err, o.store.Health()); err != nil {
		now.Plane.DeadLetterError = err.Error()
	}
	if fault := cmp.Or(now.Member.DiskFault, o.store.Health()); fault != nil {
		now.StorageError = "cannot write to the data directory: " + fault.Error()
	}
	if problem := o.file.problem.Load(); problem != nil {
		now.FileProblem = *problem
	}
	bound, wanted := o.addresses(o.initial), o.addresses(now.Config)
	if bound.admin != wanted.admin {
		now.RestartRequired = append(now.RestartRequired, "http.admin_addr")
	}
	if bound.monitor != wanted.monitor {
		now.RestartRequired = append(now.RestartRequired, "http.monitor_addr")
	}
	if o.initial.HTTP.TLSCertFile != now.Config.HTTP.TLSCertFile {
		now.RestartRequired = append(now.RestartRequired, "http.tls_cert_file")
	}
	if o.initial.HTTP.TLSKeyFile != now.Config.HTTP.TLSKeyFile {
		now.RestartRequired = append(now.RestartRequired, "http.tls_key_file")
	}
	now.CertificateExpiry = o.certificate.expiry()
	return now
}
