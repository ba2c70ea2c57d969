package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/story"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

// stage is one run's cohort, brokers and traffic, and what has been done to them. One goroutine uses it.
type stage struct {
	*harness.Cohort
	opts Options
	load *workload.Workload
	tell *story.Story
	dice *rand.Rand

	brokers    []*broker.Broker
	brokerKind broker.Kind
	// gates has, by member id, a proxy before each broker. The traffic bypasses them.
	gates   map[string][]*proxy.Proxy
	traffic *flow
	// logged wakes a wait for an event.
	logged  chan struct{}
	closers []func()

	history checker.History
	// landings say, once the history is whole, whether each fault struck when it should have.
	landings     []func(*checker.History) error
	expectations []checker.Verdict

	// labels counts the changes made. The latest one accepted is generation, with window.
	labels     int
	generation uint64
	window     time.Duration
	// victims are those of the latest fault, and undo ends the faults that last.
	victims []*harness.Member
	undo    []func() error
}

func newStage(opts Options, tell *story.Story, attempt int) *stage {
	return &stage{
		opts: opts, load: opts.Workload, tell: tell, dice: rand.New(rand.NewPCG(opts.Seed, uint64(attempt))),
		gates: map[string][]*proxy.Proxy{}, logged: make(chan struct{}, 1), generation: 1,
		history: checker.History{Start: time.Now(), Members: opts.Workload.Members, Unlabelled: opts.Workload.Headerless},
	}
}

func (s *stage) start(ctx context.Context) error {
	s.tell.Chapter("Start brokers and a cohort")
	env, err := s.startBrokers()
	if err != nil {
		return err
	}
	first, err := s.load.Document(workload.Change{})
	if err != nil {
		return err
	}
	s.Cohort, err = harness.Start(ctx, harness.Options{
		Binary: s.opts.Binary, Members: s.load.Members, Config: first, Env: env, ProxyPeers: true,
		ExtraPatience: s.load.Window + s.load.StageTimeout, Observe: s.observe,
	})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = s.Close() }) // The checker reports crashes.
	if err := s.awaitCalm(ctx); err != nil {
		return err
	}
	if err := s.startTraffic(ctx); err != nil {
		return err
	}
	// With a confirmed config that is not the members' file, booting on the file cannot pass.
	return s.perform(ctx, []step{post(plainChange), outcome(), calm})
}

// startBrokers returns the variables that lead each member to its gates.
func (s *stage) startBrokers() (map[string][]string, error) {
	env := map[string][]string{}
	for i := range s.load.Brokers {
		b, err := broker.Start(broker.Options{Kind: s.opts.Broker, Forbidden: workload.Forbidden})
		if err != nil {
			return nil, err
		}
		s.brokers, s.brokerKind, s.closers = append(s.brokers, b), b.Kind, append(s.closers, b.Close)
		for _, id := range s.load.Members {
			gate, err := proxy.StartMQTT(b.Addr)
			if err != nil {
				return nil, err
			}
			s.gates[id], s.closers = append(s.gates[id], gate), append(s.closers, gate.Close)
			env[id] = append(env[id], workload.Variable(i)+"="+gate.URL())
		}
	}
	if s.brokerKind == broker.Embedded {
		s.history.Unordered = "the embedded broker redelivers out of order; install Mosquitto"
	}
	return env, nil
}

func (s *stage) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *stage) observe(e harness.Event) {
	select {
	case s.logged <- struct{}{}:
	default:
	}
	s.tell.Observe(e)
}

// latest returns the last event that matches.
func (s *stage) latest(match func(harness.Event) bool) (harness.Event, bool) {
	for _, e := range slices.Backward(s.Events()) {
		if match(e) {
			return e, true
		}
	}
	return harness.Event{}, false
}

// awaitCalm returns once every member runs the confirmed config, and every session has a member that serves it.
func (s *stage) awaitCalm(ctx context.Context) error {
	return s.Await(ctx, "every member to serve the confirmed config", func() error {
		s.history.Last = map[string]wire.Status{}
		served, problems := map[string]bool{}, []error(nil)
		for _, m := range s.Members {
			status, err := m.Admin.Status(ctx)
			if err == nil {
				s.history.Last[m.ID], err = status, s.unrest(status)
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", m.ID, err))
			}
			for _, session := range status.Health.Sessions {
				if session.Exclusive {
					served[session.SessionID] = served[session.SessionID] || session.HasLease && session.Ready
				}
			}
		}
		for id, ok := range served {
			if !ok {
				problems = append(problems, fmt.Errorf("no member serves session %q", id))
			}
		}
		return errors.Join(problems...)
	})
}

func (s *stage) unrest(status wire.Status) error {
	health := status.Health
	switch watch := health.ConfigWatch; {
	case !health.Cluster.Quorum:
		return errors.New("it has no quorum")
	case watch.Rollout != nil && !watch.Rollout.Final(), s.generation > 1 && (watch.Rollout == nil || watch.Rollout.Generation < s.generation):
		return fmt.Errorf("it knows no outcome of rollout %d", s.generation)
	case watch.RunningVersion != status.ConfirmedVersion:
		return fmt.Errorf("it runs version %d, not %d", watch.RunningVersion, status.ConfirmedVersion)
	case len(health.Cluster.Adopted) > 0:
		return fmt.Errorf("it still serves the sessions of %v", health.Cluster.Adopted)
	case health.StorageError != "":
		return errors.New(health.StorageError)
	case health.Level != wire.LevelFull && !health.StandingBy():
		routes := slices.DeleteFunc(slices.Clone(health.Routes), func(r wire.Route) bool { return r.Ready || r.Standby })
		sessions := slices.DeleteFunc(slices.Clone(health.Sessions), func(s wire.Session) bool { return s.Ready && !s.MemoryFull || s.Exclusive && !s.HasLease })
		return fmt.Errorf("it is at level %s, with routes %+v and sessions %+v not ready", health.Level, routes, sessions)
	}
	return nil
}

// recordRollouts asks each member how the rollouts ended. It runs after every one, since members forget the oldest.
func (s *stage) recordRollouts(ctx context.Context) error {
	return s.Await(ctx, "every member's history", func() error {
		for _, m := range s.Members {
			rollouts, err := m.Admin.Rollouts(ctx)
			if err != nil {
				return err
			}
			for _, r := range rollouts {
				known := func(k checker.Reported) bool {
					return k.Generation == r.Generation && k.Member == m.ID && k.State == r.State
				}
				if r.Final() && !slices.ContainsFunc(s.history.Rollouts, known) {
					s.history.Rollouts = append(s.history.Rollouts, checker.Reported{Member: m.ID, Rollout: r})
				}
			}
		}
		return nil
	})
}

// finish ends the faults and the traffic, and completes the history.
func (s *stage) finish(ctx context.Context) error {
	err := errors.Join(heal(ctx, s), s.awaitCalm(ctx), s.recordRollouts(ctx), s.settleTraffic(ctx),
		s.Await(ctx, "former holders to give up their leases", func() error { return checker.SilentHolder(s.Events()) }))
	s.history.Events, s.history.End = s.Events(), time.Now()
	return err
}
