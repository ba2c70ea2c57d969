package dataplane

import (
	"sync/atomic"
	"time"
)

// routeCounters belong to a route's id, and so outlive changes to the route.
type routeCounters struct {
	received, delivered, deadLettered, dropped, filtered, looped, stored, retried atomic.Uint64

	inFlight   atomic.Int64
	buckets    [len(LatencyBounds) + 1]atomic.Uint64
	latencySum atomic.Int64
	lastError  atomic.Pointer[Failure]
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
	if failure := c.lastError.Load(); failure != nil {
		status.LastError = failure.Error()
	}
	return status
}
