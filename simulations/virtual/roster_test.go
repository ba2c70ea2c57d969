package virtual

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/fsm"
)

// planRoster puts changes of the roster among the steps. The newcomer is the last
// member, and waits from the start to be added.
func (s *schedule) planRoster(d dice, leases bool) {
	var changes []action
	if len(s.members) > 1 && !d.oneIn(3) {
		s.newcomer, changes = s.members[len(s.members)-1], append(changes, addMember)
	}
	if founders := s.founders(); len(founders) > 1 && (s.newcomer == "" || d.oneIn(2)) {
		s.leaver, changes = pick(d, founders...), append(changes, removeMember)
	}
	for _, change := range changes {
		st, fault := s.step(d, change, leases), s.step(d, pick(d, actions...), leases)
		st.cue, st.delay = atOnce, d.upTo(1000*ms)
		fault.cue, fault.delay = atOnce, d.upTo(pick(d, 20*s.latency, 400*ms))
		s.steps = slices.Insert(s.steps, d.IntN(len(s.steps)+1), st, fault)
	}
	// A newcomer rightly refuses to join on a config that it cannot build.
	for _, doc := range s.documents {
		if f := doc.fates[s.newcomer]; f.unbuildable {
			f.unbuildable = false
			doc.fates[s.newcomer] = f
		}
	}
}

func without(ids []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(unwanted, id) })
}

func (s *schedule) founders() []string { return without(s.members, s.newcomer) }

// In the simulated network a member's address is its id.
func (w *world) add(through *process) error {
	return through.member.AddMember(through.alive, w.newcomer, w.newcomer, "")
}

func (w *world) remove(through *process) error {
	return through.member.RemoveMember(through.alive, w.leaver, "")
}

// finishRoster repeats the changes that the faults put off, as an operator would,
// and wants a removed member to stop by itself.
func (w *world) finishRoster() error {
	w.roster = without(w.members, w.leaver)
	operator := w.process(without(w.founders(), w.leaver)[0])
	return w.await(func() (err error) {
		now := operator.member.Membership()
		if w.newcomer != "" && !now.InRoster(w.newcomer) {
			err = w.add(operator)
		}
		if now.InRoster(w.leaver) {
			err = errors.Join(err, w.remove(operator))
		}
		if ids := fsm.IDs(now.Roster); !slices.Equal(ids, w.roster) || now.Changing() != "" {
			return errors.Join(fmt.Errorf("the roster is %v, changing %q", ids, now.Changing()), err)
		}
		if w.leaver != "" && w.process(w.leaver).alive.Err() == nil {
			return fmt.Errorf("%s was removed, and still runs", w.leaver)
		}
		return nil
	})
}

func (w *world) wasRemoved(id string, cause error) bool {
	return id == w.leaver && errors.Is(cause, coordinator.ErrRemoved)
}
