package store

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cohort-bridge/cohort/fsm/messages"
)

// deleteStep bounds one log entry's deletes, so that adds get in between.
const deleteStep = 2048

// The DLQ's types.
type (
	Entry   = messages.Entry
	Filter  = messages.Filter
	Page    = messages.Page
	Summary = messages.Summary
)

// ErrNotFound means that the DLQ has no entry with that id.
var ErrNotFound = messages.ErrNotFound

// Summary gives the exact count and bytes of the DLQ.
func (s *Store) Summary(ctx context.Context) (Summary, error) {
	if err := s.group.CatchUp(ctx); err != nil {
		return Summary{}, err
	}
	return s.LocalSummary()
}

// LocalSummary needs no quorum and may lag; it is for metrics and health.
func (s *Store) LocalSummary() (Summary, error) { return s.machine.Summary() }

// Count returns how many entries match.
func (s *Store) Count(ctx context.Context, filter Filter) (int64, error) {
	if err := s.group.CatchUp(ctx); err != nil {
		return 0, err
	}
	return s.machine.Count(filter)
}

// Get returns one entry with its message.
func (s *Store) Get(ctx context.Context, id string) (Entry, error) {
	if err := s.group.CatchUp(ctx); err != nil {
		return Entry{}, err
	}
	return s.machine.Get(id)
}

// List returns a page of at most messages.MaxPage entries, oldest first.
func (s *Store) List(ctx context.Context, filter Filter, offset, limit int) (Page, error) {
	if err := s.group.CatchUp(ctx); err != nil {
		return Page{}, err
	}
	return s.machine.List(filter, offset, limit)
}

// Delete removes entries and returns how many there were. Of two callers that
// delete the same entry, only one counts it. With an error, the count is of
// those known to be gone.
func (s *Store) Delete(ctx context.Context, ids []string) (deleted int, err error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return len(id) > messages.MaxIDBytes })
	for step := range slices.Chunk(ids, deleteStep) {
		result, index, err := s.propose(ctx, messages.DeleteCommand(rand.Uint64(), step))
		if err != nil {
			return deleted, err
		}
		n, _ := binary.Uvarint(result)
		deleted += int(n)
		if err := s.group.WaitApplied(ctx, index); err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// DeleteByFilter removes up to limit matching entries (0 for all), oldest
// first. Entries that arrive while it runs are left.
func (s *Store) DeleteByFilter(ctx context.Context, filter Filter, limit int) (deleted int, err error) {
	start, err := s.Summary(ctx)
	if err != nil || start.Count == 0 {
		return 0, err
	}
	if filter.AddedBy == 0 {
		filter.AddedBy = start.Added
	}
	if limit == 0 {
		limit = math.MaxInt
	}
	// The log gets ids, never the filter: a repeated command deletes no more.
	for more := true; more && deleted < limit; {
		page, err := s.machine.List(filter, 0, min(limit-deleted, deleteStep))
		if err != nil {
			return deleted, err
		}
		ids := make([]string, len(page.Entries))
		for i, entry := range page.Entries {
			ids[i] = entry.ID
		}
		n, err := s.Delete(ctx, ids)
		if deleted += n; err != nil {
			return deleted, err
		}
		more = page.More
	}
	return deleted, nil
}

// Purge removes every entry that is there when it starts.
func (s *Store) Purge(ctx context.Context) (deleted int, err error) {
	return s.DeleteByFilter(ctx, Filter{}, 0)
}
