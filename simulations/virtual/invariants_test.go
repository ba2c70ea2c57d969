package virtual

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/rollout"
	"github.com/cohort-bridge/cohort/simulations/checker"
)

// freshness is how old a member's answer may be when a trial is confirmed.
const freshness = time.Second

// invariants judge what data planes and operators saw, to the nanosecond. The
// members' own logs are judged by the checker of the real-process scenarios.
var invariants = []struct {
	promise string
	check   func(*history) error
}{
	{"no swap without every ack", (*history).everyAck},
	{"no boot on a trial", (*history).noBootOnTrial},
	{"only confirmed configs run outside a trial", (*history).onlyConfirmedKept},
	{"no member goes back to an older config", (*history).neverBack},
	{"no trial outlives its window", (*history).windowKept},
	{"no confirm without fresh answers", (*history).freshConfirm},
	{"never two valid leases", (*history).oneHolder},
	{"a post gets a true answer", (*history).trueAnswers},
}

func (h *history) violations() (all []error) {
	for _, invariant := range invariants {
		if err := invariant.check(h); err != nil {
			all = append(all, fmt.Errorf("%s: %w", invariant.promise, err))
		}
	}
	for _, v := range checker.CheckLogs(h.events) {
		if v.Violation != nil {
			all = append(all, fmt.Errorf("%s: %w", v.Promise, v.Violation))
		}
	}
	return all
}

// eachSwap returns the first complaint about any swap.
func (h *history) eachSwap(check func(l *life, i int, s *swap) error) error {
	for _, l := range h.lives {
		for i, s := range l.swaps {
			if err := check(l, i, s); err != nil {
				return fmt.Errorf("%s swapped to version %d as %s at %s, %w", l.id, s.version, s.standing, clock(s.at), err)
			}
		}
	}
	return nil
}

// firstSwap is when any process first swapped in a way that matches, or zero.
func (h *history) firstSwap(match func(*swap) bool) (first time.Time) {
	for _, l := range h.lives {
		if i := slices.IndexFunc(l.swaps, match); i >= 0 && (first.IsZero() || l.swaps[i].at.Before(first)) {
			first = l.swaps[i].at
		}
	}
	return first
}

func (h *history) everyAck() error {
	return h.eachSwap(func(_ *life, _ int, s *swap) error {
		for _, id := range slices.Concat(h.steady, h.rollouts[s.version].Epoch()) {
			if !slices.ContainsFunc(h.livesOf(id), func(l *life) bool {
				at, built := l.built[s.version]
				return built && !at.After(s.at)
			}) {
				return fmt.Errorf("before %s had built it", id)
			}
		}
		return nil
	})
}

func (h *history) noBootOnTrial() error {
	return h.eachSwap(func(l *life, i int, s *swap) error {
		began := h.firstSwap(func(other *swap) bool { return other.version == s.version })
		if s.standing == coordinator.Trial && (i == 0 || l.from.After(began)) {
			return errors.New("though the trial is older than the process")
		}
		return nil
	})
}

func (h *history) onlyConfirmedKept() error {
	return h.eachSwap(func(_ *life, _ int, s *swap) error {
		r, known := h.rollouts[s.version]
		switch {
		case !known:
		case r.Digest != s.document:
			return fmt.Errorf("which was %q and not %q", s.document, r.Digest)
		case s.standing != coordinator.Trial && !r.Succeeded():
			return fmt.Errorf("and it was %s", r.State)
		case s.standing != coordinator.Trial && r.ConfirmWindow > 0 && s.at.Before(r.ResolvedAt):
			return errors.New("while it was on trial")
		}
		return nil
	})
}

// neverBack lets a process start on an old local copy, as long as it says so.
func (h *history) neverBack() error {
	return h.eachSwap(func(l *life, i int, s *swap) error {
		newer := func(other *swap) bool { return other.standing != coordinator.Trial && other.version > s.version }
		if slices.ContainsFunc(l.swaps[:i], newer) {
			return errors.New("after it had run a newer one")
		}
		if first := h.firstSwap(newer); s.standing == coordinator.Final && !first.IsZero() && first.Before(l.from) {
			return errors.New("though a newer one was final before it started")
		}
		return nil
	})
}

// windowKept allows for freezes, and for building the config that takes over.
func (h *history) windowKept() error {
	return h.eachSwap(func(l *life, i int, s *swap) error {
		r, known := h.rollouts[s.version]
		if !known || s.standing != coordinator.Trial {
			return nil
		}
		if slices.ContainsFunc(l.swaps[:i], func(before *swap) bool { return before.version == s.version }) {
			return errors.New("for the second time")
		}
		served := l.served(i)
		limit := time.Duration(float64(r.ConfirmWindow)/l.clockRate) + maxBuildTime
		for _, frozen := range l.freezes {
			limit += max(0, frozen.overlap(served))
		}
		if took := served.until.Sub(served.from); took > limit {
			return fmt.Errorf("and ran it for %s, past its limit of %s", took, limit)
		}
		return nil
	})
}

// freshConfirm wants each member converged at some moment shortly before the
// confirm, and no earlier than when the last of them first was.
func (h *history) freshConfirm() error {
	for _, r := range h.rollouts {
		if r.State != rollout.Confirmed {
			continue
		}
		asked := span{r.ResolvedAt.Add(-freshness), r.ResolvedAt}
		spells, tried := map[string][]span{}, false
		for _, id := range r.Epoch() {
			var proved bool
			if spells[id], proved = h.convergedSpells(id, r.Generation); len(spells[id]) > 0 {
				asked.from = later(asked.from, earlier(spells[id][0].from, asked.until))
			}
			tried = tried || proved
		}
		for _, id := range r.Epoch() {
			if !slices.ContainsFunc(spells[id], func(s span) bool { return s.overlap(asked) >= 0 }) {
				return fmt.Errorf("rollout %d was confirmed at %s, and %s was not converged since %s", r.Generation, clock(asked.until), id, clock(asked.from))
			}
		}
		if !tried {
			return fmt.Errorf("rollout %d was confirmed, and every member abstained", r.Generation)
		}
	}
	return nil
}

// convergedSpells gives the times that a member ran a trial and was converged.
func (h *history) convergedSpells(id string, version uint64) (spells []span, proved bool) {
	for _, l := range h.livesOf(id) {
		for i, s := range l.swaps {
			for j, v := range s.verdicts {
				if s.version != version || !v.Converged {
					continue
				}
				spell := span{v.at, l.served(i).until}
				if j+1 < len(s.verdicts) {
					spell.until = s.verdicts[j+1].at
				}
				spells, proved = append(spells, spell), proved || !v.Abstains
			}
		}
	}
	return spells, proved
}

// oneHolder also wants tokens to grow, since they are what fences a former holder.
func (h *history) oneHolder() error {
	type claim struct {
		hold
		by *life
	}
	var claims []claim
	for _, l := range h.lives {
		for _, held := range l.holds {
			c := claim{*held, l}
			c.until = earlier(c.until, l.until)
			claims = append(claims, c)
		}
	}
	for _, a := range claims {
		for _, b := range claims {
			if a.key == b.key && (a.token < b.token && b.from.Before(a.until) || a.token == b.token && a.by != b.by) {
				return fmt.Errorf("%s held %q under token %d until %s, and %s under token %d from %s",
					a.by.id, a.key, a.token, clock(a.until), b.by.id, b.token, clock(b.from))
			}
		}
	}
	return nil
}

func (h *history) trueAnswers() error {
	if h.rollouts == nil {
		return nil
	}
	started := map[string]uint64{}
	for _, r := range h.rollouts {
		if other, twice := started[r.Digest]; twice {
			return fmt.Errorf("one post of %q started rollouts %d and %d", r.Digest, other, r.Generation)
		}
		started[r.Digest] = r.Generation
	}
	// Only the last document is ever posted again, and only after a refusal.
	final := map[string]answer{}
	for _, a := range h.posts {
		final[a.document] = a
	}
	for _, a := range final {
		if !errors.Is(a.err, coordinator.ErrOutcomeUnknown) && started[a.document] != a.generation {
			return fmt.Errorf("%q started rollout %d, and its poster was told %d (%w)", a.document, started[a.document], a.generation, a.err)
		}
	}
	return nil
}

// clock shows a time as the seconds since midnight, when each bubble begins.
func clock(t time.Time) string {
	return fmt.Sprintf("%.4fs", t.Sub(t.Truncate(24*time.Hour)).Seconds())
}
