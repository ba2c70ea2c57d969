package rollout_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/rollout"
)

// watched is a machine beside a model of it. The model knows only the commands and
// events, not the machine's fields.
type watched struct {
	machine rollout.Machine

	generation, version uint64
	state               rollout.State
	windowed, ended     bool
	// acked is by position in the epoch.
	acked [3]bool
}

var successors = map[rollout.State][]rollout.State{
	rollout.Proposed:  {rollout.Staging, rollout.Aborted},
	rollout.Staging:   {rollout.Committed, rollout.Aborted},
	rollout.Committed: {rollout.Confirmed, rollout.Reverted},
}

func watch(seeded rollout.Machine) watched {
	return watched{machine: seeded, generation: 1, version: 1, state: rollout.Committed, ended: true}
}

// apply takes one step. Its error is a broken rule, never a refusal.
func (w watched) apply(c rollout.Command) (watched, error) {
	next, events, refusal := w.machine.Apply(c)
	if refusal != nil {
		if next != w.machine || len(events) > 0 {
			return w, fmt.Errorf("a refused command changed the machine: %w", refusal)
		}
		return w, nil
	}
	if again, repeats, _ := next.Apply(c); again != next || len(repeats) > 0 {
		return w, errors.New("a repeated command had a second effect")
	}
	if c.Propose == nil && (w.ended || addressee(c) != w.generation) {
		return w, errors.New("a command was taken for a rollout that is not in progress")
	}
	w.machine = next
	if c.Ack != nil && slices.Contains(epoch, c.Ack.Member) {
		w.acked[slices.Index(epoch, c.Ack.Member)] = true
	}
	for _, e := range events {
		if err := w.enter(e, c); err != nil {
			return w, fmt.Errorf("rollout %d became %s %w", e.Generation, e.State, err)
		}
	}

	r := next.Latest
	switch {
	case r.Generation != w.generation || r.State != w.state || r.Final() != w.ended:
		return w, fmt.Errorf("rollout %d is %s, and its events say %s", r.Generation, r.State, w.state)
	case next.Version != w.version:
		return w, fmt.Errorf("the confirmed version is %d, want %d", next.Version, w.version)
	case !w.ended && (c.Nack != nil || c.Doom != nil || c.Cancel != nil):
		return w, errors.New("the rollout outlived an objection")
	case !w.ended:
		expired, _, _ := next.Apply(rollout.Command{Expire: &rollout.Expire{Generation: r.Generation, Trial: r.Trial()}})
		if !expired.Latest.Final() || expired.Version != r.Base || r.Base != w.version {
			return w, errors.New("a deadline does not bring the cohort back to the base version")
		}
	}
	return w, nil
}

func (w *watched) enter(e rollout.Event, c rollout.Command) error {
	failed := e.State == rollout.Aborted || e.State == rollout.Reverted
	switch {
	case e.State == rollout.Proposed:
		if !w.ended || e.Generation != w.generation+1 {
			return fmt.Errorf("while rollout %d was %s", w.generation, w.state)
		}
		if c.Propose.IfVersion != 0 && c.Propose.IfVersion != w.version {
			return errors.New("from a stale read")
		}
		w.generation, w.windowed, w.acked = e.Generation, c.Propose.ConfirmWindow > 0, [3]bool{}
	case w.ended || e.Generation != w.generation || !slices.Contains(successors[w.state], e.State):
		return fmt.Errorf("when rollout %d was %s (ended: %v)", w.generation, w.state, w.ended)
	case e.State == rollout.Committed && slices.Contains(w.acked[:], false):
		return errors.New("without every ack")
	case e.State == rollout.Confirmed && !vouchedFor(c, e.Generation):
		return errors.New("without a good answer from every member, and a proof from one")
	case failed && (w.machine.Latest.Reason == "" || w.machine.Latest.Cause == ""):
		return errors.New("without a reason")
	case c.Expire != nil && c.Expire.Trial != (e.State == rollout.Reverted):
		return errors.New("by the deadline of another step")
	}
	succeeded := e.State == rollout.Confirmed || e.State == rollout.Committed && !w.windowed
	if w.state, w.ended = e.State, failed || succeeded; succeeded {
		w.version = e.Generation
	}
	if e.Final != w.ended {
		return fmt.Errorf("with Final set to %v", e.Final)
	}
	return nil
}

func vouchedFor(c rollout.Command, generation uint64) (proved bool) {
	if c.Confirm == nil {
		return false
	}
	for _, id := range epoch {
		i := slices.IndexFunc(c.Confirm.Answers, func(a rollout.Report) bool {
			return a.Generation == generation && a.Member == id && a.Converged
		})
		if i < 0 {
			return false
		}
		proved = proved || !c.Confirm.Answers[i].Abstains
	}
	return proved
}

func addressee(c rollout.Command) uint64 {
	switch {
	case c.Ack != nil:
		return c.Ack.Generation
	case c.Nack != nil:
		return c.Nack.Generation
	case c.Report != nil:
		return c.Report.Generation
	case c.Doom != nil:
		return c.Doom.Generation
	case c.Confirm != nil:
		return c.Confirm.Generation
	case c.Expire != nil:
		return c.Expire.Generation
	default:
		return c.Cancel.Generation
	}
}
