package replica

import (
	"context"
	"sync"
	"time"
)

// signal wakes every waiter. Take the channel before reading the state that it
// guards, and no change is missed.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// pause waits for d or for wake, which may be nil. It is false once ctx ends.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-wake:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
