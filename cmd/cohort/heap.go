package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// ballastBytes are never touched, so they cost no memory. They give the collector
	// room: a busy member keeps a few megabytes and discards hundreds a second.
	ballastBytes = 16 << 20
	// A busy member may gather roomBytes of garbage, but no more than it keeps and no less
	// than half. A quiet one gets little, or garbage would slowly fill that room.
	roomBytes, quietGCPercent = 40 << 20, 25
	busyBytes, heapInterval   = 2 << 20, 250 * time.Millisecond
)

// tendHeap paces the collector by how fast the process allocates, until the context ends.
// Call it first, since ballast on memory that has been used would have to be zeroed.
func tendHeap(ctx context.Context) {
	ballast := make([]byte, ballastBytes)
	go func() {
		defer runtime.KeepAlive(ballast)
		ticker := time.NewTicker(heapInterval)
		defer ticker.Stop()
		heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
		for last, percent := uint64(0), 0; ; {
			metrics.Read(heap)
			total, wanted := heap[0].Value.Uint64(), quietGCPercent
			if total-last > busyBytes {
				wanted = min(max(int(100*roomBytes/max(heap[1].Value.Uint64(), 1)), 50), 100)
			}
			if last = total; wanted != percent {
				percent = wanted
				debug.SetGCPercent(percent)
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
	}()
}
