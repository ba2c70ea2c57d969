package virtual

import (
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/rollout"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// history is what a run showed. Its times are all from the one true clock.
type history struct {
	// steady has the members that were in the roster throughout.
	steady []string
	events harness.Events
	lives  []*life
	posts  []answer
	// rollouts is by generation, as the members agreed on them in the end.
	rollouts map[uint64]rollout.Rollout
}

// answer is what an operator was told about a post.
type answer struct {
	document   string
	generation uint64
	err        error
}

// span has a zero until while it lasts.
type span struct{ from, until time.Time }

// overlap is how long a span shares with another that has ended, or is negative.
func (s span) overlap(ended span) time.Duration {
	until := ended.until
	if !s.until.IsZero() {
		until = earlier(until, s.until)
	}
	return until.Sub(later(s.from, ended.from))
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// life is what one process was seen to do, from outside the member.
type life struct {
	span
	id        string
	number    int
	clockRate float64
	// built is when each version was first staged.
	built   map[uint64]time.Time
	swaps   []*swap
	freezes []*span
	holds   []*hold
}

type swap struct {
	at       time.Time
	version  uint64
	standing coordinator.Standing
	document string
	verdicts []verdict
}

type verdict struct {
	at time.Time
	coordinator.Convergence
}

// hold is a time in which a process was told that it could rely on a lease.
type hold struct {
	span
	key   string
	token uint64
}

func (h *history) livesOf(id string) []*life {
	return slices.DeleteFunc(slices.Clone(h.lives), func(l *life) bool { return l.id != id })
}

// served is how long the process ran its i'th swap.
func (l *life) served(i int) span {
	if i+1 < len(l.swaps) {
		return span{l.swaps[i].at, l.swaps[i+1].at}
	}
	return span{l.swaps[i].at, l.until}
}

// rely records a promise, and reports whether it begins a new hold.
func (l *life) rely(key string, token uint64, until time.Time) bool {
	for _, h := range l.holds {
		if h.token == token && h.until.After(time.Now()) {
			h.until = later(h.until, until)
			return false
		}
	}
	l.holds = append(l.holds, &hold{span{time.Now(), until}, key, token})
	return true
}

func (l *life) letGo(token uint64) {
	for _, h := range l.holds {
		if h.token == token {
			h.until = earlier(h.until, time.Now())
		}
	}
}
