package e2e

import (
	"context"
	"errors"
	"flag"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

var saturateFor = flag.Duration("saturate", 0, "how long TestSaturationMovesNothing floods the cohorts")

// Two cohorts run side by side: one has a lease to lose, and one has members to adopt.
func TestSaturationMovesNothing(t *testing.T) {
	if *saturateFor == 0 {
		t.Skip("takes the whole machine; run it with -saturate=10m")
	}
	for name, isExclusive := range map[string]bool{"shared": false, "exclusive": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The broker drops what the cohort has no time for, so the backlog cannot grow all run long.
			r := start(t, harness.RigOptions{Broker: broker.Options{DefaultQueueLimit: true}, Configure: func(b *harness.Bridge) []byte {
				b.Exclusive, b.Address = isExclusive, "uncollected"
				return b.YAML()
			}})
			r.SetRate(0)
			for _, group := range []string{"control", "messages"} {
				must(t, r.Await(t.Context(), "the first leader of "+group, func() error {
					if !slices.ContainsFunc(r.Events().Of(harness.Elected), func(e harness.Event) bool { return e.Group == group }) {
						return errors.New("none was elected")
					}
					return nil
				}))
			}
			before := len(r.Events())
			r.flood()

			disturbances := []harness.Kind{harness.Elected, harness.LeaseGranted, harness.LeaseLapsed, "disconnected"}
			for _, e := range r.Events()[before:] {
				if slices.Contains(disturbances, e.Kind) {
					t.Errorf("%s: %s", e.Member, e.Line)
				}
			}
			var delivered uint64
			for _, m := range r.Members {
				health, err := m.Health(t.Context())
				must(t, err)
				delivered += health.Routes[0].Delivered
			}
			t.Logf("%.0f messages a second for %s", float64(delivered)/saturateFor.Seconds(), *saturateFor)
		})
	}
}

// flood publishes as fast as the broker accepts, with always more work ready than there are cores.
func (r rig) flood() {
	const window = 20
	ctx, cancel := context.WithTimeout(r.t.Context(), *saturateFor)
	defer cancel()
	var publishers sync.WaitGroup
	for range 2 * runtime.NumCPU() {
		client, err := traffic.Dial(r.t.Context(), r.Broker)
		must(r.t, err)
		r.t.Cleanup(client.Close)
		for range window {
			publishers.Go(func() {
				for ctx.Err() == nil {
					if err := client.Publish(r.t.Context(), &paho.Publish{Topic: harness.SourceTopic, QoS: 1, Payload: make([]byte, 256)}); err != nil {
						r.t.Error(err)
						return
					}
				}
			})
		}
	}
	publishers.Wait()
}
