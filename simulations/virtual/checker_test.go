package virtual

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/rollout"
)

func at(millis int) time.Time { return time.Unix(0, 0).Add(time.Duration(millis) * ms) }

// soundHistory has two members confirm a trial, and pass a lease from a to b.
func soundHistory(t *testing.T) *history {
	m, err := rollout.Seed("old", "file", []string{"a", "b"}, at(0))
	if err != nil {
		t.Fatal(err)
	}
	second := m.Latest
	second.Generation, second.Digest, second.State = 2, "new", rollout.Confirmed
	second.ConfirmWindow, second.ResolvedAt = 2*time.Second, at(1500)
	h := &history{rollouts: map[uint64]rollout.Rollout{1: m.Latest, 2: second}, posts: []answer{{"new", 2, nil}}}
	for i, id := range second.Epoch() {
		h.lives = append(h.lives, &life{
			span: span{at(0), at(9000)}, id: id, clockRate: 1,
			built: map[uint64]time.Time{1: at(10), 2: at(100)},
			swaps: []*swap{
				{at(20), 1, coordinator.Final, "old", nil},
				{at(200), 2, coordinator.Trial, "new", []verdict{{at(300 + 1000*i), coordinator.Convergence{Converged: true}}}},
				{at(1600), 2, coordinator.Final, "new", nil},
			},
			holds: []*hold{{span{at(1000 * i), at(1000 * (i + 1))}, "x", uint64(i + 1)}},
		})
	}
	return h
}

func TestEachCheckCanFail(t *testing.T) {
	if violations := soundHistory(t).violations(); len(violations) > 0 {
		t.Fatalf("a sound history is refused: %v", violations)
	}
	amend := func(h *history, change func(*rollout.Rollout)) {
		r := h.rollouts[2]
		change(&r)
		h.rollouts[r.Generation] = r
	}
	for complaint, spoil := range map[string]func(h *history, a, b *life){
		"before b had built it":       func(_ *history, _, b *life) { b.built[2] = at(201) },
		"is older than the process":   func(_ *history, a, _ *life) { a.swaps = a.swaps[1:] },
		`which was "odd"`:             func(_ *history, a, _ *life) { a.swaps[2].document = "odd" },
		"and it was reverted":         func(h *history, _, _ *life) { amend(h, func(r *rollout.Rollout) { r.State = rollout.Reverted }) },
		"while it was on trial":       func(_ *history, a, _ *life) { a.swaps[2].at = at(1499) },
		"after it had run a newer":    func(_ *history, a, _ *life) { a.swaps = append(a.swaps, a.swaps[0]) },
		"was final before it started": func(_ *history, a, _ *life) { a.from = at(1601) },
		"past its limit":              func(_ *history, a, _ *life) { a.clockRate = 2 },
		"for the second time":         func(_ *history, a, _ *life) { a.swaps[2].standing = coordinator.Trial },
		"b was not converged":         func(_ *history, _, b *life) { b.swaps[1].verdicts = nil },
		"a was not converged": func(_ *history, a, _ *life) {
			a.swaps[1].verdicts = append(a.swaps[1].verdicts, verdict{at: at(1299)})
		},
		"every member abstained": func(_ *history, a, b *life) {
			a.swaps[1].verdicts[0].Abstains, b.swaps[1].verdicts[0].Abstains = true, true
		},
		"b under token 2":     func(_ *history, a, _ *life) { a.holds[0].until = at(1001) },
		"a under token 3":     func(_ *history, a, _ *life) { a.holds[0].token = 3 },
		"b under token 1":     func(_ *history, _, b *life) { b.holds[0].token = 1 },
		"started rollouts":    func(h *history, _, _ *life) { amend(h, func(r *rollout.Rollout) { r.Generation = 3 }) },
		"its poster was told": func(h *history, _, _ *life) { h.posts[0] = answer{"new", 0, coordinator.ErrNoQuorum} },
	} {
		h := soundHistory(t)
		spoil(h, h.lives[0], h.lives[1])
		if err := errors.Join(h.violations()...); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want a complaint of %q, got: %v", complaint, err)
		}
	}
}

func TestASeedDecidesItsSchedule(t *testing.T) {
	if !reflect.DeepEqual(newSchedule(7), newSchedule(7)) || reflect.DeepEqual(newSchedule(7), newSchedule(8)) {
		t.Error("a schedule must follow from its seed, and from nothing else")
	}
}
