// Package rig plays the MQTT 5 brokers on both sides of a bridge, and checks
// every message that crosses. A real broker would cost more than the bridge.
//
// Route N carries in/N/reading at the source to out/N/reading at the destination.
// The rig keeps no sessions, so a connection that ends under traffic fails the run.
package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Load describes the traffic.
type Load struct {
	QoS byte
	// Size is the length of a payload in bytes.
	Size int
	// Window is the most unacknowledged messages on a connection, on either side.
	Window int
	// Backlog is the most messages of one source connection that are sent and not
	// yet accepted by the destination. It keeps a bridge that acks early, or one
	// at QoS 0, from spending the run on filling its queue.
	Backlog int
	Routes  int
	// Rate is in messages a second; 0 is as fast as the bridge takes them.
	Rate int
	// RoundTrip delays each of the destination's acks.
	RoundTrip time.Duration
	// Sent wraps each payload; Arrives is what the bridge should have made of it.
	Sent, Arrives Envelope
}

// Rig is both ends of one run. Call Listen, Dial or Loop; then Start, Measure, Drain and Close.
type Rig struct {
	load     Load
	payloads payloads
	// arrivalTopics holds the topic at the destination, by route.
	arrivalTopics []string
	epoch         time.Time

	// life ends with the first failure, or with Close.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	// sending ends with Drain.
	sending     context.Context
	stopSending context.CancelFunc
	senders     sync.WaitGroup

	// streams is indexed by the number that payloads carry. It is replaced, never changed.
	streams   atomic.Pointer[[]*stream]
	streamsMu sync.Mutex

	running, measuring atomic.Bool
	corrupt, overruns  atomic.Int64
}

const pollInterval = 10 * time.Millisecond

// New returns a rig that has no connections yet.
func New(load Load) (*Rig, error) {
	r := &Rig{load: load, epoch: time.Now()}
	var err error
	if r.payloads, err = newPayloads(load); err != nil {
		return nil, err
	}
	for route := range load.Routes {
		r.arrivalTopics = append(r.arrivalTopics, topic(destinationRoot, route))
	}
	r.life, r.end = context.WithCancelCause(context.Background())
	r.sending, r.stopSending = context.WithCancel(r.life)
	r.streams.Store(new([]*stream))
	return r, nil
}

func (r *Rig) now() time.Duration { return time.Since(r.epoch) }

// Start begins the traffic, once each route has so many subscribers and a
// probe has crossed the bridge from each of their connections.
func (r *Rig) Start(ctx context.Context, subscribers int) error {
	for {
		var feeding []*stream
		subscriptions := 0
		for _, s := range *r.streams.Load() {
			if n := s.routeCount(); n > 0 {
				feeding, subscriptions = append(feeding, s), subscriptions+n
			}
		}
		unproven := slices.DeleteFunc(slices.Clone(feeding), func(s *stream) bool { return s.proven.Load() })
		if subscriptions == subscribers*r.load.Routes && len(unproven) == 0 {
			r.running.Store(true)
			for turn, s := range feeding {
				p := pace{start: r.now(), rate: r.load.Rate, turn: turn, turns: len(feeding)}
				r.senders.Go(func() { s.send(p) })
			}
			return nil
		}
		for _, s := range unproven {
			s.probe()
		}
		if err := r.Wait(ctx, pollInterval); err != nil {
			return fmt.Errorf("the bridge made %d of %d subscriptions, and forwards from %d of %d connections (%d arrivals were corrupt): %w",
				subscriptions, subscribers*r.load.Routes, len(feeding)-len(unproven), len(feeding), r.corrupt.Load(), err)
		}
	}
}

// Wait lets time pass, and returns early if the run fails.
func (r *Rig) Wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-r.life.Done():
		return context.Cause(r.life)
	}
}

// Phase is what arrived during Measure. Latency runs from the source's write to the destination's read.
type Phase struct {
	Messages          int64
	Elapsed, P50, P99 time.Duration
	// IdleRoutes delivered nothing.
	IdleRoutes int
}

// Measure times the traffic for d, or if nothing arrives in that time, until something does. Call it once.
func (r *Rig) Measure(ctx context.Context, d time.Duration) (Phase, error) {
	began := r.now()
	r.measuring.Store(true)
	err := r.Wait(ctx, d)
	for err == nil && !r.measuredAny() {
		if err = r.Wait(ctx, pollInterval); err != nil {
			err = fmt.Errorf("nothing arrived intact (%+v): %w", r.Tally(), err)
		}
	}
	r.measuring.Store(false)
	phase := Phase{Elapsed: r.now() - began}

	var latency histogram
	active := map[int]bool{}
	for _, s := range *r.streams.Load() {
		s.mu.Lock()
		latency.merge(&s.ledger.latency)
		for route, seen := range s.ledger.routes {
			if seen.measured {
				active[route] = true
			}
		}
		s.mu.Unlock()
	}
	phase.Messages, phase.IdleRoutes = latency.total, r.load.Routes-len(active)
	phase.P50, phase.P99 = latency.quantile(0.5), latency.quantile(0.99)
	return phase, err
}

func (r *Rig) measuredAny() bool {
	return slices.ContainsFunc(*r.streams.Load(), func(s *stream) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.ledger.latency.total > 0
	})
}

// Drain stops the traffic and waits for what is under way, until nothing has moved for so long.
func (r *Rig) Drain(ctx context.Context, patience time.Duration) error {
	r.stopSending()
	for before, moved := (Tally{}), r.now(); ; {
		if err := r.Wait(ctx, pollInterval); err != nil {
			return err
		}
		t := r.Tally()
		if t != before {
			before, moved = t, r.now()
		}
		if t.Lost+t.Unacked == 0 || r.now()-moved > patience {
			r.running.Store(false)
			return nil
		}
	}
}

// Tally counts over the whole run, not only the measured phase.
type Tally struct {
	Sent int64 `json:"sent"`
	// Lost messages have not arrived intact.
	Lost      int64 `json:"lost"`
	Duplicate int64 `json:"duplicate"`
	// Reordered messages arrived after a later one of their route and source connection.
	Reordered int64 `json:"reordered"`
	// Corrupt arrivals had the wrong payload, topic or QoS.
	Corrupt int64 `json:"corrupt"`
	// AckedEarly messages were acknowledged to the source before the destination had
	// acknowledged them. It is a lower bound: the two can cross while the rig reads.
	AckedEarly int64 `json:"acked_early"`
	// Unacked messages have not been acknowledged to the source.
	Unacked int64 `json:"unacked"`
	// Overruns were sent past the destination's Receive Maximum. Only a RoundTrip reveals them.
	Overruns int64 `json:"overruns"`
}

// Add adds another tally's counts.
func (t *Tally) Add(other Tally) {
	t.Sent += other.Sent
	t.Lost += other.Lost
	t.Duplicate += other.Duplicate
	t.Reordered += other.Reordered
	t.Corrupt += other.Corrupt
	t.AckedEarly += other.AckedEarly
	t.Unacked += other.Unacked
	t.Overruns += other.Overruns
}

// Tally returns the counts so far. Until Drain returns, Lost and Unacked include what is under way.
func (r *Rig) Tally() Tally {
	total := Tally{Corrupt: r.corrupt.Load(), Overruns: r.overruns.Load()}
	for _, s := range *r.streams.Load() {
		s.mu.Lock()
		total.Add(s.ledger.Tally)
		s.mu.Unlock()
	}
	return total
}

// Close ends every connection and listener.
func (r *Rig) Close() {
	r.end(errors.New("the rig is closed"))
	r.senders.Wait()
	r.workers.Wait()
}

// Abort fails the run, unless it has ended already.
func (r *Rig) Abort(cause error) { r.end(cause) }
