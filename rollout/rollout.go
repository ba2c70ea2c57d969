// Package rollout is the state machine that takes a config from proposal to
// outcome:
//
//	proposed -> staging -> committed -> confirmed | reverted
//	proposed | staging -> aborted
//
// It has no clock, I/O or goroutine: time arrives with each command, and is
// recorded for people but never decides anything. Every type that makes up a
// Machine is a comparable value, so states can be copied, compared and used as
// map keys.
package rollout

import (
	"slices"
	"time"
)

// MaxMembers is the size of the largest cohort.
const MaxMembers = 9

// State is how far a rollout has come.
type State string

// The states of a rollout. Committed is final when there is no confirm window,
// and a trial when there is one.
const (
	Proposed  State = "proposed"
	Staging   State = "staging"
	Committed State = "committed"
	Confirmed State = "confirmed"
	Reverted  State = "reverted"
	Aborted   State = "aborted"
)

// States lists every state, in the order of the protocol.
func States() []State {
	return []State{Proposed, Staging, Committed, Confirmed, Reverted, Aborted}
}

// Cause says, in one word fit for a metric label, why a rollout failed.
type Cause string

// The causes of an abort or a revert.
const (
	CauseNack         Cause = "nack"
	CauseStageTimeout Cause = "stage_timeout"
	CauseWindowEnded  Cause = "window_ended"
	CauseDoomed       Cause = "doomed"
	CauseRestart      Cause = "restart"
	CauseOperator     Cause = "operator"
)

// Vote is what one member of the epoch has said about a rollout.
type Vote struct {
	Member    string `json:"member,omitzero"`
	Acked     bool   `json:"acked,omitzero"`
	Nacked    bool   `json:"nacked,omitzero"`
	Converged bool   `json:"converged,omitzero"`
	Abstains  bool   `json:"abstains,omitzero"`
	// Reason is why the member nacked, or why it has not converged.
	Reason string `json:"reason,omitzero"`
	// Unproven names the changed routes that carried no message on this member.
	Unproven Names `json:"unproven,omitzero"`
}

// Rollout is one attempt to change the config.
type Rollout struct {
	// Generation numbers the rollout, and is the version of its config.
	Generation uint64 `json:"generation"`
	// Base is the version that it replaces, and that a revert returns to.
	Base  uint64 `json:"base"`
	State State  `json:"state"`
	// Digest is equal for documents that are equal in meaning.
	Digest        string        `json:"digest"`
	Actor         string        `json:"actor"`
	StageTimeout  time.Duration `json:"stage_timeout"`
	ConfirmWindow time.Duration `json:"confirm_window,omitzero"`
	// Ballot holds the epoch's votes, sorted by member, and then zero values.
	Ballot [MaxMembers]Vote `json:"ballot"`

	// Cause and Reason are set once the rollout is aborted or reverted.
	Cause  Cause  `json:"cause,omitzero"`
	Reason string `json:"reason,omitzero"`

	// Each time is read from the clock of the member that caused the step, and is
	// zero until then. StagingAt is the first ack; ResolvedAt is the outcome.
	ProposedAt  time.Time `json:"proposed_at,omitzero"`
	StagingAt   time.Time `json:"staging_at,omitzero"`
	CommittedAt time.Time `json:"committed_at,omitzero"`
	ResolvedAt  time.Time `json:"resolved_at,omitzero"`
}

// Collecting reports whether the rollout is waiting for acks.
func (r Rollout) Collecting() bool { return r.State == Proposed || r.State == Staging }

// Trial reports whether the rollout is committed and awaits confirmation.
func (r Rollout) Trial() bool { return r.State == Committed && r.ConfirmWindow > 0 }

// Final reports whether the rollout has its outcome.
func (r Rollout) Final() bool { return !r.Collecting() && !r.Trial() }

// Succeeded reports whether the rollout's config became the cohort's for good.
func (r Rollout) Succeeded() bool {
	return r.State == Confirmed || r.State == Committed && !r.Trial()
}

// Path returns the states that the rollout has been in, ending with its present one.
func (r Rollout) Path() []State {
	path := []State{Proposed}
	if !r.StagingAt.IsZero() {
		path = append(path, Staging)
	}
	if !r.CommittedAt.IsZero() {
		path = append(path, Committed)
	}
	return slices.Compact(append(path, r.State))
}

// Votes returns one vote for each member of the epoch, sorted by member.
func (r Rollout) Votes() []Vote {
	return slices.DeleteFunc(r.Ballot[:], func(v Vote) bool { return v.Member == "" })
}

// Vote returns a member's vote, and whether the member is in the epoch.
func (r Rollout) Vote(member string) (Vote, bool) {
	if v := r.vote(member); v != nil {
		return *v, true
	}
	return Vote{}, false
}

// Epoch returns the roster as it stood when the rollout was proposed.
func (r Rollout) Epoch() []string { return r.members(func(Vote) bool { return true }) }

// Acked returns the members that have built the config.
func (r Rollout) Acked() []string { return r.members(func(v Vote) bool { return v.Acked }) }

// Nacked returns the members that could not build the config.
func (r Rollout) Nacked() []string { return r.members(func(v Vote) bool { return v.Nacked }) }

// Converged returns the members whose last report on the trial was good.
func (r Rollout) Converged() []string { return r.members(func(v Vote) bool { return v.Converged }) }

// Waiting returns the members that the next step waits for. Their votes say why.
func (r Rollout) Waiting() []string {
	return r.members(func(v Vote) bool {
		return r.Collecting() && !v.Acked || r.Trial() && !v.Converged
	})
}

// AllAbstain reports whether every member is stopped, so that nobody has tried the config.
func (r Rollout) AllAbstain() bool {
	return len(r.members(func(v Vote) bool { return !v.Abstains })) == 0
}

// Unproven returns the changed routes that carried no message on some member.
func (r Rollout) Unproven() []string {
	routes := []string{}
	for _, v := range r.Votes() {
		routes = append(routes, v.Unproven.List()...)
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// members never returns nil, so that an empty list is encoded as one.
func (r Rollout) members(match func(Vote) bool) []string {
	ids := []string{}
	for _, v := range r.Votes() {
		if match(v) {
			ids = append(ids, v.Member)
		}
	}
	return ids
}

func (r *Rollout) vote(member string) *Vote {
	for i := range r.Ballot {
		if member != "" && r.Ballot[i].Member == member {
			return &r.Ballot[i]
		}
	}
	return nil
}
