package mqtt_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/processors"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// mosquitto is for tests that need order on redelivery, windows or persistence.
var mosquitto = broker.Options{Kind: broker.Mosquitto}

// fixture is a bridge from broker a to broker b, with a proxy before each.
type fixture struct {
	*planetest.Bridge
	t        *testing.T
	a, b     *broker.Broker
	toA, toB *proxy.Proxy
	// stream publishes on in/x of a, and sink collects out/# of b.
	stream *traffic.Stream
	sink   *traffic.Client
}

func newFixture(t *testing.T, a, b broker.Options) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, a: brokertest.Start(t, a), b: brokertest.Start(t, b)}
	f.toA, f.toB = brokertest.Proxy(t, f.a), brokertest.Proxy(t, f.b)
	f.stream, f.sink = &traffic.Stream{Client: brokertest.Client(t, f.a), Topic: "in/x"}, brokertest.Client(t, f.b, "out/#")
	f.Bridge = planetest.New(t, append(processors.All(), mqtt.Transport())...)
	return f
}

// settings override parts of the fixture's config.
type settings struct {
	sourceURL, destinationURL string
	// These are added keys.
	source, destination, destinationOptions, sender, route string
	topics, address, destinationMode                       string
}

func (f *fixture) config(s settings) string {
	return fmt.Sprintf(`
bridge: {id: test, cluster: {rollout: coordinated, members: [m], confirm_window: 1m, confirm_hold: 50ms}}
sessions:
  - {id: a, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: source, %s}}}
  - {id: b, transport: mqtt, session_mode: %s, options: {session: {broker_url: %q, client_id: destination, %s}, %s}}
receivers: [{id: in, session_id: a, topics: [%s]}]
senders: [{id: out, session_id: b, options: {sender: {%s}}}]
bindings: [{id: out, sender_id: out, address: %q}]
routes: [{id: r, receiver_id: in, bindings: [out], %s}]
`, cmp.Or(s.sourceURL, f.toA.URL()), s.source, cmp.Or(s.destinationMode, "ephemeral"), cmp.Or(s.destinationURL, f.toB.URL()), s.destination, s.destinationOptions,
		cmp.Or(s.topics, `{topic: "in/#", qos: 1}`), s.sender, cmp.Or(s.address, "out/{match.rest}"), s.route)
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) send(count int) {
	f.t.Helper()
	f.must(f.stream.Send(f.t.Context(), count))
}

func (f *fixture) publish(p *paho.Publish) {
	f.t.Helper()
	f.must(f.stream.Client.Publish(f.t.Context(), p))
}

func (f *fixture) awaitReceived(count int) []traffic.Received {
	f.t.Helper()
	f.Await(fmt.Sprint(count, " messages arrive"), func() bool { return len(f.sink.Received()) >= count })
	return f.sink.Received()
}

func (f *fixture) awaitHeld(count int) {
	f.t.Helper()
	f.Await(fmt.Sprint(count, " messages are held"), func() bool { return f.Session("a").Unsettled == count })
}

// expectAll waits for the whole stream, in order and with nothing dead-lettered.
func (f *fixture) expectAll() traffic.Tally {
	f.t.Helper()
	f.send(1) // any duplicate of the others comes before this one
	tally := f.stream.AwaitAll(f.t.Context(), planetest.Patience, f.sink)
	if letters := f.DLQ.Letters(); tally.Lost+tally.Reordered+len(letters) > 0 {
		f.t.Fatalf("%+v, %d dead letters\n%+v", tally, len(letters), f.Status())
	}
	return tally
}

func (f *fixture) expectAllOnce() {
	f.t.Helper()
	if tally := f.expectAll(); tally.Duplicates > 0 {
		f.t.Fatalf("%+v", tally)
	}
}
