package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// These tests are faults that users have met in other bridges.

// startApart runs a rig whose sender has a session of its own, behind the proxy that it returns.
func startApart(t *testing.T, members ...string) (rig, *broker.Broker, *proxy.Proxy) {
	t.Helper()
	b := brokertest.Start(t, broker.Options{Kind: broker.Mosquitto})
	toB := brokertest.Proxy(t, b)
	return start(t, harness.RigOptions{Options: harness.Options{Members: members}, Configure: func(bridge *harness.Bridge) []byte {
		bridge.DestinationURL = toB.URL()
		return bridge.YAML()
	}}), b, toB
}

func awaitAll(t *testing.T, stream *traffic.Stream, sink *traffic.Client) {
	t.Helper()
	if tally := stream.AwaitAll(t.Context(), harness.Patience, sink); tally.Lost > 0 {
		t.Fatalf("%+v", tally)
	}
}

func TestKilledWhileTheDestinationIsDown(t *testing.T) {
	t.Parallel()
	r, b, toB := startApart(t, "only")
	only := r.Members[0]
	holds := func(count int) {
		must(t, r.Await(t.Context(), fmt.Sprint(count, " messages to be held"), func() error {
			health, err := only.Health(t.Context())
			if err == nil && !slices.ContainsFunc(health.Sessions, func(s wire.Session) bool { return s.SessionID == "source" && s.UnsettledCount == count }) {
				err = errors.New("they are not")
			}
			return err
		}))
	}
	r.SetRate(0)
	// Holding none is not enough: the last message may still be on its way from the broker.
	sent := uint64(r.Stream.Tally().Sent)
	r.awaitHealth(only, "deliver all that was sent", func(h wire.DeepHealth) bool { return h.Routes[0].Delivered >= sent })
	holds(0)
	toB.Set(proxy.Faults{Refuse: true})
	b.Kill()
	stream := &traffic.Stream{Client: r.Stream.Client, Topic: "events/held"}
	must(t, stream.Send(t.Context(), 100))
	holds(100)
	must(t, only.Kill())

	must(t, b.Restart())
	sink := brokertest.Client(t, b, "processed/#")
	toB.Heal()
	must(t, only.Start())
	awaitAll(t, stream, sink)
}

func TestSharedSubscriptionDeliversEachMessageOnce(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	r.SetRate(0)
	change := r.Bridge
	change.Address, change.Window = "z/{match.rest}", 0
	document := bytes.Replace(change.YAML(), []byte("$share/sample/events/#"), []byte("$share/g/a/#"), 1)
	r.expectAtLeastOnce()
	must(t, r.AwaitServing(t.Context(), r.rollOut(r.Members[0], document, wire.Committed).Generation))

	sink := brokertest.Client(t, r.Broker, "z/#")
	stream := &traffic.Stream{Client: r.Stream.Client, Topic: "a/b/c"}
	must(t, stream.Send(t.Context(), 300))
	awaitAll(t, stream, sink)
	r.expectAtLeastOnce() // no member still holds a copy
	got := sink.Received()
	repeated := len(got) != 300 && !slices.ContainsFunc(r.Members, r.wasStarved)
	if repeated || slices.ContainsFunc(got, func(m traffic.Received) bool { return m.Topic != "z/b/c" }) {
		t.Errorf("%d messages arrived, the first at %s", len(got), got[0].Topic)
	}
}

func TestCertificateFileThatOneMemberLacks(t *testing.T) {
	t.Parallel()
	env := map[string][]string{}
	for _, id := range []string{"node-a", "node-b", "node-c"} {
		dir := t.TempDir()
		env[id] = []string{"COHORT_CREDENTIALS_DIR=" + dir}
		certificates, err := broker.NewCertificates(dir)
		must(t, err)
		authority, err := os.ReadFile(certificates.Authority)
		must(t, err)
		if id != "node-b" {
			must(t, os.WriteFile(filepath.Join(dir, "trust.json"), fmt.Appendf(nil, `{"credentials":{"TLS":{"CAPEMs":[%q]}}}`, authority), 0o600))
		}
	}
	r := start(t, harness.RigOptions{Options: harness.Options{Env: env}})
	change := r.Bridge
	change.DestinationURL = "tls://" + r.Broker.Addr
	document := bytes.Replace(change.YAML(), []byte("client_id: sample-out\n        client_id_suffix: hostname"),
		[]byte("client_id: sample-out\n        client_id_suffix: hostname\n      credentials_uri: file://trust"), 1)
	outcome := r.rollOut(r.Members[0], document, wire.Aborted, "node-b", "trust.json")
	if !slices.Equal(outcome.Nacked, []string{"node-b"}) {
		t.Errorf("nacked by %v, want node-b alone", outcome.Nacked)
	}
	r.expectUndisturbed()
}

func TestRemovedRouteNeverConnectsAgain(t *testing.T) {
	t.Parallel()
	var gate *proxy.Proxy
	r := start(t, harness.RigOptions{Configure: func(bridge *harness.Bridge) []byte {
		gate, bridge.Window = brokertest.Proxy(t, brokertest.Start(t, broker.Options{Kind: broker.Mosquitto})), 0
		return []byte(strings.NewReplacer(
			"sessions:\n", "sessions:\n  - {id: old, transport: mqtt, session_mode: persistent, options: {session: "+
				"{broker_url: "+gate.URL()+", client_id: old, client_id_suffix: hostname}}}\n",
			"receivers:\n", "receivers:\n  - {id: old, session_id: old, topics: [{topic: $share/g/old, qos: 1}]}\n",
			"routes:\n", "routes:\n  - {id: old, receiver_id: old, bindings: [onward]}\n").Replace(string(bridge.YAML())))
	}})
	connects := func() (total int) {
		for _, m := range r.Members {
			total += gate.Connects("old-" + m.ID)
		}
		return total
	}
	must(t, r.AwaitServing(t.Context(), 1))
	removed := r.rollOut(r.Members[0], r.Bridge.YAML(), wire.Committed).Generation
	// A member that dies before this point does come back to the broker, to drain and end its session.
	must(t, r.Await(t.Context(), "the route's sessions to be ended", func() error {
		for _, m := range r.Members {
			record, err := os.ReadFile(filepath.Join(m.DataDir, "subscriptions.json"))
			if err != nil || bytes.Contains(record, []byte(gate.Addr)) {
				return errors.Join(err, fmt.Errorf("%s has not ended its own", m.ID))
			}
		}
		if open := gate.Open(); open > 0 {
			return fmt.Errorf("%d are open", open)
		}
		return nil
	}))
	before := connects()
	// Every member's file still has the route, and each in turn is the first to start, with no quorum.
	for first := range r.Members {
		must(t, harness.Kill(r.Members...))
		for i := range r.Members {
			m := r.Members[(first+i)%len(r.Members)]
			must(t, m.Start())
			_, err := m.AwaitBoot(t.Context())
			must(t, err)
		}
		r.expectServing(removed, r.Bridge.Address)
	}
	if after := connects(); before < len(r.Members) || after != before {
		t.Errorf("the route connected %d times before its removal, and %d after", before, after-before)
	}
	r.expectAtLeastOnce()
}
