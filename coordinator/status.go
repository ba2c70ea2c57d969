package coordinator

import (
	"cmp"
	"context"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// servingTimeout bounds the wait for a member to act on an outcome.
const servingTimeout = 5 * time.Second

// Status is a member's own account of itself and its cohort.
type Status struct {
	MemberID string
	CohortID string
	// Coordinator is empty while there is none.
	Coordinator string
	Quorum      bool
	// CaughtUp is set once this process has heard the whole log.
	CaughtUp bool
	// WaitingFor names the members that forming still needs.
	WaitingFor []string
	// JoinWait says what keeps the member from joining a running cohort.
	JoinWait string

	RunningVersion   uint64
	ConfirmedVersion uint64
	// Standing is empty until the member has booted.
	Standing Standing
	// Rollout is the one in progress, or else the last. It is zero until CaughtUp.
	Rollout rollout.Rollout
	// CandidateStaged is set while the member holds a swap for the commit.
	CandidateStaged bool
	// Fault is why the member cannot run or save the confirmed config, if it cannot.
	Fault string
	// DiskFault is set while writes to the data directory fail.
	DiskFault error
	Outcomes  []fsm.Outcome
}

// Status never waits on the network.
func (m *Member) Status() Status {
	view := m.state.View()
	p := m.progress.load()
	s := Status{
		MemberID: m.id, CohortID: m.founding().CohortID, Coordinator: m.group.Leader(), Quorum: m.group.HasQuorum(),
		RunningVersion: p.running.Version, ConfirmedVersion: m.confirmed(view).Version, Standing: p.standing,
		CandidateStaged: p.holding, Fault: p.fault, DiskFault: cmp.Or(m.group.Health(), p.unsaved),
	}
	s.WaitingFor, s.JoinWait = m.waitingFor.load(), m.joinWait.load()
	if s.CaughtUp = m.isCaughtUp(); s.CaughtUp {
		s.Rollout, s.Outcomes = view.Machine.Latest, view.Outcomes
	}
	return s
}

// Serving is what one member runs.
type Serving struct {
	Member   string   `json:"member"`
	Version  uint64   `json:"version"`
	Standing Standing `json:"standing,omitzero"`
	// Settled is set once the member runs what the rollout's outcome calls for, or
	// something newer, and would boot on it.
	Settled bool `json:"settled"`
	// Error says why the member has not settled.
	Error string `json:"error,omitzero"`
}

// AwaitServing asks each member what it runs. Each answers as soon as it has
// acted on the outcome of the given rollout, and is given up on after five seconds.
func (m *Member) AwaitServing(ctx context.Context, generation uint64) []Serving {
	ctx, cancel := context.WithTimeout(ctx, servingTimeout+answerTimeout)
	defer cancel()
	return askEach(fsm.IDs(m.Roster()), func(member string) Serving {
		serving, err := callServing.Call(ctx, m.endpoint, member, generation)
		if err != nil {
			return Serving{Member: member, Error: err.Error()}
		}
		return serving
	})
}

func (m *Member) answerServing(ctx context.Context, generation uint64) Serving {
	ctx, cancel := context.WithTimeout(ctx, servingTimeout)
	defer cancel()
	ctx, release := m.whileOpen(ctx)
	defer release()
	p, err := await(ctx, m.progress.get, func(p progress) bool { return p.settled >= generation })
	s := Serving{Member: m.id, Version: p.running.Version, Standing: p.standing, Error: p.fault}
	if err != nil && s.Error == "" {
		s.Error = "has not seen the rollout's outcome"
	}
	s.Settled = s.Error == ""
	return s
}
