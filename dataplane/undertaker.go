package dataplane

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gammazero/deque"
)

const (
	burialBatch      = 512
	burialBatchBytes = 1 << 20
	// maxBuriedPayload keeps one dead letter from holding up replication.
	maxBuriedPayload = 8 << 20
)

// burial is an arrival on its way to the dead-letter store.
type burial struct {
	intake  *intake
	arrival *Arrival
	// lane and binding are nil when the message did not get that far.
	lane     *lane
	binding  *binding
	failure  *Failure
	attempts int
}

// undertaker stores dead letters in batches. Their sources are not acked until
// it has, so a full or unreachable store pushes back, and the sources' memory
// budgets bound the queue.
type undertaker struct {
	store DeadLetters
	log   *slog.Logger
	wake  signal

	mu       sync.Mutex
	queue    deque.Deque[burial]
	unrouted uint64
	stuck    error
}

func (u *undertaker) add(b burial) {
	u.mu.Lock()
	u.queue.PushBack(b)
	u.mu.Unlock()
	u.wake.raise()
}

func (u *undertaker) run(ctx context.Context) {
	for {
		batch := u.take()
		if len(batch) == 0 {
			select {
			case <-u.wake:
				continue
			case <-ctx.Done():
				return
			}
		}
		if u.write(ctx, batch) != nil {
			return
		}
		for _, b := range batch {
			u.count(b)
			b.intake.mu.Lock()
			b.intake.release(b.arrival)
			b.intake.unlock()
		}
	}
}

func (u *undertaker) take() (batch []burial) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for bytes := 0; u.queue.Len() > 0 && len(batch) < burialBatch; {
		if bytes += u.queue.Front().arrival.size; bytes > burialBatchBytes && len(batch) > 0 {
			break
		}
		batch = append(batch, u.queue.PopFront())
	}
	return batch
}

// write returns once the store has the batch, or the context has ended.
func (u *undertaker) write(ctx context.Context, batch []burial) error {
	letters := make([]DeadLetter, len(batch))
	for i, b := range batch {
		letters[i] = b.letter()
	}
	delays := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := u.store.Add(ctx, letters)
		u.mu.Lock()
		defer u.mu.Unlock()
		if err != nil && u.stuck == nil && ctx.Err() == nil {
			u.log.Error("cannot store dead letters; their sources wait unacked", "event", "dlq_blocked", "error", err)
		}
		u.stuck = err
		return struct{}{}, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
	return err
}

func (u *undertaker) count(b burial) {
	if b.lane != nil {
		b.lane.counters.deadLettered.Add(1)
		return
	}
	u.mu.Lock()
	u.unrouted++
	u.mu.Unlock()
}

func (u *undertaker) state() (unrouted uint64, stuck error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.unrouted, u.stuck
}

func (b burial) letter() DeadLetter {
	m := b.arrival.Message
	size := max(b.arrival.FullSize, len(m.Payload))
	m.Payload = m.Payload[:min(len(m.Payload), maxBuriedPayload)]
	source, _ := b.intake.session.state()
	letter := DeadLetter{
		ID:          rand.Text(),
		SessionID:   source.name,
		Subject:     m.SubjectOrTopic(),
		Reason:      b.failure.reason(),
		Category:    b.failure.Category,
		ErrorCode:   b.failure.Code,
		LastError:   b.failure.Error(),
		FailedAt:    time.Now(),
		Attempts:    b.attempts,
		Message:     AppendMessage(nil, &m),
		PayloadSize: size,
		Truncated:   len(m.Payload) < size,
	}
	letter.CorrelationID, _ = m.Header(HeaderCorrelationID)
	if b.lane != nil {
		letter.RouteID, letter.SourceID = b.lane.route.name, b.lane.route.receiverID
		letter.SessionID, letter.BindingID = b.lane.route.spec.Receiver.SessionID, b.lane.route.onlyBinding
	}
	if stored := b.arrival.origin; b.lane == nil && stored != nil {
		letter.RouteID, letter.BindingID = splitQueueName(stored.queue)
	}
	if b.binding != nil {
		letter.BindingID = b.binding.id
	}
	return letter
}
