package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api"
)

const (
	// replyGrace is how long a stopping server lets replies finish.
	replyGrace = 250 * time.Millisecond
	// handOverTimeout bounds each attempt to spare the cohort a timeout.
	handOverTimeout = time.Second
	// farewellTimeout allows for an election, since no timeout makes up for a farewell.
	farewellTimeout = 5 * time.Second
	// closingShare is the part of shutdown_timeout, as a divisor, that draining may not use.
	closingShare = 5
)

// closer is one step of stopping.
type closer struct {
	name  string
	close func() error
}

func (n *Node) onStop(name string, step func() error) {
	n.closers = append(n.closers, closer{name, step})
}

// shutDown stops the member within shutdown_timeout. The data plane goes first,
// since settling a message may need the store.
func (n *Node) shutDown(ctx context.Context, fault error) error {
	bridge := n.running.Load().Bridge
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), bridge.ShutdownTimeout,
		fmt.Errorf("not done within bridge.shutdown_timeout (%s)", bridge.ShutdownTimeout))
	defer cancel()
	draining, cancel := context.WithTimeout(ctx, bridge.ShutdownTimeout-bridge.ShutdownTimeout/closingShare)
	defer cancel()

	serving := observer{n}.Phase() == api.Running
	if fault != nil {
		n.phase.Store(int32(api.Failed))
	} else {
		n.phase.Store(int32(api.Draining))
		n.log.Info("stopping", "event", "stopping")
	}
	n.onStop("hand over", func() error {
		switch {
		case n.member.ShutOut():
			n.sayFarewell(ctx)
		case serving && fault == nil:
			n.leave(ctx)
			n.handOver(ctx, n.member.HandOver, n.store.Group().TransferLeadership)
		}
		return nil
	})
	n.onStop("drain", func() error {
		if serving && fault == nil {
			select {
			case <-time.After(bridge.NotReadyDelay):
			case <-draining.Done():
			}
			// While messages still flow, so that the new owners do not wait out a change of coordinator.
			n.handOver(draining, n.member.HandOver)
		}
		ctx, cancel := context.WithTimeout(draining, bridge.DrainTimeout)
		defer cancel()
		return n.plane.Stop(ctx)
	})
	err := errors.Join(fault, n.closeAll(ctx))
	if err == nil {
		n.log.Info("stopped", "event", "stopped")
	}
	return err
}

// handOver may fail at no cost but an election, as when every member stops at once.
func (n *Node) handOver(ctx context.Context, leads ...func(context.Context) error) {
	ctx, cancel := withinShare(ctx)
	defer cancel()
	for _, transfer := range leads {
		if err := transfer(ctx); err != nil {
			n.log.Debug("no member took over", "error", err)
		}
	}
}

// leave may fail at no cost but time: the leases lapse, and the silence leads to adoption.
func (n *Node) leave(ctx context.Context) {
	ctx, cancel := withinShare(ctx)
	defer cancel()
	if err := n.member.Holder().Leave(ctx); err != nil {
		n.log.Warn("cannot hand over leases and sessions; they will pass on by timeout", "error", err)
	}
}

func (n *Node) sayFarewell(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(farewellTimeout, halfLeft(ctx)))
	defer cancel()
	if err := n.member.Farewell(ctx); err != nil {
		n.log.Error(fmt.Sprintf("brokers may still keep messages for this member: run 'cohort member remove %s' once more", n.opts.MemberID), "error", err)
	}
}

// withinShare bounds a step that may fail, so that it leaves time for those that may not.
func withinShare(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(handOverTimeout, halfLeft(ctx)))
}

func halfLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline) / 2
}

// closeAll runs every step, last first, and gives up on one that outlasts ctx.
func (n *Node) closeAll(ctx context.Context) error {
	var failures []error
	for _, step := range slices.Backward(n.closers) {
		done := make(chan error, 1)
		go func() { done <- step.close() }()
		select {
		case err := <-done:
			if err != nil {
				failures = append(failures, fmt.Errorf("stop: %s: %w", step.name, err))
			}
		case <-ctx.Done():
			return errors.Join(append(failures, fmt.Errorf("stop: %s: %w", step.name, context.Cause(ctx)))...)
		}
	}
	return errors.Join(failures...)
}
