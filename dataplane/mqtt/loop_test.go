package mqtt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// hop is a route between two numbered brokers.
type hop struct {
	from, to        int
	filter, address string
}

func mesh(id string, brokers []*broker.Broker, hops ...hop) string {
	var sessions, receivers, senders, bindings, routes []string
	for i, b := range brokers {
		sessions = append(sessions, fmt.Sprintf("{id: s%d, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: %s}}}", i, b.URL(), id))
	}
	for i, h := range hops {
		receivers = append(receivers, fmt.Sprintf("{id: r%d, session_id: s%d, topics: [%s]}", i, h.from, topic(h.filter)))
		senders = append(senders, fmt.Sprintf("{id: r%d, session_id: s%d}", i, h.to))
		bindings = append(bindings, fmt.Sprintf("{id: r%d, sender_id: r%[1]d, address: %q}", i, h.address))
		routes = append(routes, fmt.Sprintf("{id: r%d, receiver_id: r%[1]d, bindings: [r%[1]d]}", i))
	}
	return fmt.Sprintf("bridge: {id: %s}\nsessions: [%s]\nreceivers: [%s]\nsenders: [%s]\nbindings: [%s]\nroutes: [%s]\n", id,
		strings.Join(sessions, ","), strings.Join(receivers, ","), strings.Join(senders, ","), strings.Join(bindings, ","), strings.Join(routes, ","))
}

func TestLoops(t *testing.T) {
	same := func(from, to int) hop { return hop{from, to, "t/#", "{mqtt.topic}"} }
	for name, c := range map[string]struct {
		bridges [][]hop
		// copies is what a subscriber to everything sees on each broker.
		copies []int
	}{
		"both ways":       {[][]hop{{same(0, 1), same(1, 0)}}, []int{1, 1}},
		"shared both way": {[][]hop{{{0, 1, "$share/g/t/#", "{mqtt.topic}"}, {1, 0, "$share/g/t/#", "{mqtt.topic}"}}}, []int{1, 1}},
		"ring of three":   {[][]hop{{same(0, 1), same(1, 2), same(2, 0)}}, []int{1, 1, 1}},
		"growing topic":   {[][]hop{{{0, 0, "t/#", "t/copy/{match.rest}"}}}, []int{2}},
		"chain":           {[][]hop{{{0, 1, "t/#", "u/{match.rest}"}, {1, 0, "u/#", "v/{match.rest}"}, {0, 0, "v/#", "w"}}}, []int{3, 1}},
		"two bridges":     {[][]hop{{same(0, 1)}, {same(1, 0)}}, []int{2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var brokers []*broker.Broker
			var watchers []*traffic.Client
			for range c.copies {
				b := brokertest.Start(t, mosquitto)
				brokers, watchers = append(brokers, b), append(watchers, brokertest.Client(t, b, "#"))
			}
			var bridges []*planetest.Bridge
			for i, hops := range c.bridges {
				bridges = append(bridges, planetest.New(t, mqtt.Transport()))
				bridges[i].Serve(mesh(fmt.Sprint("bridge", i), brokers, hops...))
			}
			// An echo of one message would be seen before the next has gone all the way.
			for round := 1; round <= 20; round++ {
				if err := watchers[0].Publish(t.Context(), &paho.Publish{Topic: "t/x", QoS: 1, Payload: []byte("same")}); err != nil {
					t.Fatal(err)
				}
				for i, w := range watchers {
					bridges[0].Await("the copies arrive", func() bool { return len(w.Received()) >= round*c.copies[i] })
					if got := len(w.Received()); got != round*c.copies[i] {
						t.Fatalf("broker %d has %d copies of %d messages", i, got, round)
					}
				}
			}
			if letters := bridges[0].DLQ.Letters(); len(letters) > 0 {
				t.Errorf("dead-lettered %+v", letters[0])
			}
		})
	}
}

func TestTrailCopiedOntoANewMessageIsVoid(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("request")})
	copied := &paho.PublishProperties{User: slices.Clone(f.awaitReceived(1)[0].Properties.User)}
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("request"), Properties: copied})
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("reply"), Properties: copied})
	if got := f.awaitReceived(2)[1]; string(got.Payload) != "reply" || f.Route("r").Looped != 1 {
		t.Errorf("got %s: %+v", got.Payload, f.Route("r"))
	}
}

func TestLoopsThatNoTrailCanStopAreRefused(t *testing.T) {
	const same = "{mqtt.topic}"
	brokers := []*broker.Broker{{Addr: "127.0.0.1:1"}, {Addr: "127.0.0.1:2"}, {Addr: "127.0.0.1:3"}}
	bridge := planetest.New(t, mqtt.Transport())
	for name, c := range map[string]struct {
		hops []hop
		ring string
	}{
		"both ways":             {[]hop{{0, 1, "t/#", same}, {1, 0, "t/#", same}}, "r0 -> r1 -> r0"},
		"ring of three":         {[]hop{{0, 1, "t/#", same}, {1, 2, "t/#", same}, {2, 0, "$share/g/t/+", same}}, "r0 -> r1 -> r2 -> r0"},
		"growing topic":         {[]hop{{0, 0, "t/#", "t/copy/{match.rest}"}}, "r0 -> r0"},
		"fixed addresses":       {[]hop{{0, 1, "a", "b"}, {1, 0, "b", "a"}}, "r0 -> r1 -> r0"},
		"filters that cross":    {[]hop{{0, 1, "site/+/temp", same}, {1, 0, "site/oslo/+", same}}, "r0 -> r1 -> r0"},
		"crossing in the rest":  {[]hop{{0, 1, "a/+/#", same}, {1, 0, "+/b/c/d", same}}, "r0 -> r1 -> r0"},
		"part of a level":       {[]hop{{0, 1, "a/+/+", "dev-{match.1}/{match.2}"}, {1, 0, "dev-7/+", "a/{match.1}/z"}}, "r0 -> r1 -> r0"},
		"address from a header": {[]hop{{0, 0, "t/in/#", "{to}"}}, "r0 -> r0"},
		"parent of a filter":    {[]hop{{0, 1, "+/b/#", same}, {1, 0, "a/+", same}}, "r1 -> r0 -> r1"},
		"one topic of many":     {[]hop{{0, 0, "a/+", "{match.1}/a"}}, "r0 -> r0"},
		"the broker's own":      {[]hop{{0, 1, "$x/#", same}, {1, 0, "$x/#", same}}, "r0 -> r1 -> r0"},

		"one way":           {hops: []hop{{0, 1, "#", same}}},
		"disjoint":          {hops: []hop{{0, 1, "up/#", same}, {1, 0, "down/#", same}}},
		"other depths":      {hops: []hop{{0, 1, "a/+", same}, {1, 0, "a/+/c", same}}},
		"other last levels": {hops: []hop{{0, 1, "+/state", same}, {1, 0, "+/set", same}}},
		"chain":             {hops: []hop{{0, 1, "t/#", "u/{match.rest}"}, {1, 0, "u/#", "v/{match.rest}"}}},
		"shrinking topic":   {hops: []hop{{0, 0, "x/#", "{match.rest}"}}},
		"header in a level": {hops: []hop{{0, 0, "t/#", "out-{to}/{match.rest}"}}},
		"statistics":        {hops: []hop{{0, 1, "#", same}, {1, 0, "$SYS/#", "sys/{match.rest}"}}},
		"ring elsewhere":    {hops: []hop{{0, 1, "t/#", same}, {1, 2, "t/#", same}, {2, 1, "t/#", same}}},
	} {
		document := mesh("bridge", brokers, c.hops...)
		if _, err := bridge.Build(document); err != nil {
			t.Errorf("%s, on MQTT 5: %v", name, err)
		}
		_, err := bridge.Build(strings.Replace(document, "client_id:", v311+", client_id:", 1))
		if (err == nil) != (c.ring == "") || err != nil && !strings.Contains(err.Error(), c.ring) {
			t.Errorf("%s, with the first broker on 3.1.1: %v", name, err)
		}
	}
}

func TestBridgeHeadersSteerOnlyARouteThatTrustsThem(t *testing.T) {
	sent := paho.UserProperties{
		{Key: "x-bridge.route-override", Value: "x"}, {Key: "X-Bridge.Correlation-ID", Value: "c"}, {Key: "k", Value: "v"}, {Key: "x-bridge.tenant-id", Value: "acme"},
	}
	for trust, want := range map[string]struct {
		topic   string
		headers paho.UserProperties
	}{"true": {"out/acme", sent[1:]}, "false": {"out/x", sent[2:3]}} {
		t.Run(trust, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			route := "trust_bridge_headers: " + trust + ", resolver: {type: header_map, header_key: x-bridge.tenant-id, header_map: {acme: own}, default_binding: out}"
			f.Serve(strings.NewReplacer("bindings: [out]", "bindings: [out, own]",
				"bindings: [{", `bindings: [{id: own, sender_id: out, address: "out/{x-bridge.tenant-id}"}, {`).Replace(f.config(settings{route: route})))
			f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Properties: &paho.PublishProperties{User: sent}})
			got := f.awaitReceived(1)[0]
			if beforeTrail := got.Properties.User[:len(got.Properties.User)-1]; got.Topic != want.topic || !slices.Equal(beforeTrail, want.headers) {
				t.Errorf("got %v at %s", got.Properties.User, got.Topic)
			}
		})
	}
}
