package transporttest

import (
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

type destinationRig struct {
	rig
	poison Message
}

func newDestinationRig(t *testing.T, s Subject) *destinationRig {
	destination := s.Destination(t)
	r := &destinationRig{newRig(t, s, destination.Side), destination.Poison}
	r.document = func(s Side, route string) string { return Document(Side{}, s, destination.Address, route) }
	r.received = destination.Received
	return r
}

func (r *destinationRig) offer(count int) { r.probe.Offer(r.numbered(count)...) }

func (r *destinationRig) awaitAcked(count int) {
	r.t.Helper()
	r.Await("the source is acked", func() bool { return r.probe.Acked.Load() == int64(count) })
}

func destinationRoundTrip(messages ...Message) func(*destinationRig) {
	return func(r *destinationRig) {
		r.serve()
		r.probe.Offer(messages...)
		r.expectEach(messages...)
		r.awaitAcked(len(messages))
	}
}

var destinationTests = map[string]func(*destinationRig){
	"round trip":                destinationRoundTrip(plain...),
	"headers":                   destinationRoundTrip(withHeaders),
	"binary and empty payloads": destinationRoundTrip(odd...),
	"order": func(r *destinationRig) {
		r.serve()
		r.offer(500)
		r.expectAllOnce()
	},
	"redelivery": func(r *destinationRig) {
		link := r.needLink()
		r.serve()
		link.Set(proxy.Blackhole)
		r.offer(100)
		r.Await("the route is reported stalled", func() bool { return r.Route("r").Stalled })
		if acked := r.probe.Acked.Load(); acked > 0 {
			r.t.Fatalf("%d messages were acked that the server never got", acked)
		}
		link.Cut()
		link.Heal()
		r.expectAllOnce()
	},
	"outage": func(r *destinationRig) {
		link := r.needLink()
		r.Serve(r.document(r.side, "policy: {max_replay_attempts: 1}"))
		r.offer(100)
		link.Set(proxy.Faults{Refuse: true})
		r.offer(100)
		r.Await("it says why", func() bool { return r.Route("r").LastError != "" })
		link.Heal()
		r.awaitAll()
		r.awaitAcked(r.sent)
		r.expectDeadLetters(0)
	},
	"poison": func(r *destinationRig) {
		r.serve()
		r.offer(5)
		r.probe.Offer(r.poison)
		r.offer(5)
		r.awaitAcked(11)
		r.awaitAll()
		r.expectDeadLetters(1)
	},
	"swap": func(r *destinationRig) {
		r.serve()
		for round := range 10 {
			r.offer(50)
			r.changeRoute(round)
		}
		r.expectAllOnce()
		r.expectOneConnection("out")
	},
	"drain": func(r *destinationRig) {
		r.serve()
		r.offer(300)
		if err := r.Stop(r.t.Context()); err != nil || r.probe.Acked.Load() != 300 {
			r.t.Fatalf("%d acked, %v", r.probe.Acked.Load(), err)
		}
		r.expectAllOnce()
	},
	"convergence": func(r *destinationRig) {
		link := r.needLink()
		base, changed := r.serve(), r.document(r.side, "policy: {max_in_flight: 9}")
		r.Run(changed, dataplane.Trial)
		link.Set(proxy.Blackhole)
		r.offer(5)
		r.Await("the trial is doomed", func() bool {
			verdict := r.Convergence()
			if verdict.Converged {
				r.t.Fatal("converged on a destination that does not answer")
			}
			return verdict.Doomed
		})
		link.Heal()
		r.Swap(base, dataplane.Final)
		r.awaitAcked(5)
		r.Run(changed, dataplane.Trial)
		r.offer(5)
		r.Await("it is proven", func() bool { c := r.Convergence(); return c.Converged && len(c.Unproven) == 0 })
	},
	"denied": func(r *destinationRig) { r.expectDeniedTrialIsDoomed(func() { r.offer(20) }) },
}
