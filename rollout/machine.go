package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Machine is the whole state of the protocol.
type Machine struct {
	// Version and Digest identify the confirmed config: the last that became final.
	Version uint64 `json:"version"`
	Digest  string `json:"digest"`
	// Latest is the rollout in progress, or else the last to have ended.
	Latest Rollout `json:"latest"`
}

// Event is a rollout's entry into a state.
type Event struct {
	Generation uint64
	State      State
	// Final is set on the one event that gives the rollout its outcome.
	Final bool
}

// Seed returns the machine of a new cohort. Its first config is version 1, and
// is final because every member started with it.
func Seed(digest, actor string, epoch []string, at time.Time) (Machine, error) {
	r := Rollout{
		Generation: 1, State: Committed, Digest: digest, Actor: Clip(actor),
		ProposedAt: at, StagingAt: at, CommittedAt: at, ResolvedAt: at,
	}
	if err := r.freeze(epoch); err != nil {
		return Machine{}, err
	}
	for i := range epoch {
		r.Ballot[i].Acked = true
	}
	return Machine{Version: 1, Digest: digest, Latest: r}, nil
}

// Apply returns the machine after a command, and the states that the command
// led through. An error is a Refusal, and comes with the machine unchanged.
// Applying a command twice in a row has the effect of applying it once.
func (m Machine) Apply(c Command) (Machine, []Event, error) {
	s := step{Machine: m, at: c.At}
	var err error
	switch {
	case c.Propose != nil:
		err = s.propose(*c.Propose)
	case c.Ack != nil:
		err = s.ack(*c.Ack)
	case c.Nack != nil:
		err = s.nack(*c.Nack)
	case c.Report != nil:
		err = s.report(*c.Report)
	case c.Doom != nil:
		err = s.doom(*c.Doom)
	case c.Confirm != nil:
		err = s.confirm(*c.Confirm)
	case c.Expire != nil:
		err = s.expire(*c.Expire)
	case c.Cancel != nil:
		err = s.cancel(*c.Cancel)
	default:
		err = ErrMalformed
	}
	if err != nil {
		return m, nil, err
	}
	return s.Machine, s.events, nil
}

// step is a machine in the middle of one command.
type step struct {
	Machine
	at     time.Time
	events []Event
}

func (s *step) propose(c Propose) error {
	switch {
	case c.Digest == "" || c.StageTimeout <= 0 || c.ConfirmWindow < 0:
		return ErrMalformed
	case !s.Latest.Final():
		return ErrBusy
	case c.IfVersion != 0 && c.IfVersion != s.Version:
		return ErrStale
	case c.Digest == s.Digest:
		return ErrUnchanged
	}
	s.Latest = Rollout{
		Generation: s.Latest.Generation + 1, Base: s.Version, Digest: c.Digest, Actor: Clip(c.Actor),
		StageTimeout: c.StageTimeout, ConfirmWindow: c.ConfirmWindow, ProposedAt: s.at,
	}
	s.enter(Proposed)
	return s.Latest.freeze(c.Epoch)
}

func (s *step) ack(c Ack) error {
	vote, err := s.voter(c.Generation, false, c.Member)
	if err != nil {
		return err
	}
	vote.Acked = true
	if s.Latest.State == Proposed {
		s.Latest.StagingAt = s.at
		s.enter(Staging)
	}
	if len(s.Latest.Waiting()) == 0 {
		s.Latest.CommittedAt = s.at
		s.enter(Committed)
	}
	return nil
}

// nack may follow the same member's ack: it restarted, and cannot build again.
func (s *step) nack(c Nack) error {
	vote, err := s.voter(c.Generation, false, c.Member)
	if err != nil {
		return err
	}
	*vote = Vote{Member: c.Member, Nacked: true, Reason: Clip(c.Reason)}
	s.fail(CauseNack, fmt.Sprintf("%s cannot build the config: %s", c.Member, vote.Reason))
	return nil
}

func (s *step) report(c Report) error {
	vote, err := s.voter(c.Generation, true, c.Member)
	if err != nil {
		return err
	}
	vote.Converged, vote.Reason, vote.Unproven = c.Converged, Clip(c.Reason), c.Unproven
	vote.Abstains = c.Converged && c.Abstains
	return nil
}

func (s *step) doom(c Doom) error {
	vote, err := s.voter(c.Generation, true, c.Member)
	if err != nil {
		return err
	}
	vote.Converged, vote.Reason = false, Clip(c.Reason)
	if c.Restarted {
		vote.Reason = "restarted during the confirm window"
		s.fail(CauseRestart, c.Member+" "+vote.Reason)
	} else {
		s.fail(CauseDoomed, fmt.Sprintf("the trial cannot succeed on %s: %s", c.Member, vote.Reason))
	}
	return nil
}

func (s *step) confirm(c Confirm) error {
	if err := s.expect(c.Generation, true); err != nil {
		return err
	}
	// Only the answers count, not what members reported earlier.
	for i := range s.Latest.Ballot {
		s.Latest.Ballot[i].Converged = false
	}
	for _, answer := range c.Answers {
		if err := s.report(answer); err != nil {
			return err
		}
	}
	if len(s.Latest.Waiting()) > 0 || s.Latest.AllAbstain() {
		return ErrUnconverged
	}
	s.enter(Confirmed)
	return nil
}

func (s *step) expire(c Expire) error {
	if err := s.expect(c.Generation, c.Trial); err != nil {
		return err
	}
	r := s.Latest
	if !c.Trial {
		s.fail(CauseStageTimeout, fmt.Sprintf("no ack from %s within the stage timeout of %s",
			strings.Join(r.Waiting(), ", "), r.StageTimeout))
		return nil
	}
	// Members usually share a fault, which is then told once.
	var reasons, laggards []string
	members := map[string][]string{}
	for _, v := range r.Votes() {
		if reason := cmp.Or(v.Reason, "never reported"); !v.Converged {
			if members[reason] = append(members[reason], v.Member); len(members[reason]) == 1 {
				reasons = append(reasons, reason)
			}
		}
	}
	for _, reason := range reasons {
		laggards = append(laggards, strings.Join(members[reason], ", ")+": "+reason)
	}
	if r.AllAbstain() {
		laggards = []string{"every member is stopped, so none has tried the config"}
	}
	why := cmp.Or(strings.Join(laggards, "; "), "no coordinator heard from every member in time")
	s.fail(CauseWindowEnded, fmt.Sprintf("not confirmed within the window of %s: %s", r.ConfirmWindow, why))
	return nil
}

func (s *step) cancel(c Cancel) error {
	if err := s.expect(c.Generation, s.Latest.Trial()); err != nil {
		return err
	}
	s.fail(CauseOperator, "requested by "+Clip(c.Actor))
	return nil
}

// expect checks that a command addresses the rollout in progress, on the right
// side of its commit.
func (s *step) expect(generation uint64, trial bool) error {
	switch {
	case generation == 0 || generation > s.Latest.Generation:
		return ErrUnknown
	case generation < s.Latest.Generation || s.Latest.Final():
		return ErrFinal
	case trial != s.Latest.Trial():
		return ErrOutOfTurn
	}
	return nil
}

func (s *step) voter(generation uint64, trial bool, member string) (*Vote, error) {
	if err := s.expect(generation, trial); err != nil {
		return nil, err
	}
	vote := s.Latest.vote(member)
	if vote == nil {
		return nil, ErrStranger
	}
	return vote, nil
}

// fail is the only way to an abort or a revert.
func (s *step) fail(cause Cause, reason string) {
	s.Latest.Cause, s.Latest.Reason = cause, reason
	if s.Latest.Trial() {
		s.enter(Reverted)
	} else {
		s.enter(Aborted)
	}
}

func (s *step) enter(state State) {
	r := &s.Latest
	r.State = state
	if r.Final() {
		r.ResolvedAt = s.at
	}
	if r.Succeeded() {
		s.Version, s.Digest = r.Generation, r.Digest
	}
	s.events = append(s.events, Event{Generation: r.Generation, State: state, Final: r.Final()})
}

func (r *Rollout) freeze(epoch []string) error {
	ids := slices.Compact(slices.Sorted(slices.Values(epoch)))
	if len(ids) == 0 || len(ids) > MaxMembers || len(ids) != len(epoch) || ids[0] == "" {
		return ErrMalformed
	}
	for i, id := range ids {
		r.Ballot[i].Member = id
	}
	return nil
}
