package traffic

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// Stream publishes numbered messages at QoS 1, and remembers which the broker accepted.
type Stream struct {
	Client *Client
	Topic  string
	// Size pads each payload to that many bytes.
	Size int
	// Compose, unless nil, makes the message with a number. Topic and Size are then not used.
	Compose func(number int) *paho.Publish

	mu sync.Mutex
	// accepted has an entry for each number tried.
	accepted []bool
}

// Send publishes the next count numbers, one after another.
func (s *Stream) Send(ctx context.Context, count int) error {
	for range count {
		s.mu.Lock()
		n := len(s.accepted)
		s.accepted = append(s.accepted, false)
		s.mu.Unlock()
		if err := s.Client.Publish(ctx, s.message(n)); err != nil {
			return err
		}
		s.mu.Lock()
		s.accepted[n] = true
		s.mu.Unlock()
	}
	return nil
}

func (s *Stream) message(number int) *paho.Publish {
	if s.Compose != nil {
		return s.Compose(number)
	}
	return &paho.Publish{Topic: s.Topic, QoS: 1, Payload: fmt.Appendf(nil, "%-*d", s.Size, number)}
}

// Accepted says, for each number tried so far, whether the broker accepted it.
func (s *Stream) Accepted() []bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted)
}

// Start publishes at a steady rate, through any outage of the broker, until stop is called.
func (s *Stream) Start(perSecond int) (stop func()) {
	stopping, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for due := time.Now(); ; due = due.Add(time.Second / time.Duration(perSecond)) {
			select {
			case <-stopping:
				return
			case <-time.After(time.Until(due)):
			}
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			if s.Send(ctx, 1) != nil {
				_ = s.Client.Reconnect(ctx) // the next send tells whether it worked
				due = time.Now().Add(50 * time.Millisecond)
			}
			cancel()
		}
	}()
	return sync.OnceFunc(func() { close(stopping); <-done })
}

// Tally is what became of a stream.
type Tally struct {
	// Sent counts what the source broker accepted, and Delivered those of them that arrived.
	Sent, Delivered, Lost int
	Duplicates            int
	// Reordered counts first arrivals that came after a higher number.
	Reordered int
	// LongestPause is the longest time between two first arrivals.
	LongestPause time.Duration
}

// Number reads the number of a stream's message.
func Number(payload []byte) (int, bool) {
	n, err := strconv.Atoi(string(bytes.TrimRight(payload, " ")))
	return n, err == nil && n >= 0
}

// Tally compares the stream with what collectors have received so far.
func (s *Stream) Tally(collectors ...*Client) Tally {
	var arrivals []Received
	for _, c := range collectors {
		arrivals = append(arrivals, c.Received()...)
	}
	slices.SortStableFunc(arrivals, func(a, b Received) int { return a.At.Compare(b.At) })
	accepted := s.Accepted()

	var t Tally
	var last time.Time
	seen, highest := make([]bool, len(accepted)), -1
	for _, r := range arrivals {
		n, ok := Number(r.Payload)
		if !ok || n >= len(seen) {
			continue
		}
		if seen[n] {
			t.Duplicates++
			continue
		}
		if n < highest {
			t.Reordered++
		}
		if !last.IsZero() {
			t.LongestPause = max(t.LongestPause, r.At.Sub(last))
		}
		seen[n], highest, last = true, max(highest, n), r.At
	}
	for n, ok := range accepted {
		if ok {
			if t.Sent++; seen[n] {
				t.Delivered++
			}
		}
	}
	t.Lost = t.Sent - t.Delivered
	return t
}

// AwaitAll returns the tally once nothing is missing, the context ends, or nothing
// new has come for silence. A slow machine must not pass for a loss.
func (s *Stream) AwaitAll(ctx context.Context, silence time.Duration, collectors ...*Client) Tally {
	for delivered, since := 0, time.Now(); ; {
		t := s.Tally(collectors...)
		if t.Delivered > delivered {
			delivered, since = t.Delivered, time.Now()
		}
		if t.Lost == 0 || ctx.Err() != nil || time.Since(since) > silence {
			return t
		}
		time.Sleep(10 * time.Millisecond)
	}
}
