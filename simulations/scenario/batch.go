package scenario

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// RunEach plays scenarios, jobs at a time. One alone tells its timeline as it happens.
// Of several, each gets a line when it ends, and its whole timeline only if it fails.
func RunEach(ctx context.Context, scenarios []Scenario, jobs int, opts Options) ([]Result, error) {
	if len(scenarios) == 1 {
		result, err := scenarios[0].Run(ctx, opts)
		return []Result{result}, err
	}
	results := make([]Result, len(scenarios))
	var printing sync.Mutex
	var running errgroup.Group
	running.SetLimit(jobs)
	for i, sc := range scenarios {
		running.Go(func() (err error) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			var told strings.Builder
			own := opts
			own.Out = &told
			if results[i], err = sc.Run(ctx, own); err != nil {
				return err
			}
			printing.Lock()
			defer printing.Unlock()
			results[i].printLine(opts.Out)
			if results[i].Status == Failed {
				fmt.Fprintf(opts.Out, "\n%s\n", &told)
			}
			return nil
		})
	}
	return results, running.Wait()
}

func (r Result) printLine(out io.Writer) {
	if r.Status == Skipped {
		fmt.Fprintf(out, "%-7s  %-32s  %s\n", r.Status, r.Scenario, r.Reason)
		return
	}
	f := r.Figures
	fmt.Fprintf(out, "%-7s  %-32s  %3.0fs  %5d sent, %d lost, %d duplicates, longest pause %s\n",
		r.Status, r.Scenario, r.Took.Seconds(), f.Sent, f.Lost, f.Duplicates, f.LongestPause)
}
