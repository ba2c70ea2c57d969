package checker

import (
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

const (
	// TimerGrace is how late a busy machine may run a member's timer.
	TimerGrace = 3 * time.Second
	// answerAge is above the second for which a coordinator trusts a member's answer.
	answerAge = 1500 * time.Millisecond
)

// outcomes are those in the logs and those that the APIs reported.
func (h *History) outcomes() []Reported {
	all := slices.Clone(h.Rollouts)
	for _, e := range h.Events.Of(harness.Rollout) {
		if r := (wire.Rollout{Generation: e.Generation, State: wire.State(e.State), ConfirmPending: e.Trial}); r.Final() {
			all = append(all, Reported{e.Member, r})
		}
	}
	return all
}

func (h *History) oneOutcome() error {
	seen := map[uint64]Reported{}
	for _, r := range h.outcomes() {
		if other, known := seen[r.Generation]; known && other.State != r.State {
			return fmt.Errorf("rollout %d was %s on %s and %s on %s", r.Generation, other.State, other.Member, r.State, r.Member)
		}
		seen[r.Generation] = r
	}
	return nil
}

// final reports whether the event has a member serve a version outside a trial.
func final(e harness.Event) bool { return e.Kind == harness.Boot || e.Kind == harness.Swap && !e.Trial }

func (h *History) noFailedConfigKept() error {
	failed := map[uint64]wire.State{}
	for _, r := range h.outcomes() {
		if !r.Succeeded() {
			failed[r.Generation] = r.State
		}
	}
	for _, e := range h.Events.Where(final) {
		if outcome := failed[e.Version]; outcome != "" {
			return fmt.Errorf("%s ran version %d outside its trial, and it was %s", e.Member, e.Version, outcome)
		}
	}
	return nil
}

func (h *History) builtFirst() error {
	staged := h.Events.Of(harness.Staged)
	for _, swap := range h.Events.Of(harness.Swap) {
		if swap.Version == 1 {
			continue // Every member started with it.
		}
		for _, member := range h.Members {
			built := func(e harness.Event) bool {
				return e.Member == member && e.Version == swap.Version && !e.Time.After(swap.Time)
			}
			if !slices.ContainsFunc(staged, built) {
				return fmt.Errorf("%s served version %d before %s had built it", swap.Member, swap.Version, member)
			}
		}
	}
	return nil
}

func (h *History) noBootOnTrial() error {
	for _, e := range h.Events.Where(final) {
		if r, _ := h.Outcome(e.Version); r.State == wire.Confirmed && e.Time.Before(r.ResolvedAt) {
			return fmt.Errorf("%s took version %d as final while it was on trial", e.Member, e.Version)
		}
	}
	for _, s := range h.Stints() {
		if !s.Trial {
			continue
		}
		started, _ := h.first(func(e harness.Event) bool {
			return e.Kind == harness.Started && e.Member == s.Member && e.Life == s.Life
		})
		if commit, found := h.Entered(s.Version, wire.Committed); found && started.Time.After(commit.Time) {
			return fmt.Errorf("%s started during the trial of version %d, and ran it", s.Member, s.Version)
		}
	}
	return nil
}

func (h *History) windowKept() error {
	signals := h.Events.Where(func(e harness.Event) bool { return e.Kind == harness.Frozen || e.Kind == harness.Thawed })
	for _, s := range h.Stints() {
		if !s.Trial {
			continue
		}
		commit, _ := h.Entered(s.Version, wire.Committed)
		window, err := time.ParseDuration(commit.Window)
		if err != nil {
			return fmt.Errorf("%s tried version %d, and no member logged its window", s.Member, s.Version)
		}
		// A frozen process can act only once it is thawed.
		due, frozen := s.From.Add(window), false
		for _, e := range signals {
			if e.Member != s.Member || e.Life != s.Life || !frozen && e.Time.After(due.Add(TimerGrace)) {
				continue
			}
			if frozen = e.Kind == harness.Frozen; !frozen && e.Time.After(due) {
				due = e.Time
			}
		}
		if !frozen && s.Until.After(due.Add(TimerGrace)) {
			return fmt.Errorf("%s ran version %d for %s, with a window of %s", s.Member, s.Version, round(s.Until.Sub(s.From)), window)
		}
	}
	return nil
}

// freshConfirm needs every member to have been on the trial, and awake, just before the coordinator decided.
func (h *History) freshConfirm() error {
	stints := h.Stints()
	for _, r := range h.Rollouts {
		if r.State != wire.Confirmed {
			continue
		}
		asked := r.ResolvedAt.Add(-answerAge)
		for _, member := range h.Members {
			trying := func(s Stint) bool {
				return s.Member == member && s.Trial && s.Version == r.Generation && s.From.Before(r.ResolvedAt) && s.Until.After(asked)
			}
			if !slices.ContainsFunc(stints, trying) {
				return fmt.Errorf("version %d was confirmed while %s was not running it", r.Generation, member)
			}
			if h.frozenThroughout(member, asked, r.ResolvedAt) {
				return fmt.Errorf("version %d was confirmed while %s was frozen", r.Generation, member)
			}
		}
	}
	return nil
}

func (h *History) frozenThroughout(member string, from, until time.Time) (frozen bool) {
	for _, e := range h.Events {
		switch {
		case e.Member != member || e.Time.After(until):
		case e.Kind == harness.Frozen:
			frozen = e.Time.Before(from)
		case e.Kind == harness.Thawed || e.Kind == harness.Started:
			frozen = false
		}
	}
	return frozen
}

func (h *History) noCrash() error {
	asked := map[string]harness.Kind{}
	for _, e := range h.Events {
		switch e.Kind {
		case harness.Started, harness.Killed, harness.Terminated:
			asked[e.Member] = e.Kind
		case harness.Exited:
			if how := asked[e.Member]; how != harness.Killed && (how != harness.Terminated || e.Reason != "exit status 0") {
				return fmt.Errorf("%s ended with %s", e.Member, e.Reason)
			}
		}
	}
	return nil
}

func (h *History) agreement() error {
	version, label := uint64(1), 0
	for _, r := range h.Rollouts {
		if r.Succeeded() {
			version = max(version, r.Generation)
		}
	}
	for _, p := range h.Posts {
		if p.Generation == version {
			label = p.Label
		}
	}
	for _, member := range h.Members {
		status, answered := h.Last[member]
		switch watch := status.Health.ConfigWatch; {
		case !answered:
			return fmt.Errorf("%s does not answer", member)
		case watch.RunningVersion != version || status.ConfirmedVersion != version:
			return fmt.Errorf("%s runs version %d and would boot on %d, but the last to succeed is %d", member, watch.RunningVersion, status.ConfirmedVersion, version)
		case watch.Rollout != nil && !watch.Rollout.Final():
			return fmt.Errorf("%s says that rollout %d is still %s", member, watch.Rollout.Generation, watch.Rollout.State)
		}
	}
	for _, s := range h.Streams {
		for _, a := range s.Arrivals {
			if a.Number == len(s.Accepted)-1 && a.Label != label && !h.Unlabelled {
				return fmt.Errorf("the last message of %s was not routed by version %d", s.Name, version)
			}
		}
	}
	return nil
}

// onlyCommittedRoute does not take the members' word for what they run: it reads the labels on the traffic.
func (h *History) onlyCommittedRoute() error {
	barred, started := map[int]string{}, map[uint64]bool{}
	for _, p := range h.Posts {
		if p.Generation == 0 {
			barred[p.Label] = "a config that was refused"
			continue
		}
		if started[p.Generation] {
			return fmt.Errorf("two configs were accepted as rollout %d", p.Generation)
		}
		started[p.Generation] = true
		if r, _ := h.Outcome(p.Generation); r.State == wire.Aborted {
			barred[p.Label] = fmt.Sprintf("version %d, which was aborted", p.Generation)
		}
	}
	for _, s := range h.Streams {
		for _, a := range s.Arrivals {
			if by := barred[a.Label]; by != "" {
				return fmt.Errorf("message %d of %s was routed by %s", a.Number, s.Name, by)
			}
		}
	}
	return nil
}

func round(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
