package dataplane

import (
	"context"
	"time"
)

// signal wakes one waiter, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for d, the signal or the end of the context, and reports whether the whole of d passed.
func sleep(ctx context.Context, d time.Duration, early signal) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-early:
	case <-ctx.Done():
	}
	return false
}

// Per-message times are kept as offsets from here: a third of a time.Time's size, and cheaper to read.
var processStart = time.Now()

func sinceStart(t time.Time) time.Duration { return t.Sub(processStart) }

func uptime() time.Duration { return time.Since(processStart) }
