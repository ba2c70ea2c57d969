package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const (
	// Patience bounds each wait. It is generous, for a busy machine.
	Patience     = time.Minute
	pollInterval = 20 * time.Millisecond
)

// Await returns once unmet returns nil. It gives up, with the last reason, when
// Patience runs out, and at once if a member ends without being asked to.
func (c *Cohort) Await(ctx context.Context, what string, unmet func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		if err := c.crashes(); err != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		return struct{}{}, unmet()
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pollInterval)), backoff.WithMaxElapsedTime(Patience+c.opts.ExtraPatience))
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, err)
	}
	return nil
}

// AwaitEvent returns the member's first event that matches, past or future.
func (m *Member) AwaitEvent(ctx context.Context, what string, match func(Event) bool) (found Event, err error) {
	err = m.cohort.Await(ctx, m.ID+" to "+what, func() error {
		matches := m.Events().Where(match)
		if len(matches) == 0 {
			return errors.New("its log shows no such event")
		}
		found = matches[0]
		return nil
	})
	return found, err
}

// AwaitBoot returns the boot event of the member's latest process.
func (m *Member) AwaitBoot(ctx context.Context) (Event, error) {
	life := len(m.Events().Of(Started))
	return m.AwaitEvent(ctx, "boot", func(e Event) bool { return e.Kind == Boot && e.Life == life })
}

// AwaitServing waits until every running member is ready on a version.
func (c *Cohort) AwaitServing(ctx context.Context, version uint64) error {
	return c.Await(ctx, fmt.Sprintf("version %d to serve", version), func() error {
		for _, m := range c.Running() {
			health, err := m.Health(ctx)
			if err != nil {
				return err
			}
			if watch := health.ConfigWatch; watch.RunningVersion != version || health.Level != wire.LevelFull && !health.StandingBy() {
				return fmt.Errorf("%s runs version %d at level %s: %s", m.ID, watch.RunningVersion, health.Level, watch.Reason)
			}
		}
		return nil
	})
}

// Coordinator waits for a running member that has a quorum and that a majority follows.
func (c *Cohort) Coordinator(ctx context.Context) (coordinator *Member, err error) {
	err = c.Await(ctx, "a coordinator", func() error {
		followers := map[string]int{}
		for _, m := range c.Running() {
			if health, err := m.Health(ctx); err == nil && health.Cluster.Quorum {
				followers[health.Cluster.Coordinator]++
			}
		}
		for _, m := range c.Running() {
			if followers[m.ID] > len(c.Members)/2 {
				coordinator = m
				return nil
			}
		}
		return fmt.Errorf("no running member has a majority: %v", followers)
	})
	return coordinator, err
}
