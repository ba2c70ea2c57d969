package store

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

// A batch ends at either bound; a single entry may be larger.
const (
	batchBytes   = 1 << 20
	batchEntries = 2048
)

// ErrFull means that the entry would take the DLQ past its limit. Nothing is
// dropped to make room: hold the message and try again.
var ErrFull = errors.New("the dead-letter queue is full: redrive or delete entries")

type pendingAdd struct {
	entry messages.Encoded
	done  chan error
}

// SetDLQLimit sets the byte limit that this member's adds carry.
func (s *Store) SetDLQLimit(bytes int64) { s.dlqBytes.Store(bytes) }

// DLQLimit is the byte limit that this member's adds carry.
func (s *Store) DLQLimit() int64 { return s.dlqBytes.Load() }

// Add returns nil once the entry is on the disks of a quorum. After an error,
// repeat it with the same id: that cannot store it twice. Concurrent adds share
// a log entry. The caller must not change entry.Message afterwards.
func (s *Store) Add(ctx context.Context, entry Entry) error {
	encoded, err := entry.Encode()
	if err != nil {
		return err
	}
	if err := s.checkRoom(ctx, entry.ID, encoded.Size()); err != nil {
		return err
	}
	add := &pendingAdd{encoded, make(chan error, 1)}
	select {
	case s.adds <- add:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return fmt.Errorf("add a dead letter: %w", net.ErrClosed)
	}
	select {
	case err := <-add.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w (%w)", replica.ErrOutcomeUnknown, ctx.Err())
	}
}

// checkRoom keeps the retries against a full DLQ out of every member's log.
func (s *Store) checkRoom(ctx context.Context, id string, size int64) error {
	full := func() bool {
		room, err := s.machine.HasRoom(id, size, s.DLQLimit())
		return err == nil && !room // If this copy is unreadable, the leader decides.
	}
	if !full() {
		return nil
	}
	if err := s.group.CatchUp(ctx); err != nil || !full() {
		return err
	}
	return ErrFull
}

// commitAdds has one batch in flight; the next is whatever waited meanwhile.
func (s *Store) commitAdds() {
	for {
		select {
		case first := <-s.adds:
			s.commit(s.gather(first))
		case <-s.life.Done():
			return
		}
	}
}

func (s *Store) gather(first *pendingAdd) []*pendingAdd {
	batch := []*pendingAdd{first}
	for size := first.entry.Size(); size < batchBytes && len(batch) < batchEntries; {
		select {
		case add := <-s.adds:
			batch = append(batch, add)
			size += add.entry.Size()
		default:
			return batch
		}
	}
	return batch
}

func (s *Store) commit(batch []*pendingAdd) {
	entries := make([]messages.Encoded, len(batch))
	for i, add := range batch {
		entries[i] = add.entry
	}
	outcomes, _, err := s.propose(s.life, messages.AddCommand(s.DLQLimit(), entries))
	for i, add := range batch {
		if err == nil && outcomes[i] == messages.Full {
			add.done <- ErrFull
		} else {
			add.done <- err
		}
	}
}

// propose gives a result, or says whether the command may still take effect.
func (s *Store) propose(ctx context.Context, command []byte) (result []byte, index uint64, err error) {
	result, index, err = s.group.Propose(ctx, command)
	switch {
	case err == nil && len(result) == 0:
		err = replica.ErrOutcomeUnknown
	case err != nil && !errors.Is(err, replica.ErrNoQuorum) && !errors.Is(err, replica.ErrOutcomeUnknown):
		err = fmt.Errorf("%w (%w)", replica.ErrOutcomeUnknown, err)
	}
	return result, index, err
}
