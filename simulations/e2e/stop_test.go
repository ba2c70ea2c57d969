package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// withBridgeKey configures an exclusive bridge with one more line under bridge.
func withBridgeKey(line string) func(*harness.Bridge) []byte {
	return func(b *harness.Bridge) []byte {
		return bytes.Replace(handedOver(b), []byte("bridge:\n"), fmt.Appendf(nil, "bridge:\n  %s\n", line), 1)
	}
}

func TestStoppingMemberDeliversThroughItsDelay(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: withBridgeKey("not_ready_delay: 4s")})
	owner := r.owner(r.Members...)
	stopped := make(chan error, 1)
	go func() { stopped <- owner.Stop(t.Context()) }()

	var delivered uint64
	r.awaitHealth(owner, "report that it is not ready", func(h wire.DeepHealth) bool {
		delivered = h.Routes[0].Delivered
		return h.Draining && !h.ReadyForTraffic
	})
	r.awaitHealth(owner, "go on delivering", func(h wire.DeepHealth) bool { return h.Routes[0].Delivered > delivered+10 })
	must(t, <-stopped)
	r.owner(r.Others(owner)...)
	r.expectAtLeastOnce()
}

func TestDrainThatRunsOutOfTimeLosesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: withBridgeKey("drain_timeout: 200ms")})
	owner := r.owner(r.Members...)
	r.Gate.Set(proxy.Faults{DropPublishes: true})
	// An unsettled message alone proves nothing: it may have passed the gate, and be acked in a moment.
	r.awaitHealth(owner, "send a message that is never acked", func(wire.DeepHealth) bool { return r.Gate.Swallowed() > 0 })

	if exit, failed := errors.AsType[*exec.ExitError](owner.Stop(t.Context())); !failed || exit.ExitCode() != 1 {
		t.Errorf("want exit code 1, got %v", exit)
	}
	if len(owner.Events().Where(func(e harness.Event) bool { return strings.Contains(e.Line, "stop: drain") })) == 0 {
		t.Error("the member did not name the phase that failed")
	}
	if len(owner.Events().Of(harness.LeaseReleased)) == 0 {
		t.Error("the member kept its lease")
	}
	r.Gate.Heal()
	r.Gate.Cut()
	r.owner(r.Others(owner)...)
	r.expectAtLeastOnce()
}

func TestWholeCohortStopsAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: exclusive})
	stopped := make(chan error)
	for _, m := range r.Members {
		go func() { stopped <- m.Stop(t.Context()) }()
	}
	for range r.Members {
		must(t, <-stopped)
	}
	for _, m := range r.Members {
		must(t, m.Start())
	}
	r.owner(r.Members...)
	r.expectAtLeastOnce()
}
