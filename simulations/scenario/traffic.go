package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/traffic"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

const (
	// rate is in messages a second, over all sources.
	rate = 300
	// silence is how long nothing may arrive before what is missing counts as lost.
	silence = 30 * time.Second
	// probeSilence is the same for a first message, which a route may well have dead-lettered.
	probeSilence = 3 * time.Second
	lostNothing  = " lost nothing"
)

// errNothingToWatch marks a config of which a simulation can say nothing, good or bad.
var errNothingToWatch = errors.New("no route of the config delivers a made-up message where it can be seen")

// flow sends a stream to each of a workload's sources, and notes what comes out anywhere.
type flow struct {
	load    *workload.Workload
	streams []*traffic.Stream
	// carried lists the sources whose messages the routes deliver.
	carried []int
	stops   []func()

	mu       sync.Mutex
	arrivals [][]checker.Arrival
	places   map[place]int
}

type place struct {
	broker int
	topic  string
}

func (f *flow) note(broker int, r traffic.Received) {
	var headers paho.UserProperties
	if r.Properties != nil {
		headers = r.Properties.User
	}
	marks, ours := f.load.Identify(r.Payload, headers)
	at := place{broker, r.Topic}
	if !ours || at == (place{f.load.Sources[marks.Source].Broker, f.load.Sources[marks.Source].Topic}) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.arrivals[marks.Source] = append(f.arrivals[marks.Source], checker.Arrival{At: r.At, Number: marks.Number, Place: f.indexOf(at), Label: marks.Label})
}

func (f *flow) indexOf(at place) int {
	if _, known := f.places[at]; !known {
		f.places[at] = len(f.places)
	}
	return f.places[at]
}

// record returns what has become of a source's messages so far.
func (f *flow) record(source int) checker.Stream {
	accepted := f.streams[source].Accepted()
	f.mu.Lock()
	defer f.mu.Unlock()
	from, arrivals := f.load.Sources[source], slices.Clip(f.arrivals[source])
	// A message that goes several ways may have passed a shared source on one of them.
	oneWay := !slices.ContainsFunc(arrivals, func(a checker.Arrival) bool { return a.Place != arrivals[0].Place })
	noneShared := !slices.ContainsFunc(f.load.Sources, func(s workload.Source) bool { return !s.Exclusive })
	var destinations []checker.Destination
	for _, d := range from.Destinations {
		destinations = append(destinations, checker.Destination{Name: d.Name, Place: f.indexOf(place{d.Broker, d.Topic})})
	}
	return checker.Stream{
		Name: fmt.Sprintf("route %q (%s)", from.Route, from.Topic), Ordered: from.Exclusive && (oneWay || noneShared),
		Accepted: accepted, Destinations: destinations, Arrivals: arrivals,
	}
}

// missing counts the messages that have yet to arrive.
func (f *flow) missing() (count int) {
	for _, source := range f.carried {
		count += len(f.record(source).Missing())
	}
	return count
}

func (f *flow) sendOneEach(ctx context.Context) error {
	for _, source := range f.carried {
		if err := f.streams[source].Send(ctx, 1); err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) stop() {
	for _, stop := range f.stops {
		stop()
	}
}

// awaitAll waits for as long as messages keep coming, so that a slow machine loses none.
func (f *flow) awaitAll(ctx context.Context, quiet time.Duration) {
	for missing, since := f.missing(), time.Now(); missing > 0 && time.Since(since) < quiet && sleep(ctx, 50*time.Millisecond) == nil; {
		if now := f.missing(); now < missing {
			missing, since = now, time.Now()
		}
	}
}

func (s *stage) startTraffic(ctx context.Context) error {
	f := &flow{load: s.load, arrivals: make([][]checker.Arrival, len(s.load.Sources)), places: map[place]int{}}
	var clients []*traffic.Client
	for i, b := range s.brokers {
		var filters []string
		if s.load.Brokers[i].Destination {
			filters = []string{"#"}
		}
		client, err := traffic.Tap(ctx, b, func(r traffic.Received) { f.note(i, r) }, filters...)
		if clients, s.closers = append(clients, client), append(s.closers, client.Close); err != nil {
			return err
		}
	}
	for i, source := range s.load.Sources {
		f.streams = append(f.streams, &traffic.Stream{Client: clients[source.Broker], Compose: func(n int) *paho.Publish { return s.load.Message(i, n) }})
		f.carried = append(f.carried, i)
	}
	s.traffic, s.closers = f, append(s.closers, f.stop)
	if err := s.probe(ctx); err != nil {
		return err
	}
	each := max(rate/len(f.carried), 1)
	for _, source := range f.carried {
		f.stops = append(f.stops, f.streams[source].Start(each))
		s.tell.Say("traffic", "about %d numbered messages a second go through %s, on %s", each, f.record(source).Name, s.brokerKind)
	}
	return nil
}

// probe leaves out the sources whose routes filter or refuse our messages with no fault at all.
func (s *stage) probe(ctx context.Context) error {
	for _, binding := range s.load.Unwatched {
		s.expectations = append(s.expectations, checker.Verdict{Promise: binding.Name + lostNothing, Unjudged: binding.Why})
	}
	if s.load.CarriesAll {
		return nil
	}
	f := s.traffic
	if err := errors.Join(f.sendOneEach(ctx), s.awaitIdle(ctx)); err != nil {
		return err
	}
	f.awaitAll(ctx, probeSilence)
	dead, err := s.deadLetters(ctx)
	if err != nil {
		return err
	}
	f.carried = slices.DeleteFunc(f.carried, func(source int) bool {
		stream := f.record(source)
		unfit := len(stream.Destinations) == 0 || len(dead[source]) > 0
		if unfit {
			s.expectations = append(s.expectations, checker.Verdict{
				Promise: stream.Name + lostNothing, Unjudged: "it dead-letters a made-up message or sends it nowhere in sight, so it got no more",
			})
		}
		return unfit
	})
	if len(f.carried) == 0 {
		var reasons []string
		for _, v := range s.expectations {
			reasons = append(reasons, strings.TrimSuffix(v.Promise, lostNothing)+": "+v.Unjudged)
		}
		return fmt.Errorf("%w (%s)", errNothingToWatch, strings.Join(reasons, "; "))
	}
	return nil
}

// awaitIdle waits until no route holds a message.
func (s *stage) awaitIdle(ctx context.Context) error {
	return s.Await(ctx, "the routes to settle their messages", func() error {
		for _, m := range s.Members {
			health, err := m.Health(ctx)
			if err != nil {
				return err
			}
			for _, r := range health.Routes {
				if r.InFlight > 0 || r.Backlog > 0 {
					return fmt.Errorf("route %q on %s has %d in flight and a backlog of %d", r.ID, m.ID, r.InFlight, r.Backlog)
				}
			}
		}
		return nil
	})
}

// deadLetters returns the numbers of the messages in the DLQ, by source.
func (s *stage) deadLetters(ctx context.Context) (numbers map[int][]int, err error) {
	err = s.Await(ctx, "the DLQ", func() error {
		numbers = map[int][]int{}
		for page, err := range s.Admin.DeadLetters(ctx, wire.DeadLetterFilter{}, wire.MaxPageEntries) {
			if err != nil {
				return err
			}
			for _, entry := range page.Messages {
				letter, err := s.Admin.DeadLetter(ctx, entry.ID)
				if err != nil {
					return err
				}
				var headers paho.UserProperties
				for _, h := range letter.Headers {
					headers.Add(h.Name, h.Value)
				}
				if marks, ours := s.load.Identify(letter.Payload, headers); ours {
					numbers[marks.Source] = append(numbers[marks.Source], marks.Number)
				}
			}
		}
		return nil
	})
	return numbers, err
}

// settleTraffic ends each stream with a message that only the final config can have routed.
func (s *stage) settleTraffic(ctx context.Context) error {
	f := s.traffic
	f.stop()
	sent := f.sendOneEach(ctx)
	f.awaitAll(ctx, silence)
	// A duplicate may still be in a member's hands after every original has come.
	idle := s.awaitIdle(ctx)
	dead, err := s.deadLetters(ctx)
	for _, source := range f.carried {
		stream := f.record(source)
		stream.DeadLetters = dead[source]
		s.history.Streams = append(s.history.Streams, stream)
	}
	return errors.Join(sent, idle, err)
}
