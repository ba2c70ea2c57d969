package transporttest

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/planetest"
)

// Race compares the bridge with a minimal loop on the same client library and server, with the same guarantees.
type Race struct {
	// Lane sets up a fresh source and destination, with count messages waiting or ready to be sent.
	Lane func(b *testing.B, count int, payload []byte) Lane
	// Small and Large are the counts of 256-byte and of 16 KiB messages.
	Small, Large int
}

// Lane is the work of one contestant. Each function returns once every message is at the destination and acked.
type Lane struct {
	Minimal func()
	Bridge  func()
}

// Run reports both rates and their ratio. Each iteration runs both, in turn.
func (r Race) Run(b *testing.B) {
	for _, c := range []struct{ size, count int }{{256, r.Small}, {16 << 10, r.Large}} {
		b.Run(fmt.Sprint(c.size, "B"), func(b *testing.B) {
			payload := bytes.Repeat([]byte("7"), c.size)
			var minimal, bridge time.Duration
			for b.Loop() {
				minimal += timed(r.Lane(b, c.count, payload).Minimal)
				bridge += timed(r.Lane(b, c.count, payload).Bridge)
			}
			total := float64(b.N * c.count)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total/bridge.Seconds(), "bridge-msg/s")
			b.ReportMetric(total/minimal.Seconds(), "minimal-msg/s")
			b.ReportMetric(100*minimal.Seconds()/bridge.Seconds(), "%-of-minimal")
		})
	}
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// Carry runs a Document until its route has delivered count messages.
func Carry(bridge *planetest.Bridge, document string, count int) {
	bridge.Serve(document)
	bridge.Await("the messages are delivered", func() bool { return bridge.Route("r").Delivered >= uint64(count) })
}
