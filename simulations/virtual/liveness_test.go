package virtual

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// recoveryLimit bounds each wait of the liveness phase. It allows for the longest
// window on the slowest clock, after an election.
const recoveryLimit = 8 * time.Second

// recover is the liveness phase: with no fault left, the members must agree, serve
// every lease, and confirm a sound config.
func (w *world) recover() error {
	for _, id := range w.members {
		if w.process(id).alive.Err() != nil { // It was removed, or a full disk kept it from forming.
			w.bounce(id, (*process).kill, 0)
		}
	}
	if err := w.finishRoster(); err != nil {
		return err
	}
	if err := w.await(w.settled); err != nil {
		return err
	}

	// A cohort that has just agreed may yet hold one election that a fault set off,
	// and a post whose outcome was unknown may yet land.
	p := w.process(w.roster[0])
	var r rollout.Rollout
	err := w.await(func() (err error) {
		r, err = w.post(p, w.last)
		return err
	})
	if err != nil {
		return fmt.Errorf("post a sound config: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), recoveryLimit)
	defer cancel()
	if r, err = p.member.AwaitOutcome(ctx, r.Generation); err != nil || r.State != rollout.Confirmed {
		return fmt.Errorf("a sound config is %s, not confirmed: %s", r.State, r.Reason)
	}
	if err := w.await(w.settled); err != nil {
		return err
	}
	return w.await(func() error { return w.agreed(ctx) })
}

// await returns nil once a check passes, or its last complaint.
func (w *world) await(check func() error) error {
	for deadline := time.Now().Add(recoveryLimit); ; time.Sleep(20 * ms) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// settled wants no rollout open, and one version running and saved everywhere.
func (w *world) settled() error {
	want := w.process(w.roster[0]).member.Status()
	for _, id := range w.roster {
		p := w.process(id)
		s := p.member.Status()
		switch {
		case !s.CaughtUp || s.Coordinator == "" || s.Coordinator != want.Coordinator:
			return fmt.Errorf("%s has coordinator %q (caught up: %v)", id, s.Coordinator, s.CaughtUp)
		case !slices.Equal(fsm.IDs(p.member.Roster()), w.roster):
			return fmt.Errorf("%s has the roster %v", id, fsm.IDs(p.member.Roster()))
		case !s.Rollout.Final() || s.Rollout != want.Rollout:
			return fmt.Errorf("%s has rollout %d as %s", id, s.Rollout.Generation, s.Rollout.State)
		case s.Standing != coordinator.Final || s.RunningVersion != want.ConfirmedVersion:
			return fmt.Errorf("%s runs version %d as %q, not version %d", id, s.RunningVersion, s.Standing, want.ConfirmedVersion)
		case len(p.plane.Staged()) != 1:
			return fmt.Errorf("%s still holds %v", id, p.plane.Staged())
		}
		if saved, err := coordinator.LocalCopy(w.disks[id]); err != nil || saved.Version != s.RunningVersion {
			return fmt.Errorf("%s would boot alone on version %d, not %d", id, saved.Version, s.RunningVersion)
		}
	}
	return w.leasesServed()
}

// leasesServed wants the keys of each bid in use on one member, and no other lease.
func (w *world) leasesServed() error {
	first := w.process(w.roster[0]).member
	holders := map[string]string{}
	for _, l := range first.Holder().Leases() {
		if l.Recalled || !w.process(l.Holder).member.Holder().ValidUntil(l.Key, l.Token).After(time.Now()) {
			return fmt.Errorf("lease %+v is not in use", l)
		}
		holders[l.Key] = l.Holder
	}
	for _, bid := range w.documents[first.Running().Digest].stance.Bids {
		home := holders[bid.Keys[0]]
		for _, key := range bid.Keys {
			if home == "" || holders[key] != home {
				return fmt.Errorf("no one member holds %v", bid.Keys)
			}
			delete(holders, key)
		}
	}
	if len(holders) > 0 {
		return fmt.Errorf("leases that nobody needs remain: %v", holders)
	}
	return nil
}

// agreed wants the same rollouts on every member, and keeps them for the checker.
func (w *world) agreed(ctx context.Context) error {
	want := w.process(w.roster[0]).member.Rollouts(ctx)
	for _, id := range w.roster[1:] {
		if !slices.Equal(w.process(id).member.Rollouts(ctx), want) {
			return fmt.Errorf("%s and %s list different rollouts", w.roster[0], id)
		}
	}
	w.history.rollouts = map[uint64]rollout.Rollout{}
	for _, r := range want {
		w.history.rollouts[r.Generation] = r
	}
	return nil
}
