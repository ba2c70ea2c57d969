package mqtt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

func TestChangedSettingsReconnectWithNoDuplicate(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	stop := f.stream.Start(2000)
	defer stop()
	for _, change := range []settings{{source: "keep_alive: 40"}, {destination: "keep_alive: 40"}, {source: "keep_alive: 50", sender: "qos: 2"}} {
		f.Serve(f.config(change))
		f.awaitReceived(len(f.sink.Received()) + 100)
	}
	stop()
	f.expectAllOnce()
}

func TestReplacedFilterIsDrainedAndUnsubscribed(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	small := "receive_maximum: 10"
	f.Serve(f.config(settings{source: small}))
	f.Restart()
	f.send(300)
	f.Run(f.config(settings{source: small}), dataplane.Final)
	f.Serve(f.config(settings{source: small, topics: `{topic: "other/#", qos: 1}`}))
	f.Await("the backlog arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
	f.AwaitForgotten("in/#")

	stale := &traffic.Stream{Client: f.stream.Client, Topic: "in/x"}
	f.must(stale.Send(t.Context(), 5))
	f.stream.Topic = "other/x"
	f.expectAllOnce()
}

func TestMovingToAnotherBrokerEndsTheOldSession(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.send(20)
	next := brokertest.Start(t, mosquitto)
	f.Serve(f.config(settings{sourceURL: next.URL()}))
	f.Await("the old connection closes", func() bool { return f.toA.Open() == 0 })
	f.AwaitForgotten(f.toA.Addr)
	f.stream.Client = brokertest.Client(t, next)
	f.expectAllOnce()
}

// Ending the old session would wipe the new one, which is the same session.
func TestAnotherAddressOfOneBrokerKeepsItsSession(t *testing.T) {
	for name, confirm := range map[string]bool{"confirmed": true, "reverted": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			alias := brokertest.Proxy(t, f.a)
			final, dropped, kept := f.Serve(f.config(settings{})), alias, f.toA
			stop := f.stream.Start(1000)
			defer stop()
			trial := f.Run(f.config(settings{sourceURL: alias.URL()}), dataplane.Trial)
			f.Await("it converges", func() bool { return f.Convergence().Converged })
			if confirm {
				final, dropped, kept = trial, f.toA, alias
			}
			f.Swap(final, dataplane.Final)
			f.AwaitForgotten(dropped.Addr)
			kept.Cut()
			f.awaitReceived(len(f.sink.Received()) + 200)
			stop()
			f.expectAll()
			if n := f.toA.Connects("source") + alias.Connects("source"); n > 10 {
				t.Errorf("%d connects: the two fought", n)
			}
		})
	}
}

func TestHeldMessagesOutliveAChangeAndItsRevert(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	base := f.Serve(f.config(settings{}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.send(500)
	f.awaitHeld(500)
	f.Run(f.config(settings{address: "elsewhere"}), dataplane.Trial)
	f.Swap(base, dataplane.Final)
	f.toB.Heal()
	f.expectAllOnce()
}

func TestFixingAWrongPortReleasesWhatWaits(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.toB.Set(proxy.Faults{Refuse: true})
	f.Run(f.config(settings{}), dataplane.Final)
	f.Await("the source is ready", func() bool { return f.Session("a").Ready })
	f.send(10)
	f.awaitHeld(10)
	f.Run(f.config(settings{destinationURL: f.b.URL()}), dataplane.Trial)
	f.Await("it converges", func() bool { return f.Convergence().Converged })
	f.expectAllOnce()
}

func topic(filter string) string { return `{topic: "` + filter + `", qos: 1}` }

func TestOldSessionIsNotEndedWhileItsBrokerHasABacklog(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	const small = "receive_maximum: 10"
	f.Serve(f.config(settings{source: small}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.send(300)
	f.toA.Set(proxy.Faults{Delay: 40 * time.Millisecond})
	next := brokertest.Start(t, mosquitto)
	f.Run(f.config(settings{source: small, sourceURL: next.URL()}), dataplane.Final)
	began := time.Now()
	f.Await("the old source has stood still", func() bool { return f.Route("r").InFlight > 0 && time.Since(began) > 3*time.Second })
	f.toB.Heal()
	f.AwaitForgotten(f.toA.Addr)
	f.stream.Client = brokertest.Client(t, next)
	f.expectAllOnce()
}

func TestReplacingAFilterKeepsOrder(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{address: "out/x"}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.send(10)
	f.awaitHeld(10)
	f.Run(f.config(settings{address: "out/x", topics: topic("in/+")}), dataplane.Final)
	f.Await("the new filter is active", func() bool { return f.Session("a").Ready })
	f.send(10)
	f.Await("they have waited", func() bool { return f.Route("r").Stalled })
	f.toB.Heal()
	f.expectAll()
}

func TestTrialOfAnOverlappingFilter(t *testing.T) {
	for name, c := range map[string]struct{ before, after settings }{
		"narrower":       {settings{}, settings{topics: topic("in/+/+"), address: "bad/{match.1}"}},
		"other captures": {settings{}, settings{topics: topic("in/x/#"), address: "bad/{match.rest}"}},
		"wider":          {settings{topics: topic("in/+/+"), address: "out/{match.1}/{match.2}"}, settings{address: "bad/{match.rest}"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, Forbidden: "bad"})
			f.stream.Topic = "in/x/y"
			base := f.Serve(f.config(c.before))
			f.Run(f.config(c.after), dataplane.Trial)
			f.AwaitReady()
			f.send(20)
			f.Await("the trial is seen to fail", func() bool { return strings.Contains(f.Convergence().Reason, "not authorized") })
			f.Swap(base, dataplane.Final)
			f.expectAllOnce()
			for _, got := range f.sink.Received() {
				if got.Topic != "out/x/y" {
					t.Fatalf("a message went to %s", got.Topic)
				}
			}
		})
	}
}

func TestOverlappingFilterChangesUnderTrafficWithNoDuplicate(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{address: "out/x"}))
	f.toA.Set(proxy.Faults{Delay: 5 * time.Millisecond})
	stop := f.stream.Start(1000)
	defer stop()
	plan := f.Run(f.config(settings{address: "out/x", topics: topic("in/+")}), dataplane.Trial)
	f.Await("it is proven", func() bool { c := f.Convergence(); return c.Converged && len(c.Unproven) == 0 })
	f.Swap(plan, dataplane.Final)
	f.AwaitForgotten("in/#")
	stop()
	f.expectAllOnce()
}

func TestAnotherAddressOfOneBrokerKeepsTheOldFilter(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	alias := brokertest.Proxy(t, f.a)
	plan := f.Run(f.config(settings{sourceURL: alias.URL(), topics: topic("other/#")}), dataplane.Trial)
	f.Await("it converges", func() bool { return f.Convergence().Converged })
	f.send(20)
	f.expectAll()
	f.Swap(plan, dataplane.Final)
	f.AwaitForgotten("in/#")
}
