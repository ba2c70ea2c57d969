package node_test

import (
	"log/slog"
	"strings"
	"testing"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/listeners"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func TestDeadLettersWaitForRoomAndOutliveARestart(t *testing.T) {
	t.Parallel()
	broker := mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)})
	port := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	must(t, broker.AddHook(new(auth.AllowHook), nil))
	must(t, broker.AddListener(port))
	must(t, broker.Serve())
	t.Cleanup(func() { _ = broker.Close() })

	// No message has the header that this address needs.
	document := strings.Replace(routed("", "tcp://"+port.Address()), "address: out", `address: "out/{absent}"`, 1)
	m := newMember(t, document+"stores: {dlq: {max_bytes: 1}}").start().booted()
	m.until("it is ready", func(h wire.DeepHealth) bool { return h.ReadyForTraffic })
	for range 3 {
		must(t, broker.Publish("in/x", []byte("poison"), false, 1))
	}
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
