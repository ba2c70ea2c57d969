package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

const (
	// MaxCommandBytes bounds one command.
	MaxCommandBytes = 16 << 20
	// retryPause separates attempts on a leader that has not changed.
	retryPause = 20 * time.Millisecond
)

var (
	// ErrNoQuorum means that no leader took the request: it was not applied
	// and will not be.
	ErrNoQuorum = &peer.Error{Code: "no_quorum", Message: "no quorum"}
	// ErrOutcomeUnknown means that the request may or may not take effect.
	ErrOutcomeUnknown = &peer.Error{Code: "outcome_unknown", Message: "the write was not confirmed and may still take effect"}
	// ErrNotLeader means that this member does not lead, or not in the given
	// term. Nothing was applied.
	ErrNotLeader = &peer.Error{Code: "not_leader", Message: "this member is not the coordinator"}
	// ErrTooLarge means that a command is over MaxCommandBytes.
	ErrTooLarge = peer.ErrTooLarge
)

type outcome struct {
	Result []byte
	Index  uint64
}

const (
	callPropose   peer.Method[[]byte, outcome]  = "propose"
	callReadIndex peer.Method[struct{}, uint64] = "read_index"
	callTerm      peer.Method[struct{}, uint64] = "term"
)

func (g *Group) serveLeaderCalls() {
	callPropose.Handle(g.endpoint, func(ctx context.Context, _ string, command []byte) (outcome, error) {
		return g.apply(ctx, 0, command)
	})
	callReadIndex.Handle(g.endpoint, g.readIndex)
	callTerm.Handle(g.endpoint, func(context.Context, string, struct{}) (uint64, error) {
		return g.Term(), g.mayAnswer()
	})
}

// Propose commits a command from any member, and returns what the leader's FSM
// answered; WaitApplied waits for the local one. It waits through elections and
// retries, so a command can be in the log twice: the FSM must know it by an id.
// Besides the FSM's own errors it fails with ErrNoQuorum or ErrOutcomeUnknown.
func (g *Group) Propose(ctx context.Context, command []byte) (result []byte, index uint64, err error) {
	if len(command) > MaxCommandBytes {
		return nil, 0, ErrTooLarge
	}
	// A command that timed out for its size would be proposed again, behind its own first copy.
	// It makes three trips: to the leader, to its disk, and to the followers.
	ctx, cancel := g.boundBy(ctx, g.timeout+3*time.Duration(len(command))*slowestByte)
	defer cancel()
	out, err := pursueLeader(ctx, g, g.endpoint, callPropose, command)
	return out.Result, out.Index, err
}

// ProposeAsLeader commits a command only if this member appends it as the
// leader of the given term. It is tried once, and fails with ErrNotLeader or
// ErrOutcomeUnknown.
func (g *Group) ProposeAsLeader(ctx context.Context, term uint64, command []byte) (result []byte, index uint64, err error) {
	if len(command) > MaxCommandBytes {
		return nil, 0, ErrTooLarge
	}
	if !g.leadsIn(term) {
		return nil, 0, ErrNotLeader
	}
	ctx, cancel := g.bound(ctx)
	defer cancel()
	out, err := g.apply(ctx, term, command)
	return out.Result, out.Index, err
}

func (g *Group) apply(ctx context.Context, term uint64, command []byte) (outcome, error) {
	future, err := await(ctx, g, func() raft.ApplyFuture {
		return g.raft.ApplyLog(raft.Log{Data: command, Extensions: seal(command, term)}, g.timeout)
	})
	if err != nil {
		return outcome{}, err
	}
	switch response := future.Response().(type) {
	case nil:
		return outcome{Index: future.Index()}, nil
	case []byte:
		return outcome{response, future.Index()}, nil
	case error:
		return outcome{}, response
	default:
		return outcome{}, fmt.Errorf("the FSM answered with a %T, not bytes", response)
	}
}

// AskLeader repeats a call on whoever leads until it has an answer. The handler
// answers ErrNotLeader to be asked again.
func AskLeader[Request, Reply any](ctx context.Context, g *Group, through *peer.Endpoint, method peer.Method[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := g.bound(ctx)
	defer cancel()
	return pursueLeader(ctx, g, through, method, request)
}

func pursueLeader[Request, Reply any](ctx context.Context, g *Group, through *peer.Endpoint, method peer.Method[Request, Reply], request Request) (none Reply, _ error) {
	failure := ErrNoQuorum
	for {
		changed := g.Changed()
		wait := g.timeout
		if leader := g.Leader(); leader != "" {
			attempt, stop := g.whileLeading(ctx, leader)
			reply, err := method.Call(attempt, through, leader, request)
			stop()
			_, answered := errors.AsType[*peer.Error](err)
			switch {
			case err == nil:
				return reply, nil
			case errors.Is(err, peer.ErrNotSent), errors.Is(err, ErrNotLeader):
			case !answered, errors.Is(err, ErrOutcomeUnknown):
				failure = ErrOutcomeUnknown
			default:
				return none, err
			}
			wait = retryPause
		}
		if !pause(ctx, wait, changed) {
			return none, fmt.Errorf("%w (%w)", failure, ctx.Err())
		}
	}
}

// whileLeading ends once the member no longer leads: a frozen one never answers.
func (g *Group) whileLeading(ctx context.Context, leader string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for changed := g.Changed(); g.Leader() == leader; changed = g.Changed() {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}
