package e2e

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

const (
	// The confirmed config is not the members' file, so that booting on the file cannot pass.
	confirmedVersion = 2
	confirmedAddress = "processed/confirmed"
	// endless is a window that no test outlasts.
	endless = time.Hour
)

// midWindow returns a rig in which every member delivers on a trial.
func midWindow(t *testing.T, opts harness.Options, window time.Duration) (r rig, trial uint64) {
	t.Helper()
	r = start(t, harness.RigOptions{Options: opts})
	change := r.Bridge
	change.Address, change.Hold = confirmedAddress, 100*time.Millisecond
	r.rollOut(r.Members[0], change.YAML(), wire.Confirmed)

	change.Address, change.Window, change.Hold = "processed/trial", window, window/2
	trial, err := harness.Post(t.Context(), r.Admin, change.YAML())
	must(t, err)
	must(t, r.AwaitTrial(t.Context(), trial))
	must(t, r.AwaitOnly(t.Context(), change.Address))
	return r, trial
}

func (r rig) coordinator() *harness.Member {
	r.t.Helper()
	m, err := r.Coordinator(r.t.Context())
	must(r.t, err)
	return m
}

// reboot starts dead members, and checks the config that they boot on.
func (r rig) reboot(members ...*harness.Member) {
	r.t.Helper()
	for _, m := range members {
		must(r.t, m.Start())
	}
	for _, m := range members {
		boot, err := m.AwaitBoot(r.t.Context())
		must(r.t, err)
		if boot.Version != confirmedVersion {
			r.t.Errorf("%s booted on version %d, want %d", m.ID, boot.Version, confirmedVersion)
		}
	}
}

func (r rig) expectRecovered(trial uint64, reasons ...string) {
	r.t.Helper()
	r.expectOutcome(trial, wire.Reverted, reasons...)
	r.expectServing(confirmedVersion, confirmedAddress)
	r.expectAtLeastOnce()
	for _, swap := range r.Events().Of(harness.Swap) {
		if swap.Life > 1 && swap.Version != confirmedVersion {
			r.t.Errorf("%s served version %d after its restart", swap.Member, swap.Version)
		}
	}
}

func TestMemberKilledMidWindow(t *testing.T) {
	t.Parallel()
	r, trial := midWindow(t, harness.Options{}, endless)
	victim := r.Others(r.coordinator())[0]
	must(t, victim.Kill())
	must(t, r.AwaitFlow(t.Context()))
	r.reboot(victim)
	r.expectRecovered(trial, victim.ID, "restart")
}

func TestMemberStoppedMidWindow(t *testing.T) {
	t.Parallel()
	r, trial := midWindow(t, harness.Options{}, endless)
	victim := r.coordinator()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	must(t, victim.Stop(ctx))
	r.reboot(victim)
	r.expectRecovered(trial, victim.ID, "restart")
}

func TestCohortKilledMidWindow(t *testing.T) {
	t.Parallel()
	r, trial := midWindow(t, harness.Options{}, endless)
	must(t, harness.Kill(r.Members...))
	r.reboot(r.Members...)
	r.expectRecovered(trial, "restart")
}

func TestLoneMemberBootsWithoutAQuorum(t *testing.T) {
	t.Parallel()
	r, trial := midWindow(t, harness.Options{}, endless)
	lone := r.coordinator()
	must(t, harness.Kill(r.Members...))
	r.reboot(lone)
	r.expectServing(confirmedVersion, confirmedAddress)

	health, err := lone.Health(t.Context())
	must(t, err)
	if health.Cluster.Quorum || !health.ConfigWatch.Degraded {
		t.Errorf("want no quorum and degraded, got %+v and %+v", health.Cluster, health.ConfigWatch)
	}
	_, err = harness.Post(t.Context(), lone.Admin, r.Bridge.YAML())
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("a post without a quorum: want 503, got %v", err)
	}

	r.reboot(r.Others(lone)...)
	r.expectRecovered(trial, "restart")
}

func TestCoordinatorOutOfReachMidWindow(t *testing.T) {
	t.Parallel()
	const window = 8 * time.Second
	t.Run("cut off", func(t *testing.T) {
		t.Parallel()
		r, trial := midWindow(t, harness.Options{ProxyPeers: true}, window)
		victim := r.coordinator()
		setLinks := func(faults proxy.Faults) {
			for _, other := range r.Others(victim) {
				r.Link(victim, other).Set(faults)
				r.Link(other, victim).Set(faults)
			}
		}
		setLinks(proxy.Blackhole)
		_, err := victim.AwaitEvent(t.Context(), "leave the trial on its own", func(e harness.Event) bool { return e.Kind == harness.LocalRevert })
		must(t, err)
		must(t, r.AwaitOnly(t.Context(), confirmedAddress))
		setLinks(proxy.Faults{})
		r.expectRecovered(trial, victim.ID)
		// Its session is adopted meanwhile. Mosquitto does not say why it hangs up, so it
		// takes the session back once; a fight would go on ten times a second.
		if connects := r.Gate.Connects(harness.SourceClientID(victim)); connects > 7 {
			t.Errorf("%s and its adopter fought over its session: it connected %d times", victim.ID, connects)
		}
	})
	t.Run("frozen", func(t *testing.T) {
		t.Parallel()
		r, trial := midWindow(t, harness.Options{}, window)
		victim := r.coordinator()
		must(t, victim.Freeze())
		r.expectOutcome(trial, wire.Reverted, victim.ID+": does not answer")
		must(t, victim.Thaw())
		r.expectRecovered(trial)
	})
}
