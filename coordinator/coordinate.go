package coordinator

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

const (
	// answerTimeout bounds a round of questions, and so how old its first answer
	// can be when the last arrives.
	answerTimeout = time.Second
	// coordinateRetry is the wait before a step that had no effect is tried again.
	coordinateRetry = 100 * time.Millisecond
	// rollCallInterval is how often a trial looks for members that have gone silent.
	rollCallInterval = time.Second
	silentReason     = "does not answer the coordinator"
)

// coordinate is the coordinator's loop: it ends rollouts that run out of time,
// and confirms trials. Every member runs it and only the leader acts, so a
// successor has been timing the rollout on its own clock since it first saw it.
func (m *Member) coordinate(ctx context.Context) {
	var timed rollout.Expire
	var deadline, nextRollCall time.Time
	for {
		view := m.state.View()
		r := view.Machine.Latest
		if phase := (rollout.Expire{Generation: r.Generation, Trial: r.Trial()}); phase != timed {
			timed, deadline = phase, m.deadline(r.StageTimeout)
			if r.Trial() {
				deadline, nextRollCall = m.deadline(r.ConfirmWindow), time.Now().Add(rollCallInterval)
			}
		}

		var wake time.Time
		leadership := m.group.Changed()
		term, leading := m.group.LeaderTerm()
		switch {
		case !leading || r.Final():
		case !time.Now().Before(deadline):
			expire := timed
			m.decide(ctx, term, rollout.Command{Expire: &expire})
			wake = time.Now().Add(coordinateRetry)
		case r.Trial() && len(r.Waiting()) == 0 && !r.AllAbstain():
			window, cancel := context.WithDeadline(ctx, deadline)
			m.confirm(window, term, r)
			cancel()
			wake = time.Now().Add(coordinateRetry)
		case r.Trial():
			if !time.Now().Before(nextRollCall) {
				window, cancel := context.WithDeadline(ctx, deadline)
				m.rollCall(window, term, r)
				cancel()
				nextRollCall = time.Now().Add(rollCallInterval)
			}
			wake = slices.MinFunc([]time.Time{deadline, nextRollCall}, time.Time.Compare)
		default:
			wake = deadline
		}

		select {
		case <-view.Superseded():
		case <-leadership:
		case <-at(wake):
		case <-ctx.Done():
			return
		}
	}
}

// confirm asks every member whether it is converged now, because a report in the
// log may have outlived its member. Answers and decision belong to one term.
func (m *Member) confirm(ctx context.Context, term uint64, r rollout.Rollout) {
	round, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answers := m.askConverged(round, r.Generation, r.Epoch())

	dissent := slices.DeleteFunc(slices.Clone(answers), func(a rollout.Report) bool { return a.Converged })
	// The process may have been frozen since it asked.
	expires, _ := round.Deadline()
	if len(dissent) == 0 && time.Now().Before(expires) {
		m.decide(ctx, term, rollout.Command{Confirm: &rollout.Confirm{Generation: r.Generation, Answers: answers}})
	}
	// Recording dissent shows operators whom the trial waits for. A member that
	// finds itself misreported says so, which brings on the next round.
	for _, answer := range dissent {
		m.decide(ctx, term, rollout.Command{Report: &answer})
	}
}

// rollCall records which of the awaited members are silent. Otherwise a member
// that died would be shown, and the revert explained, by its last report.
func (m *Member) rollCall(ctx context.Context, term uint64, r rollout.Rollout) {
	round, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, answer := range m.askConverged(round, r.Generation, r.Waiting()) {
		if recorded, _ := r.Vote(answer.Member); answer.Reason == silentReason && recorded.Reason != silentReason {
			m.decide(ctx, term, rollout.Command{Report: &answer})
		}
	}
}

func (m *Member) askConverged(ctx context.Context, generation uint64, members []string) []rollout.Report {
	return askEach(members, func(member string) rollout.Report {
		answer, err := callConverged.Call(ctx, m.endpoint, member, generation)
		if err != nil || answer.Member != member {
			return rollout.Report{Generation: generation, Member: member, Reason: silentReason}
		}
		return answer
	})
}

// answerConverged is a member's side of confirm. It reads the clock and the data
// plane itself, since the follower's timer may be about to fire.
func (m *Member) answerConverged(generation uint64) rollout.Report {
	p := m.progress.load()
	if p.standing != Trial || p.running.Version != generation || !time.Now().Before(p.trialEnds) {
		return rollout.Report{Generation: generation, Member: m.id, Reason: "is not running the trial"}
	}
	report, _ := m.assess(generation)
	return report
}

// decide writes a coordinator's command. A failure needs no handling: the loop
// looks at the state again.
func (m *Member) decide(ctx context.Context, term uint64, c rollout.Command) {
	if ctx.Err() != nil {
		return
	}
	entry, err := fsm.Command{Rollout: stamped(c)}.Encode()
	if err == nil {
		_, _, err = m.group.ProposeAsLeader(ctx, term, entry)
	}
	if err != nil {
		m.log.Debug("a coordinator's decision was not recorded", "error", err)
	}
}

// askEach calls ask for all members at once, and returns the answers in order.
func askEach[T any](members []string, ask func(member string) T) []T {
	answers := make([]T, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() { answers[i] = ask(member) })
	}
	asking.Wait()
	return answers
}
