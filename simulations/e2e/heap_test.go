package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

// watchHeaps samples the members' heaps, garbage included, until the returned function judges their peaks.
func watchHeaps(t *testing.T, members ...*harness.Member) (expectUnder func(limitMiB int64)) {
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	peaks := make([]int64, len(members))
	var watching sync.WaitGroup
	for i, m := range members {
		watching.Go(func() {
			for last := false; !last; time.Sleep(100 * time.Millisecond) {
				last = ctx.Err() != nil
				usage, _ := m.Usage(t.Context()) // zero while it is down
				peaks[i] = max(peaks[i], usage.HeapBytes>>20)
			}
		})
	}
	return func(limitMiB int64) {
		stop()
		watching.Wait()
		for i, peak := range peaks {
			t.Logf("%s: peak heap %d MiB", members[i].ID, peak)
			if peak == 0 || peak >= limitMiB {
				t.Errorf("the heap of %s must be measured, and under %d MiB", members[i].ID, limitMiB)
			}
		}
	}
}
