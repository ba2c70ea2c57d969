package dataplane

import (
	"sync/atomic"
	"time"
)

// errorLinger keeps a failure in sight on a route whose other messages pass.
const errorLinger = 10 * time.Second

// routeCounters belong to a route's id, and so outlive changes to the route.
type routeCounters struct {
	received, delivered, deadLettered, dropped, filtered, looped, stored, retried atomic.Uint64

	inFlight   atomic.Int64
	buckets    [len(LatencyBounds) + 1]atomic.Uint64
	latencySum atomic.Int64
	lastError  atomic.Pointer[notedFailure]
}

type notedFailure struct {
	*Failure
	at time.Duration
	// passed is how many messages had got through by then.
	passed uint64
}

func (c *routeCounters) passed() uint64 { return c.delivered.Load() + c.stored.Load() }

func (c *routeCounters) noteFailure(failure *Failure, now time.Duration) {
	c.lastError.Store(&notedFailure{failure, now, c.passed()})
}

// currentError is the last failure, until the route has recovered or is another member's to run.
func (c *routeCounters) currentError(now time.Duration, standby bool) string {
	last := c.lastError.Load()
	if last == nil || now-last.at > errorLinger && (standby || c.passed() > last.passed) {
		return ""
	}
	return last.Error()
}

func (c *routeCounters) observeDelivery(latency time.Duration) {
	bucket := 0
	for bucket < len(LatencyBounds) && latency > LatencyBounds[bucket] {
		bucket++
	}
	c.delivered.Add(1)
	c.buckets[bucket].Add(1)
	c.latencySum.Add(int64(latency))
}

func (c *routeCounters) status(id string) RouteStatus {
	status := RouteStatus{
		ID:           id,
		InFlight:     int(c.inFlight.Load()),
		Received:     c.received.Load(),
		Delivered:    c.delivered.Load(),
		DeadLettered: c.deadLettered.Load(),
		Dropped:      c.dropped.Load(),
		Filtered:     c.filtered.Load(),
		Looped:       c.looped.Load(),
		Stored:       c.stored.Load(),
		Retried:      c.retried.Load(),
		Latency:      Latency{Sum: time.Duration(c.latencySum.Load())},
	}
	for i := range c.buckets {
		status.Latency.Buckets[i] = c.buckets[i].Load()
	}
	return status
}
