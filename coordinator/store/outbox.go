package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

const (
	// roundRetry separates attempts that fail at once; most wait out an election themselves.
	roundRetry = 50 * time.Millisecond
	// completeLinger is how long a complete waits for an append to share a log
	// entry with. In one of its own, it would hold up the append that comes next.
	completeLinger = 10 * time.Millisecond
)

// The outbox's types.
type (
	Record       = messages.Record
	StoredRecord = messages.StoredRecord
	Limits       = messages.Limits
	Queue        = messages.Queue
	Outcome      = messages.Outcome
)

var (
	// ErrOutboxFull means that a limit kept a record out. Hold it and try again.
	ErrOutboxFull = errors.New("the outbox is full")
	// ErrRecordTooLarge means that a record is over messages.MaxDataBytes.
	ErrRecordTooLarge = errors.New("the record is too large for the outbox")
	// ErrFenced means that the queue is claimed under another token.
	ErrFenced = errors.New("another member has claimed the outbox queue")
)

// Outbox is named queues of records, each in order. Its writes wait for a
// quorum as long as their context lasts; one that is given up may still take effect.
type Outbox struct {
	store  *Store
	writer uint64
	rounds chan *round

	mu       sync.Mutex
	sequence uint64
	// next gathers the steps that come while a round is in flight. It may be nil.
	next *round
}

// round is one log entry, shared by the calls of any queues.
type round struct {
	command *messages.OutboxCommand
	// due is closed once a step cannot wait, left when the round takes no more
	// steps, and done when it has outcomes.
	due, left, done chan struct{}
	urgent          bool
	opened          time.Time
	outcomes        []Outcome
	index           uint64
}

func newOutbox(s *Store) *Outbox {
	return &Outbox{store: s, writer: rand.Uint64(), rounds: make(chan *round, 1)}
}

// Outbox is the store's outbox.
func (s *Store) Outbox() *Outbox { return s.outbox }

// Append stores records at the end of a queue, and returns how many of the first
// are on the disks of a quorum, or were known by their id. Fewer come only with an error.
func (o *Outbox) Append(ctx context.Context, queue string, limits Limits, records []Record) (taken int, err error) {
	for taken < len(records) {
		part, size := leadingPart(records[taken:])
		if len(part) == 0 {
			return taken, ErrRecordTooLarge
		}
		if part = part[:o.room(ctx, queue, limits, part)]; len(part) == 0 {
			return taken, ErrOutboxFull
		}
		outcome, _, err := o.submit(ctx, size, true, func(c *messages.OutboxCommand) { c.Append(queue, limits, time.Now(), part) })
		if err != nil {
			return taken, err
		}
		if taken += int(outcome.Taken); int(outcome.Taken) < len(part) {
			return taken, ErrOutboxFull
		}
	}
	return taken, nil
}

// leadingPart is as many records as fit one log entry.
func leadingPart(records []Record) (part []Record, size int) {
	for i, r := range records {
		if len(r.Data) > messages.MaxDataBytes || i > 0 && size+messages.AppendSize(r) > batchBytes {
			return records[:i], size
		}
		size += messages.AppendSize(r)
	}
	return records, size
}

// room keeps the retries against a full outbox out of every member's log.
func (o *Outbox) room(ctx context.Context, queue string, limits Limits, records []Record) int {
	if room := o.store.machine.Room(queue, limits, records); room > 0 {
		return room
	}
	_ = o.store.group.CatchUp(ctx) // Without a quorum, this copy is the best there is.
	return o.store.machine.Room(queue, limits, records)
}

// Claim makes a token the only one that may complete the queue's records, and
// returns once this member's copy has all that the outcome speaks of.
func (o *Outbox) Claim(ctx context.Context, queue string, token uint64) (Outcome, error) {
	outcome, index, err := o.submit(ctx, len(queue), true, func(c *messages.OutboxCommand) { c.Claim(queue, token) })
	if err != nil {
		return outcome, err
	}
	for o.store.group.WaitApplied(ctx, index) != nil { // It gives up sooner than a snapshot may take.
		if err := errors.Join(ctx.Err(), o.store.life.Err()); err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

// Complete removes the records up to and including through. Last says that the
// claimant has sent nothing beyond, and will not.
func (o *Outbox) Complete(ctx context.Context, queue string, token, through uint64, last bool) error {
	_, _, err := o.submit(ctx, len(queue), last, func(c *messages.OutboxCommand) { c.Complete(queue, token, through, last) })
	return err
}

// Read waits until this member's copy has records above after; see messages.Machine.Read.
func (o *Outbox) Read(ctx context.Context, queue string, after uint64, maxRecords, maxBytes int) ([]StoredRecord, error) {
	return o.store.machine.Read(ctx, queue, after, maxRecords, maxBytes)
}

// LocalBacklogs lists the queues that hold records. It needs no quorum and may lag.
func (o *Outbox) LocalBacklogs() []Queue { return o.store.machine.Backlogs() }

// Backlogs lists the queues that hold records.
func (o *Outbox) Backlogs(ctx context.Context) ([]Queue, error) {
	if err := o.store.group.CatchUp(ctx); err != nil {
		return nil, err
	}
	return o.LocalBacklogs(), nil
}

// submit has addStep write about size bytes into the next round, and waits for it.
func (o *Outbox) submit(ctx context.Context, size int, urgent bool, addStep func(*messages.OutboxCommand)) (_ Outcome, index uint64, err error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, 0, err
	}
	r, position, joined := o.join(size, urgent, addStep)
	for ; !joined; r, position, joined = o.join(size, urgent, addStep) {
		if err := o.await(ctx, r.left); err != nil {
			return Outcome{}, 0, err
		}
	}
	if err := o.await(ctx, r.done); err != nil {
		return Outcome{}, 0, fmt.Errorf("%w (%w)", replica.ErrOutcomeUnknown, err)
	}
	if r.outcomes[position].Fenced {
		return Outcome{}, 0, ErrFenced
	}
	return r.outcomes[position], r.index, nil
}

// join returns the next round, which the step has joined unless it is full.
func (o *Outbox) join(size int, urgent bool, addStep func(*messages.OutboxCommand)) (r *round, position int, joined bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next == nil {
		o.sequence++
		o.next = &round{
			command: messages.NewOutboxCommand(o.writer, o.sequence), opened: time.Now(),
			due: make(chan struct{}), left: make(chan struct{}), done: make(chan struct{}),
		}
		o.rounds <- o.next // Never blocks: the last one was received before it left.
	}
	r, position = o.next, o.next.command.Steps()
	if joined = position == 0 || position < batchEntries && len(r.command.Bytes())+size <= 2*batchBytes; joined {
		addStep(r.command)
	}
	if (urgent || !joined) && !r.urgent {
		r.urgent = true
		close(r.due)
	}
	return r, position, joined
}

func (o *Outbox) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-o.store.life.Done():
		return net.ErrClosed
	}
}

// commitRounds has one round in flight, and never gives it up: that is what
// lets the log know a repeat by its sequence alone.
func (o *Outbox) commitRounds() {
	life := o.store.life
	for {
		var r *round
		select {
		case r = <-o.rounds:
		case <-life.Done():
			return
		}
		select {
		case <-r.due:
		case <-time.After(completeLinger - time.Since(r.opened)):
		}
		o.mu.Lock()
		o.next = nil
		o.mu.Unlock()
		close(r.left)

		var err error
		r.outcomes, err = backoff.Retry(life, func() (_ []Outcome, err error) {
			var result []byte
			if result, r.index, err = o.store.propose(life, r.command.Bytes()); err != nil {
				return nil, err
			}
			return r.command.Outcomes(result)
		}, backoff.WithBackOff(backoff.NewConstantBackOff(roundRetry)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			return
		}
		close(r.done)
	}
}
