package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

const (
	// MaxDocumentBytes is the size of the largest config.
	MaxDocumentBytes = 4 << 20
	// DefaultStageTimeout applies to a proposal that sets none.
	DefaultStageTimeout = 30 * time.Second

	// readTimeout bounds the wait for a fresh read, before a stale one is served.
	readTimeout = time.Second
)

// The ways in which the cohort refuses a request. Match them with errors.Is.
const (
	ErrBusy      = rollout.ErrBusy
	ErrStale     = rollout.ErrStale
	ErrUnchanged = rollout.ErrUnchanged
	ErrNotFound  = rollout.ErrUnknown
	ErrFinal     = rollout.ErrFinal
)

// Other failures of a request.
var (
	// ErrNoQuorum means that the request was not recorded, and will not be.
	ErrNoQuorum = replica.ErrNoQuorum
	// ErrOutcomeUnknown means that the request may have been recorded, or may yet be.
	ErrOutcomeUnknown = replica.ErrOutcomeUnknown
	// ErrTooLarge refuses a document over MaxDocumentBytes.
	ErrTooLarge = errors.New("the config is larger than 4 MiB")
)

// Proposal asks the cohort to run a new config.
type Proposal struct {
	Document []byte
	// Digest is equal for documents that are equal in meaning.
	Digest string
	Actor  string
	// IfVersion, unless zero, must be the confirmed version.
	IfVersion    uint64
	StageTimeout time.Duration
	// ConfirmWindow, unless zero, makes the commit a trial.
	ConfirmWindow time.Duration
	// RequestID, unless empty, makes a repeat on any member get the first answer.
	RequestID string
	// Closes, unless nil, is the transaction that the rollout commits. It stays
	// open if the proposal is refused.
	Closes *fsm.Revision
}

// Propose starts a rollout, and returns it as soon as it is in the log. It works
// on any member, and its retries start one rollout at most.
func (m *Member) Propose(ctx context.Context, p Proposal) (rollout.Rollout, error) {
	if len(p.Document) > MaxDocumentBytes {
		return rollout.Rollout{}, ErrTooLarge
	}
	command := fsm.Command{RequestID: p.RequestID, Document: p.Document, Rollout: stamped(rollout.Command{Propose: &rollout.Propose{
		Digest: p.Digest, Actor: p.Actor, IfVersion: p.IfVersion,
		StageTimeout: cmp.Or(p.StageTimeout, DefaultStageTimeout), ConfirmWindow: p.ConfirmWindow,
	}})}
	if p.Closes != nil {
		command.Transaction = &fsm.TransactionChange{Close: p.Closes}
	}
	result, err := m.request(ctx, command)
	switch {
	case errors.Is(err, ErrBusy):
		return rollout.Rollout{}, busyWith(result.Generation)
	case errors.Is(err, fsm.ErrRosterBusy):
		return rollout.Rollout{}, m.rosterBusy(ctx)
	case errors.Is(err, ErrStale):
		return rollout.Rollout{}, fmt.Errorf("%w: version %d is not the confirmed one", err, p.IfVersion)
	case err != nil:
		return rollout.Rollout{}, err
	}
	return m.written(ctx, result.Generation, func(rollout.Rollout) bool { return true })
}

func busyWith(generation uint64) error { return fmt.Errorf("%w (rollout %d)", ErrBusy, generation) }

// Obstacle returns the error that any proposal would get now, or nil. It writes nothing.
func (m *Member) Obstacle(ctx context.Context) error {
	switch view := m.fresh(ctx); {
	case !m.Status().Quorum:
		return ErrNoQuorum
	case !view.Settled():
		return m.rosterBusy(ctx)
	case !view.Machine.Latest.Final():
		return busyWith(view.Machine.Latest.Generation)
	}
	return nil
}

// Revert aborts or reverts a rollout that is not final, and returns it.
func (m *Member) Revert(ctx context.Context, generation uint64, actor string) (rollout.Rollout, error) {
	_, err := m.request(ctx, fsm.Command{Rollout: stamped(rollout.Command{Cancel: &rollout.Cancel{Generation: generation, Actor: actor}})})
	if err != nil {
		return rollout.Rollout{}, fmt.Errorf("revert rollout %d: %w", generation, err)
	}
	return m.written(ctx, generation, rollout.Rollout.Final)
}

// request submits a command that takes effect once at most, and returns its refusal as an error.
func (m *Member) request(ctx context.Context, c fsm.Command) (fsm.Result, error) {
	if err := m.awaitFounding(ctx); err != nil {
		return fsm.Result{}, err
	}
	c.RequestID = cmp.Or(c.RequestID, rand.Text())
	result, err := m.submit(ctx, c)
	if err == nil && result.Refusal != "" {
		err = result.Refusal
	}
	return result, err
}

// awaitFounding keeps a request from reaching the log before the entry that founds the cohort, which
// would refuse it and every retry of it. A member serves before then if the first election is slow.
func (m *Member) awaitFounding(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	ctx, release := m.whileOpen(ctx)
	defer release()
	if _, err := await(ctx, m.view, (*fsm.View).Formed); err != nil {
		return ErrNoQuorum
	}
	return nil
}

// written waits for a write to reach this member, so that its caller can read it.
func (m *Member) written(ctx context.Context, generation uint64, shows func(rollout.Rollout) bool) (rollout.Rollout, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	r, err := m.awaitRollout(ctx, generation, shows)
	if err != nil {
		return r, fmt.Errorf("%w: see rollout %d", ErrOutcomeUnknown, generation)
	}
	return r, nil
}

// Rollouts returns the recent rollouts, newest first.
func (m *Member) Rollouts(ctx context.Context) []rollout.Rollout { return m.fresh(ctx).Rollouts() }

// Rollout returns one of the recent rollouts, or ErrNotFound.
func (m *Member) Rollout(ctx context.Context, generation uint64) (rollout.Rollout, error) {
	r, ok := m.fresh(ctx).Rollout(generation)
	if !ok {
		return r, fmt.Errorf("rollout %d: %w", generation, ErrNotFound)
	}
	return r, nil
}

// AwaitChange returns a rollout once it differs from seen, or is final. If the
// context ends first, it returns the rollout as it stands, and the context's error.
func (m *Member) AwaitChange(ctx context.Context, seen rollout.Rollout) (rollout.Rollout, error) {
	if r, err := m.Rollout(ctx, seen.Generation); err != nil {
		return r, err
	}
	return m.awaitRollout(ctx, seen.Generation, func(r rollout.Rollout) bool { return r != seen || r.Final() })
}

// AwaitOutcome returns a rollout once it is final. If the context ends first, it
// returns the rollout as it stands, and the context's error.
func (m *Member) AwaitOutcome(ctx context.Context, generation uint64) (rollout.Rollout, error) {
	if r, err := m.Rollout(ctx, generation); err != nil {
		return r, err
	}
	return m.awaitRollout(ctx, generation, rollout.Rollout.Final)
}

func (m *Member) awaitRollout(ctx context.Context, generation uint64, wanted func(rollout.Rollout) bool) (rollout.Rollout, error) {
	ctx, cancel := m.whileOpen(ctx)
	defer cancel()
	view, err := await(ctx, m.view, func(v *fsm.View) bool {
		r, ok := v.Rollout(generation)
		return generation <= v.Machine.Latest.Generation && (!ok || wanted(r))
	})
	r, ok := view.Rollout(generation)
	if err == nil && !ok {
		err = ErrNotFound
	}
	return r, err
}

// Running returns the config that this member serves, which may be a trial.
func (m *Member) Running() fsm.Config {
	p := m.progress.load()
	return p.running
}

// Confirmed returns the last config that became final.
func (m *Member) Confirmed(ctx context.Context) fsm.Config { return m.confirmed(m.fresh(ctx)) }

// History returns the recent confirmed configs, newest first.
func (m *Member) History(ctx context.Context) []fsm.Config { return m.fresh(ctx).Configs }

// Config returns a version's document, whatever became of it, if the history still holds it.
func (m *Member) Config(ctx context.Context, version uint64) (fsm.Config, bool) {
	return m.fresh(ctx).Config(version)
}

// confirmed allows for a view that is behind the local copy, as it is on a member
// that has restarted without a quorum.
func (m *Member) confirmed(view *fsm.View) fsm.Config {
	if local := m.localCopy.load(); local.Version > view.Confirmed().Version {
		return local
	}
	return view.Confirmed()
}

// fresh returns a view that holds every write made before the call. Without a
// quorum it returns what the member has, since that is when operators need it.
func (m *Member) fresh(ctx context.Context) *fsm.View {
	if m.group.HasQuorum() {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if err := m.group.CatchUp(ctx); err != nil {
			m.log.Debug("serving a read that may be stale", "error", err)
		}
	}
	return m.state.View()
}

func (m *Member) view() (*fsm.View, <-chan struct{}) {
	view := m.state.View()
	return view, view.Superseded()
}
