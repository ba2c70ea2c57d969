package transporttest

import (
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

type sourceRig struct {
	rig
	// outgoing is published in order, in the background, since a listener answers only once it has delivered.
	outgoing chan Message
}

func newSourceRig(t *testing.T, s Subject) *sourceRig {
	source := s.Source(t)
	r := &sourceRig{newRig(t, s, source.Side), make(chan Message, 4096)}
	r.document = func(s Side, route string) string { return Document(s, Side{}, "out", route) }
	r.received, r.probe.unwrap = r.probe.Received, source.Unwrap
	var producer sync.WaitGroup
	producer.Go(func() {
		for m := range r.outgoing {
			for t.Context().Err() == nil && source.Publish(t.Context(), m) != nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
	t.Cleanup(func() { close(r.outgoing); producer.Wait() })
	return r
}

func (r *sourceRig) publish(messages ...Message) {
	for _, m := range messages {
		r.outgoing <- m
	}
}

func (r *sourceRig) holdSome(count int) {
	r.probe.Holding.Store(true)
	r.publish(r.numbered(count)...)
	r.Await("a message is held", func() bool { return r.Session("in").Unsettled > 0 })
}

func sourceRoundTrip(messages ...Message) func(*sourceRig) {
	return func(r *sourceRig) {
		r.serve()
		r.publish(messages...)
		r.expectEach(messages...)
	}
}

var sourceTests = map[string]func(*sourceRig){
	"round trip":                sourceRoundTrip(plain...),
	"headers":                   sourceRoundTrip(withHeaders),
	"binary and empty payloads": sourceRoundTrip(odd...),
	"order": func(r *sourceRig) {
		r.serve()
		r.publish(r.numbered(500)...)
		r.expectAllOnce()
	},
	"redelivery": func(r *sourceRig) {
		r.serve()
		r.holdSome(20)
		r.Restart()
		r.probe.Holding.Store(false)
		r.publish(r.numbered(20)...)
		r.serve()
		r.expectAllOnce()
	},
	"outage": func(r *sourceRig) {
		link := r.needLink()
		r.serve()
		r.holdSome(50)
		link.Set(proxy.Faults{Refuse: true})
		r.Await("it is reported down", func() bool { return !r.Session("in").Ready })
		r.publish(r.numbered(50)...)
		r.probe.Holding.Store(false)
		link.Heal()
		r.awaitAll()
		r.expectDeadLetters(0)
	},
	"backpressure": func(r *sourceRig) {
		r.serve()
		r.holdSome(1500)
		r.Await("the route is reported stalled", func() bool { return r.Route("r").Stalled })
		if s := r.Session("in"); s.Unsettled > 1024 {
			r.t.Errorf("it holds %d messages", s.Unsettled)
		}
		r.probe.Holding.Store(false)
		r.expectAllOnce()
		r.expectOneConnection("in")
	},
	"swap": func(r *sourceRig) {
		r.serve()
		for round := range 10 {
			r.publish(r.numbered(30)...)
			r.Await("traffic moves", func() bool { return len(r.received()) > 30*round })
			r.changeRoute(round)
		}
		r.expectAllOnce()
		r.expectOneConnection("in")
	},
	"drain": func(r *sourceRig) {
		r.serve()
		r.publish(r.numbered(300)...)
		r.Await("traffic moves", func() bool { return len(r.received()) > 20 })
		if err := r.Stop(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
		r.Restart()
		r.serve()
		r.expectAllOnce()
	},
	"convergence": func(r *sourceRig) {
		r.serve()
		r.Run(r.document(r.side, "policy: {max_in_flight: 9}"), dataplane.Trial)
		r.publish(r.numbered(5)...)
		r.Await("it is proven", func() bool { c := r.Convergence(); return c.Converged && len(c.Unproven) == 0 })
		if link := r.side.Link; link != nil {
			link.Set(proxy.Faults{Refuse: true})
			r.Await("it owns up", func() bool { return !r.Convergence().Converged })
		}
	},
	"denied": func(r *sourceRig) { r.expectDeniedTrialIsDoomed(func() { r.publish(r.numbered(20)...) }) },
}
