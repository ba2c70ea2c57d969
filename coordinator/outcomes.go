package coordinator

import (
	"context"

	"github.com/cohort-bridge/cohort/rollout"
)

// EachOutcome reports, in order, each rollout after the given generation once
// it is final. It returns when ctx ends or the member closes.
func (m *Member) EachOutcome(ctx context.Context, after uint64, report func(context.Context, rollout.Rollout)) {
	ctx, cancel := m.whileOpen(ctx)
	defer cancel()
	for generation := after + 1; ctx.Err() == nil; generation++ {
		// One that is too old to be kept is passed over.
		if r, err := m.awaitRollout(ctx, generation, rollout.Rollout.Final); err == nil {
			report(ctx, r)
		}
	}
}
