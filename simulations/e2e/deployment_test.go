package e2e

import (
	"testing"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// The runbook "Broker settings": a backlog past the default queue limit waits out a
// stop of the whole cohort and a restart of the broker.
func TestTheBrokerSettingsKeepABacklog(t *testing.T) {
	t.Parallel()
	if _, installed := broker.MosquittoPath(); !installed {
		brokertest.Missing(t, "mosquitto")
	}
	r := start(t, harness.RigOptions{Broker: broker.Options{
		Kind: broker.Mosquitto, Persistent: true, DefaultQueueLimit: true, Extra: "max_queued_messages 1000000\nautosave_interval 10",
	}})
	ctx := t.Context()
	r.expectAtLeastOnce()
	must(t, harness.Kill(r.Members...))
	must(t, r.Stream.Send(ctx, 1100*len(r.Members)))
	must(t, r.Broker.Restart())
	must(t, r.Collector.Reconnect(ctx))
	for _, m := range r.Members {
		must(t, m.Start())
	}
	must(t, r.AwaitServing(ctx, 1))
	r.expectAtLeastOnce()
}
