package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// outboxRig is a cohort with one shared_outbox route between exclusive sessions.
// Its Gate is before the destination only, and the test sends the traffic.
type outboxRig struct {
	rig
	document string
}

const outboxDocument = `bridge:
  id: sample
  deployment_mode: clustered
  cluster: {rollout: coordinated, members: [node-a, node-b, node-c], confirm_window: 0s}
sessions:
  - {id: source, transport: mqtt, session_mode: exclusive, options: {session: {broker_url: %q, client_id: sample-in}}}
  - {id: destination, transport: mqtt, session_mode: exclusive, options: {session: {broker_url: %q, client_id: sample-out}}}
receivers:
  - {id: events, session_id: source, topics: [{topic: "events/#", qos: 1}]}
senders:
  - {id: out, session_id: destination}
bindings:
  - {id: onward, sender_id: out, address: processed/v1}
routes:
  - {id: forward, receiver_id: events, bindings: [onward], delivery_mode: shared_outbox, policy: {max_outbox_depth: %d}}
`

// longLeases is an edit for tests that allow no duplicate, which a lease that ran out in a stall would cause.
var longLeases = []string{"shared_outbox,", "shared_outbox, session: {session_id: destination, sender_id: out, lease_ttl: 10s},"}

// startOutbox takes edits of the document as pairs of old and new text.
func startOutbox(t *testing.T, depth int, edits ...string) outboxRig {
	t.Helper()
	r := outboxRig{rig: rig{&harness.Rig{Stream: &traffic.Stream{Topic: harness.SourceTopic, Size: 256}}, t}}
	var err error
	r.Broker, err = broker.Start(broker.Options{})
	must(t, err)
	t.Cleanup(r.Broker.Close)
	r.Gate, err = proxy.StartMQTT(r.Broker.Addr)
	must(t, err)
	t.Cleanup(r.Gate.Close)
	r.Collector, err = traffic.Dial(t.Context(), r.Broker, harness.DestinationLevel+"/#")
	must(t, err)
	t.Cleanup(r.Collector.Close)
	r.Stream.Client, err = traffic.Dial(t.Context(), r.Broker)
	must(t, err)
	t.Cleanup(r.Stream.Client.Close)

	r.document = fmt.Sprintf(outboxDocument, "tcp://"+r.Broker.Addr, r.Gate.URL(), depth)
	r.document = string(r.edited(edits...))
	r.Cohort, err = harness.Start(t.Context(), harness.Options{Binary: binary(t), Members: []string{"node-a", "node-b", "node-c"}, Config: []byte(r.document)})
	must(t, err)
	t.Cleanup(func() {
		history := r.Events()
		if err := r.Cohort.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			for _, e := range history {
				fmt.Fprintln(t.Output(), e.Member, e.Kind, e.Line)
			}
		}
	})
	r.holder("source", func(s wire.Session) bool { return s.Ready && s.SubscriptionsActive > 0 })
	r.owner()
	return r
}

// edited is the first document with pairs of old and new text replaced.
func (r outboxRig) edited(pairs ...string) []byte {
	return []byte(strings.NewReplacer(pairs...).Replace(r.document))
}

func (r outboxRig) holder(session string, also func(wire.Session) bool) (holder *harness.Member) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "an owner of the "+session, func() error {
		for _, holder = range r.Running() {
			health, _ := holder.Health(r.t.Context())
			if slices.ContainsFunc(health.Sessions, func(s wire.Session) bool { return s.SessionID == session && s.HasLease && also(s) }) {
				return nil
			}
		}
		return errors.New("no running member is")
	}))
	return holder
}

// owner is the member that drains the queue.
func (r outboxRig) owner() *harness.Member {
	r.t.Helper()
	return r.holder("destination", func(wire.Session) bool { return true })
}

func (r outboxRig) cutDestination() { r.Gate.Set(proxy.Faults{Refuse: true}) }

func (r outboxRig) send(count int) {
	r.t.Helper()
	must(r.t, r.Stream.Send(r.t.Context(), count))
}

// awaitBacklog waits until every running member reports a backlog from least to most.
func (r outboxRig) awaitBacklog(least, most int) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), fmt.Sprintf("a backlog of %d to %d", least, most), func() error {
		for _, m := range r.Running() {
			health, err := m.Health(r.t.Context())
			if err != nil || len(health.Routes) == 0 {
				return errors.Join(fmt.Errorf("%s reports no route", m.ID), err)
			}
			var backlog int
			for _, route := range health.Routes {
				backlog += int(route.Backlog)
			}
			if backlog < least || backlog > most {
				return fmt.Errorf("%s reports %d", m.ID, backlog)
			}
		}
		return nil
	}))
}

// buildBacklog sends messages while the destination is down, and waits until the source has been acked for all.
func (r outboxRig) buildBacklog(count int) {
	r.t.Helper()
	r.cutDestination()
	r.send(count)
	r.awaitBacklog(count, count)
	r.holder("source", func(s wire.Session) bool { return s.UnsettledCount == 0 })
}

func (r outboxRig) awaitDeadLetters(want int) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), fmt.Sprint(want, " dead letters"), func() error {
		status, err := r.Admin.Status(r.t.Context())
		if err == nil && status.DeadLetters != uint64(want) {
			err = fmt.Errorf("there are %d", status.DeadLetters)
		}
		return err
	}))
}

// expectDrainedInOrder opens the way to the destination, and checks that all that was sent arrives.
func (r outboxRig) expectDrainedInOrder() traffic.Tally {
	r.t.Helper()
	r.Gate.Heal()
	tally := r.Stream.AwaitAll(r.t.Context(), harness.Patience, r.Collector)
	r.t.Logf("%+v", tally)
	if tally.Sent == 0 || tally.Lost != 0 || tally.Reordered != 0 {
		r.t.Fatalf("want every message, in order; got %+v", tally)
	}
	r.awaitBacklog(0, 0)
	r.awaitDeadLetters(0)
	return r.Stream.Tally(r.Collector)
}
