package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const waitInterval = 100 * time.Millisecond

// awaitRoutes returns once there is a quorum and every route is ready on some
// member. It asks each address, since a standby cannot speak for an owner.
func (r *remote) awaitRoutes(ctx context.Context, patience time.Duration) error {
	admins := make([]*client.Admin, len(r.addrs))
	for i, addr := range r.addrs {
		var err error
		if admins[i], _, err = r.connect([]string{addr}); err != nil {
			return err
		}
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, routesReady(ctx, admins) },
		backoff.WithBackOff(backoff.NewConstantBackOff(waitInterval)), backoff.WithMaxElapsedTime(patience))
	if err != nil {
		return fmt.Errorf("gave up waiting: %w", err)
	}
	return nil
}

func routesReady(ctx context.Context, admins []*client.Admin) error {
	answers, failures := make([]wire.Status, len(admins)), make([]error, len(admins))
	var asking sync.WaitGroup
	for i, admin := range admins {
		asking.Go(func() { answers[i], failures[i] = admin.Status(ctx) })
	}
	asking.Wait()
	if !slices.Contains(failures, nil) {
		err := errors.Join(failures...)
		return choose(errors.Is(err, client.ErrUnavailable), err, backoff.Permanent(err))
	}
	answers = slices.DeleteFunc(answers, func(s wire.Status) bool { return !s.Health.Running || !s.Health.Cluster.Quorum })
	if len(answers) == 0 {
		return errors.New("no member is running with a quorum")
	}
	ready := map[string]bool{}
	for _, status := range answers {
		for _, route := range status.Health.Routes {
			ready[route.ID] = ready[route.ID] || route.Ready
		}
	}
	for _, route := range answers[0].Health.Routes {
		if !ready[route.ID] {
			return fmt.Errorf("route %q is not ready on any member that --addr names", route.ID)
		}
	}
	return nil
}
