package store

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cohort-bridge/cohort/fsm/messages"
)

// Claim is the right to redrive some entries, which no other member then has.
type Claim struct {
	// Outcomes has one for each id that was asked for.
	Outcomes []messages.ClaimOutcome
	store    *Store
	request  uint64
}

// Claim reserves the entries that nobody else has, until they are released or
// deleted or ttl has passed. The member that asks next judges that by its own clock.
func (s *Store) Claim(ctx context.Context, ids []string, ttl time.Duration) (Claim, error) {
	claim, now := Claim{store: s, request: rand.Uint64()}, time.Now()
	result, index, err := s.propose(ctx, messages.ClaimCommand(claim.request, now, now.Add(ttl), ids))
	if err != nil {
		return Claim{}, err
	}
	for _, outcome := range result {
		claim.Outcomes = append(claim.Outcomes, messages.ClaimOutcome(outcome))
	}
	return claim, s.group.WaitApplied(ctx, index)
}

// Get returns a claimed entry. It needs no round with the other members.
func (c Claim) Get(id string) (Entry, error) { return c.store.machine.Get(id) }

// Release lets others claim the entries at once.
func (c Claim) Release(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	_, _, err := c.store.propose(ctx, messages.ReleaseCommand(c.request, ids))
	return err
}
