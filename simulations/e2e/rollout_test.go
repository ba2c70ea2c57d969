package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// configVariable names another file for TestGoBridgeConfig, by its absolute path. It must
// have members node-a, node-b and node-c, and bridge events/# to processed/events.
const configVariable = "COHORT_TEST_CONFIG"

func TestGoBridgeConfig(t *testing.T) {
	t.Parallel()
	if _, installed := broker.MosquittoPath(); !installed {
		brokertest.Missing(t, "mosquitto")
	}
	document, err := os.ReadFile(cmp.Or(os.Getenv(configVariable), "testdata/gobridge.yaml"))
	must(t, err)
	if bytes.Contains(document, []byte("${")) {
		t.Fatal("the config has a reference, which could name a broker that is not ours")
	}
	r := start(t, harness.RigOptions{Broker: broker.Options{Kind: broker.Mosquitto}, Configure: func(b *harness.Bridge) []byte {
		document = regexp.MustCompile(`\w+://[^\s"',\]}]+`).ReplaceAllLiteral(document, []byte(b.SourceURL))
		return document
	}})
	r.expectServing(1, "processed/events")
	r.rollOut(r.Members[0], bytes.ReplaceAll(document, []byte("processed/events"), []byte("processed/next")), wire.Confirmed)
	r.expectServing(2, "processed/next")
	r.expectExactlyOnce()
}

// named gives each member its id as $MEMBER.
func named(ids ...string) harness.Options {
	env := map[string][]string{}
	for _, id := range ids {
		env[id] = []string{"MEMBER=" + id}
	}
	return harness.Options{Env: env}
}

func TestChangeThroughEachMember(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Options: named("node-a", "node-b", "node-c")})
	var toSwap, toDelivery []time.Duration
	for round := range 9 {
		change, want := r.Bridge, wire.Confirmed
		change.Hold = 100 * time.Millisecond
		if round/3 == 1 {
			change.Window, change.Hold, want = 0, 0, wire.Committed
		}
		prefix := fmt.Sprintf("processed/round-%d/", round)
		change.Address = prefix + "${MEMBER}"
		posted := time.Now()
		version := r.rollOut(r.Members[round%3], change.YAML(), want).Generation

		var swapped, delivered time.Duration
		for _, m := range r.Members {
			swap, err := m.AwaitEvent(t.Context(), "swap", func(e harness.Event) bool { return e.Kind == harness.Swap && e.Version == version })
			must(t, err)
			swapped = max(swapped, swap.Time.Sub(posted))
			delivered = max(delivered, r.firstArrival(prefix+m.ID).Sub(posted))
		}
		toSwap, toDelivery = append(toSwap, swapped), append(toDelivery, delivered)
	}
	t.Logf("from the post, median of %d: %s until all three had swapped, %s until all three had delivered on the new config",
		len(toSwap), median(toSwap), median(toDelivery))
	r.expectUndisturbed()

	// Order holds within each member's share, across its swaps.
	last := map[string]int{}
	member := regexp.MustCompile(`node-.$`)
	for _, arrival := range r.Collector.Received() {
		id := member.FindString(arrival.Topic)
		n, _ := traffic.Number(arrival.Payload)
		if id != "" && n < last[id] && !slices.ContainsFunc(r.Members, r.wasStarved) {
			t.Errorf("%s delivered message %d after %d", id, n, last[id])
		}
		last[id] = n
	}
}

func (r rig) firstArrival(topic string) (at time.Time) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "a message", func() error {
		for _, arrival := range r.Collector.Received() {
			if arrival.Topic == topic {
				at = arrival.At
				return nil
			}
		}
		return fmt.Errorf("none came to %s", topic)
	}))
	return at
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2].Round(100 * time.Microsecond)
}

func TestChangeThatOneMemberCannotBuild(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Options: named("node-a", "node-c")})
	change := r.Bridge
	change.Address = "processed/${MEMBER}"
	for _, through := range r.Members {
		outcome := r.rollOut(through, change.YAML(), wire.Aborted, "node-b", "MEMBER")
		if !slices.Equal(outcome.Nacked, []string{"node-b"}) {
			t.Errorf("nacked by %v, want node-b alone", outcome.Nacked)
		}
	}
	r.expectServing(1, r.Bridge.Address)
	r.expectUndisturbed()
	for _, swap := range r.Events().Of(harness.Swap) {
		if swap.Version != 1 {
			t.Errorf("%s swapped to version %d", swap.Member, swap.Version)
		}
	}
}

func TestTrialWithABrokenDestination(t *testing.T) {
	t.Parallel()
	behind := func(r rig, faults proxy.Faults) string {
		p := brokertest.Proxy(r.t, r.Broker)
		p.Set(faults)
		return p.URL()
	}
	for name, c := range map[string]struct {
		spoil  func(rig, *harness.Bridge)
		reason string
		// delivers is set where the trial's publishes arrive, and so come again after the revert.
		delivers bool
		// connects is set where only traffic shows the fault.
		connects bool
	}{
		"nothing listens": {
			spoil:  func(_ rig, b *harness.Bridge) { b.DestinationURL = "tcp://" + ports.MustReserve() },
			reason: `node-a, node-b, node-c: session "destination" is not connected`,
		},
		"never answers": {
			spoil:  func(r rig, b *harness.Bridge) { b.DestinationURL = behind(r, proxy.Blackhole) },
			reason: `"destination" is not connected`,
		},
		"refuses publishes": {
			spoil:  func(_ rig, b *harness.Bridge) { b.Address = "forbidden/events" },
			reason: "not authorized", connects: true,
		},
		"swallows publishes": {
			spoil:  func(r rig, b *harness.Bridge) { b.DestinationURL = behind(r, proxy.Faults{DropPublishes: true}) },
			reason: "not answering", connects: true,
		},
		"never acks": {
			spoil:  func(r rig, b *harness.Bridge) { b.DestinationURL = behind(r, proxy.Faults{DropAcks: true}) },
			reason: "not answering", connects: true, delivers: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, harness.RigOptions{Broker: broker.Options{Forbidden: "forbidden"}})
			change := r.Bridge
			change.Window, change.Hold = 5*time.Second, time.Second
			if c.connects {
				// A lull as long as a short hold would confirm it. It ends once it crowds the source's window.
				change.Window, change.Hold = endless, endless/2
				r.SetUnorderedRate(2 * rate)
			}
			c.spoil(r, &change)
			r.rollOut(r.Members[1], change.YAML(), wire.Reverted, c.reason)
			r.expectServing(1, r.Bridge.Address)
			if c.delivers {
				r.expectAtLeastOnce()
				r.expectSourcesKept()
			} else {
				r.expectUndisturbed()
			}
		})
	}
}
