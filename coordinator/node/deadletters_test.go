package node_test

import (
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

func TestDeadLettersWaitForRoomAndOutliveARestart(t *testing.T) {
	t.Parallel()
	source := brokertest.Start(t, broker.Options{})

	// No message has the header that this address needs.
	document := strings.Replace(routed("", source.URL()), "address: out", `address: "out/{absent}"`, 1)
	m := newMember(t, document+"stores: {dlq: {max_bytes: 1}}").start().booted()
	m.until("it is ready", func(h wire.DeepHealth) bool { return h.ReadyForTraffic })
	stream := traffic.Stream{Client: brokertest.Client(t, source), Topic: "in/x"}
	must(t, stream.Send(t.Context(), 3))
	m.until("the full DLQ pushes back", func(h wire.DeepHealth) bool {
		return strings.Contains(h.DeadLetterError, "full") && h.Sessions[0].UnsettledCount == 3
	})

	m.apply(document)
	m.until("they are stored", func(h wire.DeepHealth) bool {
		return h.Routes[0].DeadLettered == 3 && h.Sessions[0].UnsettledCount == 0
	})
	must(t, m.Stop())
	m.start().booted().until("the store has them still", func(wire.DeepHealth) bool {
		_, metrics := request(t, "GET", m.MonitorAddr()+"/metrics", "")
		return strings.Contains(metrics, "\ncohort_dlq_messages 3\n")
	})
}
