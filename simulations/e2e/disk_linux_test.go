package e2e

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestFailingDiskFailsReadinessAndRecovers(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	sick := r.coordinator()
	heal, err := sick.FailWrites()
	must(t, err)
	next := r.Bridge
	next.Address, next.Window = harness.DestinationLevel+"/v2", 0
	generation, err := harness.Post(t.Context(), r.Others(sick)[0].Admin, next.YAML())
	must(t, err)

	r.awaitHealth(sick, "report its disk", func(h wire.DeepHealth) bool { return h.StorageError != "" && !h.ReadyForTraffic })
	resp, err := http.Get("http://" + sick.MonitorAddr + "/api/v1/monitor/ready")
	must(t, err)
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusServiceUnavailable || !strings.Contains(string(body), unix.EFBIG.Error()) {
		t.Errorf("readiness answered %d %s, want 503 and the cause", resp.StatusCode, body)
	}

	must(t, heal())
	r.expectOutcome(generation, wire.Committed)
	r.expectServing(generation, next.Address)
	must(t, sick.Restart())
	r.expectServing(generation, next.Address)
	r.expectAtLeastOnce()
}

func TestFullDisksStopAcks(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	r.buildBacklog(100)
	source := r.holder("source", func(s wire.Session) bool { return s.Ready })
	var heals []func() error
	for _, m := range r.Members {
		heal, err := m.FailWrites()
		must(t, err)
		heals = append(heals, heal)
	}
	r.send(50)
	r.holder("source", func(s wire.Session) bool { return s.UnsettledCount == 50 })
	must(t, r.Await(t.Context(), "a member to report its disk", func() error {
		for _, m := range r.Members {
			if health, _ := m.Health(t.Context()); health.StorageError != "" && !health.ReadyForTraffic {
				return nil
			}
		}
		return errors.New("none does")
	}))

	// Had any of the fifty been acked, they would die with this member.
	must(t, source.Kill())
	for i, m := range r.Members {
		if m != source {
			must(t, heals[i]())
		}
	}
	must(t, source.Start())
	r.expectDrainedInOrder()
}
