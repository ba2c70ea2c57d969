package dataplane

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// closePatience bounds each polite step of closing: waiting for answers, and saying goodbye.
	closePatience = time.Second
	watchdogTick  = time.Second
	pollTick      = 2 * time.Millisecond
)

// session keeps one identity connected. Its intake and outlet hold the
// messages, so they survive reconnects and changes of settings.
type session struct {
	plane    *Plane
	identity string
	intake   intake
	outlet   outlet

	// stopping is raised when intake stops.
	stopping signal
	duty
	// onTrial is true while the connection in use, or being made, has a trial's settings.
	onTrial atomic.Bool
	// evicted is true from a takeover without a quorum until there is one, or the peer has been down.
	evicted atomic.Bool

	stop context.CancelFunc
	done chan struct{}

	mu       sync.Mutex
	endpoint *endpoint
	// tried is true when a trial changed the endpoint's settings.
	tried bool
	// interrupt ends the connection, or the attempt, that uses the current settings.
	interrupt context.CancelFunc
	farewell  Farewell
	gate
	twinship
	link
}

// link is the state of a session's connection.
type link struct {
	connected bool
	// since is when connected last changed.
	since              time.Duration
	lastError          error
	connects, recycles uint64
}

func newSession(p *Plane, e *endpoint) *session {
	s := &session{plane: p, identity: e.traits.Identity, endpoint: e, done: make(chan struct{})}
	s.since, s.parked = uptime(), true
	s.outlet.wake, s.outlet.thinned, s.stopping = newSignal(), newSignal(), newSignal()
	in := &s.intake
	in.session, in.traits = s, e.traits
	in.room, in.refetch, in.resubscribe = newSignal(), newSignal(), newSignal()
	in.byTag, in.lanes = map[uint32][]*feed{}, map[*route]*lane{}
	return s
}

// start connects, once the last holder of the identity has let go.
func (s *session) start(predecessor <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	go func() {
		defer s.plane.poke.raise()
		defer close(s.done)
		if predecessor != nil {
			<-predecessor
		}
		s.run(ctx)
	}()
}

// use adopts an endpoint, and reconnects if its settings differ.
func (s *session) use(e *endpoint, trial bool) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = !s.endpoint.sameSettings(e)
	if trial && changed || s.tried && !changed {
		s.onTrial.Store(trial) // after a revert it stays set until the trial's connection has closed
	}
	s.endpoint, s.tried = e, trial && (changed || s.tried)
	if changed {
		s.lastError = nil
		s.setConnected(false)
		s.restart()
	}
	return changed
}

func (s *session) close(farewell Farewell) {
	s.mu.Lock()
	s.farewell = farewell
	s.mu.Unlock()
	s.stop()
}

func (s *session) run(ctx context.Context) {
	var previous Conn
	for ctx.Err() == nil {
		settings, interrupt := context.WithCancel(ctx)
		s.mu.Lock()
		s.interrupt, s.parked = interrupt, !s.open
		s.onTrial.Store(s.tried)
		e, state := s.endpoint, s.gate
		s.mu.Unlock()
		if state.open {
			previous = s.keepConnected(settings, e, state.grant, previous)
		} else {
			previous = nil // another member may use the identity meanwhile
			s.plane.poke.raise()
			<-settings.Done()
		}
		interrupt()
	}
}

// keepConnected dials an endpoint until the context ends, and returns the last connection.
func (s *session) keepConnected(ctx context.Context, e *endpoint, g grant, previous Conn) Conn {
	delays := &backoff.ExponentialBackOff{
		InitialInterval: e.traits.ReconnectDelay, MaxInterval: e.traits.ReconnectMaxDelay,
		Multiplier: 2, RandomizationFactor: 0.2,
	}
	losses := 0
	for s.awaitTurn(ctx, g) {
		began := time.Now()
		conn, err := s.connect(ctx, e, g, previous)
		if conn == nil {
			losses = 0
			s.evicted.Store(false)
		} else if previous, losses = conn, losses+1; time.Since(began) > youngConnection {
			delays.Reset()
			losses = 1
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		s.noteFailure(ctx, err)
		// Not every peer says why it hangs up, so two losses in quick succession count as a takeover, if there is a claim to take.
		if e.adoptable && (errors.Is(err, ErrTakenOver) || losses > 1 && e.traits.Claim != "") {
			s.yieldWithoutQuorum(ctx)
		}
		sleep(ctx, delays.NextBackOff(), nil)
	}
	return previous
}

// connect makes one connection and serves it to its end. The error is nil when we chose to end it.
func (s *session) connect(ctx context.Context, e *endpoint, g grant, previous Conn) (Conn, error) {
	ctx, done := s.whileLeased(ctx, g)
	defer done()
	inlet := s.intake.reopen(e.traits)
	conn, err := e.Connect(ctx, Link{Inlet: inlet, Previous: previous, Token: g.token})
	if err != nil {
		return nil, err
	}
	return conn, s.serve(ctx, conn, inlet, g)
}

func (s *session) serve(ctx context.Context, conn Conn, inlet inlet, g grant) error {
	began := time.Now()
	s.noteConnected(ctx)
	work, stopWork := context.WithCancel(ctx)
	defer stopWork()
	var workers sync.WaitGroup
	sendFailed := make(chan error, 1)
	workers.Go(func() {
		if err := s.outlet.pump(work, conn, func() bool { return s.leaseLeft(g) > 0 }); err != nil {
			sendFailed <- err
		}
	})
	workers.Go(func() { s.followWishes(work, conn) })

	cause := s.watch(ctx, conn, sendFailed)
	stopWork()
	s.outlet.up.Store(false)
	close(inlet.closing)
	goodbye, cancel := context.WithTimeout(context.Background(), min(2*closePatience, s.leaseLeft(g)))
	defer cancel()
	if cause == nil {
		s.awaitAnswers(goodbye, conn)
	} else {
		cancel()
	}
	s.mu.Lock()
	s.setConnected(false)
	farewell := s.farewell
	s.mu.Unlock()
	s.drainIfStopping(conn) // watch may have seen the end first
	conn.Close(goodbye, farewell)
	workers.Wait()
	if errors.Is(cause, errOverdue) || errors.Is(cause, errLeaseLapsed) {
		s.outlet.disconnected(nil, 0)
	} else {
		s.outlet.disconnected(cause, time.Since(began))
	}
	s.plane.poke.raise()
	return cause
}

// watch waits for a reason to end the connection.
func (s *session) watch(ctx context.Context, conn Conn, sendFailed <-chan error) error {
	watchdog := time.NewTicker(watchdogTick)
	defer watchdog.Stop()
	for {
		select {
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), errLeaseLapsed) {
				return errLeaseLapsed
			}
			return nil
		case <-s.stopping:
			s.drainIfStopping(conn)
		case err := <-conn.Lost():
			return err
		case err := <-sendFailed:
			return err
		case <-s.intake.refetch:
			s.mu.Lock()
			s.recycles++
			s.mu.Unlock()
			s.log().Info("reconnecting to fetch messages that did not fit in memory", "event", "refetch")
			return nil
		case now := <-watchdog.C:
			if err := s.outlet.overdue(now); err != nil {
				return err
			}
		}
	}
}

func (s *session) drainIfStopping(conn Conn) {
	if drainer, cares := conn.(Drainer); cares && s.intake.isClosed() {
		drainer.Drain()
	}
}

// awaitAnswers lets the destination answer what it has, so that closing causes no duplicates.
func (s *session) awaitAnswers(ctx context.Context, conn Conn) {
	for deadline := time.Now().Add(closePatience); time.Now().Before(deadline) && ctx.Err() == nil; {
		if _, inFlight, _ := s.outlet.load(); inFlight == 0 {
			return
		}
		select {
		case <-conn.Lost():
			return
		case <-time.After(pollTick):
		}
	}
}

func (s *session) noteConnected(ctx context.Context) {
	s.outlet.connected()
	s.mu.Lock()
	if ctx.Err() == nil { // else these are no longer the session's settings
		s.setConnected(true)
		s.lastError = nil
	}
	s.connects++
	s.mu.Unlock()
	s.log().Info("session connected", "event", "connected")
	s.plane.poke.raise()
}

func (s *session) noteFailure(ctx context.Context, err error) {
	s.mu.Lock()
	news := s.lastError == nil || s.lastError.Error() != err.Error()
	if ctx.Err() == nil {
		s.lastError = err
	}
	s.mu.Unlock()
	if news {
		s.log().Warn("session is down", "event", "disconnected", "error", err)
	}
	s.plane.poke.raise()
}

func (s *session) setConnected(connected bool) {
	if s.connected != connected {
		s.connected, s.since = connected, uptime()
	}
}

func (s *session) state() (*endpoint, link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endpoint, s.link
}

// sending reports whether the session's connection owes us answers.
func (s *session) sending() bool {
	queued, inFlight, _ := s.outlet.load()
	return queued+inFlight > 0
}

// outage is why the session's connection turns messages away, if it does.
func (s *session) outage() error {
	_, _, outage := s.outlet.load()
	return outage
}

func (s *session) log() *slog.Logger {
	e, _ := s.state()
	return s.plane.log.With("session", e.name)
}
