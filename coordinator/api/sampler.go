package api

import (
	"context"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// samplePatience is how long a probe waits for a new observation when the last
// would still do. It is within the second that orchestrators allow by default.
const samplePatience = 500 * time.Millisecond

// sampler observes a member for its probes. Observing takes the locks that the
// member works under, so one that is deadlocked stops yielding observations
// though its listeners still answer. At most one observation runs at a time.
type sampler struct {
	observer Observer

	mu           sync.Mutex
	last, latest *sample
}

type sample struct {
	began time.Time
	// now is set once done is closed.
	now  Snapshot
	done chan struct{}
}

// observe reports false when the member has no observation that is recent enough.
func (s *sampler) observe(ctx context.Context) (Snapshot, bool) {
	last, next := s.begin()
	for {
		wait, fallBack := time.Until(next.began.Add(wire.MaxObservationAge)), last.recent()
		if fallBack {
			wait = samplePatience
		}
		select {
		case <-next.done:
			if next.recent() {
				return next.now, true
			}
			return Snapshot{}, false
		case <-ctx.Done():
			return Snapshot{}, false
		case <-time.After(wait):
		}
		if last.recent() {
			now := last.now
			now.Phase = s.observer.Phase()
			return now, true
		}
		if !fallBack {
			return Snapshot{}, false
		}
	}
}

func (s *sample) recent() bool { return s != nil && time.Since(s.began) <= wire.MaxObservationAge }

// begin returns the last finished observation, if any, and the one that is running.
func (s *sampler) begin() (last, next *sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == s.last {
		next := &sample{began: time.Now(), done: make(chan struct{})}
		s.latest = next
		go func() {
			next.now = s.observer.Observe()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.last = next
			close(next.done)
		}()
	}
	return s.last, s.latest
}
