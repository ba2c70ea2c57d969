package coordinator

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// writeTimeout bounds a write to the log, elections included.
const writeTimeout = 5 * time.Second

// What members ask each other outside the log. A number is a generation.
const (
	callGreet     peer.Method[greeting, greeting]     = "greet"
	callConverged peer.Method[uint64, rollout.Report] = "converged"
	callServing   peer.Method[uint64, Serving]        = "serving"
	callCheckIn   peer.Method[checkIn, renewal]       = "check_in"
	// callFarewell takes the caller's directory id.
	callFarewell peer.Method[string, struct{}] = "farewell"
)

func (m *Member) serve() {
	callCheckIn.Handle(m.endpoint, m.answerCheckIn)
	callGreet.Handle(m.endpoint, func(_ context.Context, from string, theirs greeting) (greeting, error) {
		return m.answerGreeting(from, theirs), nil
	})
	callJoin.Handle(m.endpoint, m.answerJoin)
	callFarewell.Handle(m.endpoint, m.answerFarewell)
	callConverged.Handle(m.endpoint, func(_ context.Context, _ string, generation uint64) (rollout.Report, error) {
		return m.answerConverged(generation), nil
	})
	callServing.Handle(m.endpoint, func(ctx context.Context, _ string, generation uint64) (Serving, error) {
		return m.answerServing(ctx, generation), nil
	})
}

// submit writes a command to the log, through whichever member leads.
func (m *Member) submit(ctx context.Context, c fsm.Command) (result fsm.Result, err error) {
	entry, err := c.Encode()
	if err != nil {
		return result, err
	}
	reply, _, err := m.group.Propose(ctx, entry)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(reply, &result); err != nil {
		return result, fmt.Errorf("%w: read the coordinator's reply: %w", ErrOutcomeUnknown, err)
	}
	return result, nil
}
