package store

import (
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

// BenchmarkOutbox moves records through three members in one process, a source's window at a time.
func BenchmarkOutbox(b *testing.B) {
	const window = 1024
	ids := []string{"a", "b", "c"}
	c := &cohort{t: b, root: b.TempDir(), stores: map[string]*Store{}, stop: map[string]func(){}}
	for _, id := range ids {
		must(b, c.start(id).Bootstrap(ids))
	}
	outbox, records := c.stores["a"].Outbox(), slices.Repeat([]Record{{Data: make([]byte, 300)}}, window)
	_, err := outbox.Claim(b.Context(), "q", 1)
	must(b, err)
	b.ReportAllocs()
	b.ResetTimer()
	work, ctx := errgroup.WithContext(b.Context())
	work.Go(func() (err error) {
		for left := b.N; left > 0 && err == nil; left -= window {
			_, err = outbox.Append(ctx, "q", roomy, records[:min(left, window)])
		}
		return err
	})
	work.Go(func() error {
		for through := uint64(0); through < uint64(b.N); {
			read, err := outbox.Read(ctx, "q", through, 8*window, 8<<20)
			if err != nil {
				return err
			}
			through += uint64(len(read))
			if err := outbox.Complete(ctx, "q", 1, through, false); err != nil {
				return err
			}
		}
		return nil
	})
	must(b, work.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}
