// Package dataplane runs routes.
//
// A Plane stages a config document into a Plan and swaps to it, touching only
// what changed. Each connection is a session, whose intake holds a message
// until every route is done with it and whose outlet sends in order. Protocols
// plug in as a Transport.
//
// Locks are taken in the order ledger, Plane, intake, then session or outlet.
package dataplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// settleTick paces the plane while a swap, a trial or a retry is under way. Otherwise it sleeps.
const settleTick = 20 * time.Millisecond

// Options are what a Plane needs from its process.
type Options struct {
	MemberID string
	// DataDir keeps the record of subscriptions. A plane that only stages needs none.
	DataDir     string
	Plugins     *Registry
	DeadLetters DeadLetters
	Outbox      Outbox
	// CohortID, if set, gives a name that no other bridge has, for loop protection.
	CohortID func() string
	// UpToDate, if set, reports whether the running plan is the cohort's latest
	// and no change is under way. Only then are queues that it lacks dead-lettered.
	UpToDate func() bool
	// Ownership may be nil for a plane that is alone: it then holds every lease.
	Ownership Ownership
	// TransportAddr, if set, wins over the config's. CredentialsDir holds the files that credentials_uri names.
	TransportAddr, CredentialsDir string
	// TransportTLS, if set, encrypts the listener at that address.
	TransportTLS *tls.Config
	// Env resolves references; it defaults to the process's own.
	Env    config.Env
	Logger *slog.Logger
}

// Plane runs one member's routes.
type Plane struct {
	options    Options
	log        *slog.Logger
	ledger     *ledger
	undertaker undertaker
	// poke asks for a look at whatever is under way; changed tells of a new Convergence.
	poke, changed signal

	// lookAgain pokes later, for what only the passing of time changes.
	lookAgain *time.Timer

	life           context.Context
	background     sync.WaitGroup
	stopBackground context.CancelFunc
	stopOnce       sync.Once
	stopErr        error

	mu sync.Mutex
	// stopping is true from the start of Stop, and stopped once it has drained.
	stopping, stopped bool
	standing          Standing
	// running is the plan swapped to last; base is the last that was not a trial.
	running, base generation
	sessions      map[string]*session
	// closing holds retired sessions until they have let go of their identity.
	closing  map[string]*session
	counters map[string]*routeCounters
	trial    *trial
	// ledgerStale is true when the ledger may differ from the sessions.
	ledgerStale bool
	government
	orphanage
}

// New returns a plane that runs nothing until its first Swap.
func New(options Options) (*Plane, error) {
	if options.Plugins == nil {
		return nil, errors.New("the data plane needs a registry of plugins")
	}
	if options.Env.LookupEnv == nil {
		options.Env = config.SystemEnv()
	}
	if options.Ownership == nil {
		options.Ownership = &soleOwner{member: options.MemberID, changed: newSignal(), leases: map[string]Lease{}}
	}
	p := &Plane{
		options: options, log: cmp.Or(options.Logger, slog.Default()), poke: newSignal(), changed: newSignal(),
		sessions: map[string]*session{}, closing: map[string]*session{}, counters: map[string]*routeCounters{},
	}
	p.released, p.adopted = map[grant]bool{}, map[string]adoption{}
	p.undertaker.store, p.undertaker.log, p.undertaker.wake = options.DeadLetters, p.log, newSignal()
	var err error
	p.ledger, err = openLedger(options.DataDir, p.ledgerEntries)
	return p, err
}

func (p *Plane) startBackground() {
	ctx, cancel := context.WithCancel(context.Background())
	p.life, p.stopBackground, p.lookAgain = ctx, cancel, time.AfterFunc(0, p.poke.raise)
	p.background.Go(func() {
		orphanCheck := time.NewTicker(orphanInterval)
		defer orphanCheck.Stop()
		for {
			select {
			case <-p.options.Ownership.Changed():
				p.poke.raise()
			case <-orphanCheck.C:
				p.findOrphans()
			case <-ctx.Done():
				return
			}
		}
	})
	p.background.Go(func() { p.undertaker.run(ctx) })
	p.background.Go(func() { p.settle(ctx) })
	p.background.Go(func() { p.watchStrays(ctx) })
}

// settle carries swaps through to their end.
func (p *Plane) settle(ctx context.Context) {
	for ctx.Err() == nil {
		p.mu.Lock()
		busy := !p.stopped && p.advance()
		stale := p.ledgerStale
		p.ledgerStale = false
		p.mu.Unlock()
		if stale {
			if err := p.ledger.flush(); err != nil {
				p.log.Error("cannot record subscriptions", "error", err)
			}
		}
		// A burst of pokes, as when many sessions connect, shares one pass.
		sleep(ctx, pollTick, nil)
		if busy {
			sleep(ctx, settleTick, p.poke)
			continue
		}
		select {
		case <-p.poke:
		case <-ctx.Done():
		}
	}
}

// Changed is signalled when Convergence may have changed.
func (p *Plane) Changed() <-chan struct{} { return p.changed }

// Convergence is the verdict on the running trial, as of now.
func (p *Plane) Convergence() Convergence {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trial == nil {
		return Convergence{}
	}
	p.judgeTrial()
	return p.trial.verdict
}

// Stop takes no more messages, settles those in hand until the context ends,
// closes every connection and gives up its leases. What it cuts off stays unacked, and is an error.
// Every call returns the result of the first.
func (p *Plane) Stop(ctx context.Context) error {
	p.stopOnce.Do(func() {
		p.mu.Lock()
		p.stopping = true
		sessions := slices.Collect(maps.Values(p.sessions))
		for _, s := range sessions {
			s.stopIntake()
		}
		p.mu.Unlock()
		p.stopErr = drain(ctx, sessions)

		p.mu.Lock()
		p.stopped = true
		sessions = slices.AppendSeq(slices.Collect(maps.Values(p.sessions)), maps.Values(p.closing))
		for _, s := range p.sessions {
			s.close(KeepSession)
		}
		stopBackground := p.stopBackground
		p.mu.Unlock()
		for _, s := range sessions {
			<-s.done
		}
		if stopBackground != nil {
			stopBackground()
			p.background.Wait()
			p.lookAgain.Stop()
			p.leave()
		}
	})
	return p.stopErr
}

func drain(ctx context.Context, sessions []*session) error {
	for {
		unsettled := unsettledIn(sessions)
		if unsettled == 0 {
			return nil
		}
		if !sleep(ctx, pollTick, nil) {
			return fmt.Errorf("%d messages were still in flight, and are left unacked", unsettled)
		}
	}
}

func (in *intake) isClosed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.closed
}

// worthWaitingFor counts the unsettled messages, or none when all are stuck
// behind an outage and safe at their source.
func (in *intake) worthWaitingFor() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	blocked := len(in.strays) > 0
	for _, l := range in.lanes {
		if l.pending == 0 {
			continue
		}
		if l.destinationsUp() && !l.turnedAway() && (!l.onTrial() || l.failing < l.admitted) {
			return in.unsettled
		}
		blocked = true
	}
	if blocked {
		return in.unrepeatable
	}
	return in.unsettled
}
