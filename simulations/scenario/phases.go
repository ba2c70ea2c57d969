package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
)

// phase is a moment in the latest rollout.
type phase struct {
	name string
	// reached says whether it has come.
	reached func(context.Context, *stage) bool
	// lasted says, with the whole history, whether it had not passed by the time the fault was in place.
	lasted func(strike) bool
}

// strike is a fault that was aimed at a phase.
type strike struct {
	*checker.History
	generation uint64
	hold       time.Duration
	// done is when the fault was in place; for a kill, when the victims were gone.
	done time.Time
}

// before reports whether no member had logged any of the states by then.
func (k strike) before(states ...wire.State) bool {
	return !slices.ContainsFunc(states, func(state wire.State) bool {
		e, logged := k.Entered(k.generation, state)
		return logged && e.Time.Before(k.done)
	})
}

// swaps returns when the members that had begun the trial by then began it.
func (k strike) swaps() (times []time.Time) {
	for _, s := range k.Stints() {
		if s.Trial && s.Version == k.generation && s.From.Before(k.done) {
			times = append(times, s.From)
		}
	}
	return times
}

var (
	proposed = phase{"with the config proposed and no ack recorded", entered(wire.Proposed),
		func(k strike) bool { return k.before(wire.Staging, wire.Aborted) }}
	staging = phase{"with some acks recorded", entered(wire.Staging),
		func(k strike) bool { return k.before(wire.Committed, wire.Aborted) }}
	justCommitted = phase{"after the commit, before every member had swapped", entered(wire.Committed),
		func(k strike) bool { return len(k.swaps()) < len(k.Members) }}
	// Until the last member has held out for confirm_hold, no confirm can be on its way.
	midWindow = phase{"with every member on trial, and not all converged", everyoneOnTrial, func(k strike) bool {
		swaps := k.swaps()
		return len(swaps) == len(k.Members) && k.before(wire.Reverted) && k.done.Before(slices.MaxFunc(swaps, time.Time.Compare).Add(k.hold))
	}}
	// allButOneConverged needs an earlier fault to hold one member back.
	allButOneConverged = phase{"with every member but one converged", converged(1), undecided}
	beforeConfirm      = phase{"with every member converged, and no confirm recorded", converged(0), undecided}
)

func undecided(k strike) bool { return k.before(wire.Confirmed, wire.Reverted) }

func entered(state wire.State) func(context.Context, *stage) bool {
	return func(_ context.Context, s *stage) bool { return s.hasEntered(state) }
}

func (s *stage) hasEntered(states ...wire.State) bool {
	_, found := s.latest(func(e harness.Event) bool {
		return e.Kind == harness.Rollout && e.Generation == s.generation && slices.Contains(states, wire.State(e.State))
	})
	return found
}

func everyoneOnTrial(ctx context.Context, s *stage) bool {
	if slices.ContainsFunc(s.Members, func(m *harness.Member) bool { return !s.onTrial(m) }) {
		return false
	}
	// Some messages take the trial's routes first.
	return sleep(ctx, s.between(s.load.Hold/10, s.load.Hold/3)) == nil
}

// converged asks the coordinator, since members do not log their reports.
func converged(allBut int) func(context.Context, *stage) bool {
	return func(ctx context.Context, s *stage) bool {
		leader, _ := s.latest(elected)
		health, _ := s.Member(leader.Member).Health(ctx) // One that does not answer is asked again.
		r := health.ConfigWatch.Rollout
		return r != nil && r.Generation == s.generation && len(r.Converged) >= len(s.Members)-allBut
	}
}

// at strikes as soon as a phase has come, and has the history checked for whether that was soon enough.
func at(p phase, who role, f fault) step {
	return func(ctx context.Context, s *stage) error {
		if err := s.awaitPhase(ctx, p); err != nil {
			return err
		}
		if err := hit(who, f)(ctx, s); err != nil {
			return err
		}
		generation, done := s.generation, time.Now()
		s.landings = append(s.landings, func(h *checker.History) error {
			return story.Unless(p.lasted(strike{h, generation, s.load.Hold, done}), "it did not strike %s", p.name)
		})
		return nil
	}
}

func (s *stage) awaitPhase(ctx context.Context, p phase) error {
	const recheck = 10 * time.Millisecond
	giveUp := time.After(harness.Patience + s.window)
	for !p.reached(ctx, s) {
		if s.hasEntered(wire.Aborted, wire.Reverted, wire.Confirmed) {
			return fmt.Errorf("%w: the rollout ended before it was seen %s", errMissed, p.name)
		}
		select {
		case <-s.logged:
		case <-time.After(recheck):
		case <-giveUp:
			return fmt.Errorf("rollout %d was never seen %s", s.generation, p.name)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// reach waits for a phase.
func reach(p phase) step {
	return func(ctx context.Context, s *stage) error { return s.awaitPhase(ctx, p) }
}
