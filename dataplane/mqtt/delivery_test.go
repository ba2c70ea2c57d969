package mqtt_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

func TestEveryQoS(t *testing.T) {
	for qos := range 3 {
		t.Run(fmt.Sprint(qos), func(t *testing.T) {
			f := newFixture(t, broker.Options{}, broker.Options{})
			f.Serve(f.config(settings{topics: fmt.Sprintf(`{topic: "in/#", qos: %d}`, qos), sender: fmt.Sprint("qos: ", qos)}))
			for n := range 100 {
				f.publish(&paho.Publish{Topic: "in/a/b", QoS: byte(qos), Payload: fmt.Append(nil, n)})
			}
			for n, got := range f.awaitReceived(100) {
				if got.Topic != "out/a/b" || string(got.Payload) != fmt.Sprint(n) {
					t.Fatalf("message %d is %s %s", n, got.Topic, got.Payload)
				}
			}
		})
	}
}

func TestPropertiesAreForwarded(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{address: "out/{region}"}))
	pairs := paho.UserProperties{{Key: "k", Value: "1"}, {Key: "region", Value: "{eu}"}, {Key: "k", Value: "2"}}
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("é"), Properties: &paho.PublishProperties{
		ContentType: "text/plain", CorrelationData: []byte{0, 255}, ResponseTopic: "reply", MessageExpiry: new(uint32(100)),
		PayloadFormat: new(byte(1)), User: append(paho.UserProperties{{Key: "X-Bridge.Route-Override", Value: "x"}}, pairs...),
	}})
	got := f.awaitReceived(1)[0]
	p := got.Properties
	if got.Topic != "out/{eu}" || p.ContentType != "text/plain" || !bytes.Equal(p.CorrelationData, []byte{0, 255}) ||
		p.ResponseTopic != "reply" || *p.PayloadFormat != 1 || *p.MessageExpiry > 100 || len(p.User) != 4 ||
		!reflect.DeepEqual(p.User[:3], pairs) || p.User[3].Key != dataplane.HeaderTrail {
		t.Errorf("got %s %+v", got.Topic, p)
	}
}

func TestRetainedMessagesAndTheirDeletion(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	for _, m := range [][2]string{{"in/gone", "v1"}, {"in/kept", "v1"}, {"in/kept", "v2"}, {"in/gone", ""}} {
		f.publish(&paho.Publish{Topic: m[0], QoS: 1, Retain: true, Payload: []byte(m[1])})
	}
	f.awaitReceived(4)
	late := brokertest.Client(t, f.b, "out/#")
	f.send(1)
	f.Await("the late subscriber has two", func() bool { return len(late.Received()) >= 2 })
	if got := late.Received(); string(got[0].Payload) != "v2" || !got[0].Retain || got[1].Topic != "out/x" || got[1].Retain {
		t.Errorf("got %v then %v", got[0], got[1])
	}
}

func TestOutageLongerThanKeepAliveKeepsTheSource(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: "keep_alive: 4, receive_maximum: 100", destination: "keep_alive: 4"}))
	f.toB.Set(proxy.Blackhole)
	f.send(1000)
	f.Await("the dead link is noticed", func() bool { return !f.Session("b").Connected && f.Route("r").Stalled })
	f.toB.Heal()
	f.expectAll()
	if n := f.toA.Connects("source"); n != 1 {
		t.Errorf("the source connected %d times", n)
	}
}

func TestNothingIsAckedBeforeDelivery(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.send(100)
	f.awaitHeld(100)
	f.Restart()
	f.toB.Heal()
	f.Serve(f.config(settings{}))
	f.expectAllOnce()
}

func TestOrderSurvivesCutLinks(t *testing.T) {
	for _, qos := range []string{"1", "2"} {
		t.Run(qos, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			f.Serve(f.config(settings{source: quick, destination: quick, sender: "qos: " + qos, destinationMode: "persistent"}))
			for round := range 10 {
				f.send(100)
				[]*proxy.Proxy{f.toA, f.toB}[round%2].Cut()
			}
			f.expectAll()
		})
	}
}

func TestHeldMessagesAreNotRepeatedWhenTheSourceReconnects(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.send(50)
	f.awaitHeld(50)
	f.toA.Cut()
	f.send(1)
	f.awaitHeld(51)
	f.toB.Heal()
	f.expectAllOnce()
}

func TestOversizeMessagesAreDeadLettered(t *testing.T) {
	for name, c := range map[string]struct {
		b broker.Options
		s settings
	}{
		"for the destination": {b: broker.Options{Kind: broker.Mosquitto, MaxPacketSize: 1000}},
		"unstated limit":      {b: broker.Options{Kind: broker.Mosquitto, Extra: "message_size_limit 1000"}},
		"for the source":      {s: settings{source: "max_payload_bytes: 1000"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, broker.Options{}, c.b)
			f.Serve(f.config(c.s))
			large := bytes.Repeat([]byte("x"), 5000)
			f.send(1)
			f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: large})
			f.send(1)
			f.Await("it is sorted out", func() bool { return len(f.DLQ.Letters()) == 1 && f.stream.Tally(f.sink).Lost == 0 })
			letter := f.DLQ.Letters()[0]
			m, err := dataplane.DecodeMessage(letter.Message)
			if err != nil || !bytes.Equal(m.Payload, large) || letter.Truncated || letter.ErrorCode != dataplane.CodeTooLarge {
				t.Errorf("%s: %s, %v", letter.ErrorCode, letter.LastError, err)
			}
		})
	}
}

func TestTextFromAMessageCannotWidenAnAddress(t *testing.T) {
	f := newFixture(t, broker.Options{}, broker.Options{Forbidden: "secret"})
	f.Serve(f.config(settings{address: "{to}/x"}))
	for _, to := range []string{"out/#", "+", "$SYS", "secret", "out"} {
		f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "to", Value: to}}}})
	}
	f.awaitReceived(1)
	f.Await("four are dead-lettered", func() bool { return len(f.DLQ.Letters()) == 4 })
	if code := f.DLQ.Letters()[3].ErrorCode; code != dataplane.CodeForbidden || f.toB.Connects("destination") != 1 {
		t.Errorf("code %s after %d connects", code, f.toB.Connects("destination"))
	}
}

func TestMessageThatExpiresWhileHeld(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.toB.Set(proxy.Faults{Refuse: true})
	f.Await("the destination is down", func() bool { return !f.Session("b").Connected })
	for _, seconds := range []uint32{4, 100} {
		f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Properties: &paho.PublishProperties{MessageExpiry: &seconds}})
	}
	f.awaitHeld(2)
	held := time.Now()
	f.Await("they have waited", func() bool { return time.Since(held) > 4*time.Second })
	f.toB.Heal()
	left := *f.awaitReceived(1)[0].Properties.MessageExpiry
	f.Await("one is dead-lettered", func() bool { return len(f.DLQ.Letters()) == 1 })
	if category := f.DLQ.Letters()[0].Category; left > 96 || left < 50 || category != dataplane.CategoryExpired {
		t.Errorf("%d s left, category %s", left, category)
	}
}

func TestOneConnectionBothWaysWithinABudget(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.sink, f.stream.Size = brokertest.Client(t, f.a, "out/#"), 20_000
	document := strings.Replace(f.config(settings{source: "ingress_memory_budget_bytes: 200000"}), "{id: out, session_id: b", "{id: out, session_id: a", 1)
	f.Serve(document)
	f.Restart()
	f.send(200)
	f.Run(document, dataplane.Final)
	f.expectAll()
	if s := f.Session("a"); s.Recycles == 0 {
		t.Errorf("the backlog never passed the budget: %+v", s)
	}
}

// At QoS 0 nothing is in flight, so the source's reader sends each message itself until the socket is full.
func TestDestinationThatStopsReadingDoesNotStopTheSource(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.stream.Size = 20_000
	f.Serve(f.config(settings{sender: "qos: 0, timeout: 5m", route: "policy: {send_timeout: 5m}"}))
	f.toB.Set(proxy.Faults{MuteClient: true})
	for sent := 0; f.Session("a").Unsettled < 50; sent += 10 {
		if sent > 5000 {
			t.Fatalf("the source is no longer read: %+v", f.Session("a"))
		}
		f.send(10)
	}
	f.toB.Heal()
	f.expectAllOnce()
}

func TestOverlappingFiltersDeliverOnce(t *testing.T) {
	f := newFixture(t, broker.Options{}, broker.Options{})
	f.Serve(f.config(settings{topics: `{topic: "in/#", qos: 1}, {topic: "+/x", qos: 1}`, address: "out/x"}))
	for range 20 {
		f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("same")})
	}
	f.expectAllOnce()
	if got := len(f.sink.Received()); got != 21 {
		t.Errorf("got %d messages, want 21", got)
	}
}

func TestTLSAndPasswords(t *testing.T) {
	f := newFixture(t, broker.Options{}, broker.Options{TLS: true, ClientCertificates: true, Users: map[string]string{"u": "right"}})
	c := f.b.Certificates
	with := func(password, tls string) string {
		return f.config(settings{destinationURL: f.b.URL(), destination: fmt.Sprintf("username: u, password: %s, tls: {%s}", password, tls)})
	}
	trust, identity := "ca_cert_file: "+c.Authority, fmt.Sprintf("cert_file: %s, key_file: %s", c.Client.Cert, c.Client.Key)
	base := f.Serve(with("right", trust+", "+identity))
	for document, reason := range map[string]string{with("hunter2", trust+", "+identity): "denied", with("right", identity): "certificate"} {
		f.Run(document, dataplane.Trial)
		f.send(10)
		f.Await("the trial is doomed", func() bool { return f.Convergence().Doomed })
		if got := f.Convergence().Reason; !strings.Contains(got, reason) || strings.Contains(got, "hunter2") {
			t.Errorf("reason %q", got)
		}
		f.Swap(base, dataplane.Final)
		f.expectAllOnce()
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	f := newFixture(t, broker.Options{Kind: broker.Embedded}, broker.Options{Kind: broker.Embedded})
	for _, c := range [][2]string{
		{f.config(settings{sourceURL: "localhost:1883"}), "tcp://host:port"},
		{f.config(settings{sourceURL: "tcp://u:hunter2@127.0.0.1"}), "not in the URL"},
		{f.config(settings{source: "username: u"}), "unencrypted"},
		{f.config(settings{source: "clean_start: true"}), "would lose messages"},
		{f.config(settings{source: "client_id_suffix: nonce"}), "could not resume"},
		{f.config(settings{sourceURL: "tls://127.0.0.1", source: "tls: {ca_cert_file: /absent.pem}"}), "/absent.pem"},
		{f.config(settings{topics: `{topic: "a/#/b"}`}), "whole last level"},
		{f.config(settings{address: "out/{match.1}"}), "no wildcard for {match.1}"},
		{f.config(settings{address: "out/{open"}), "closing }"},
		{f.config(settings{source: v311 + ", no_local: true"}), "3.1.1 cannot"},
		{f.config(settings{source: v311 + ", session_expiry_interval: 60"}), "3.1.1 cannot"},
		{f.config(settings{source: v311 + ", clean_start: true"}), "3.1.1 cannot"},
		{f.config(settings{source: v311 + ", password: hunter2, allow_plaintext_credentials: true"}), "without a user name"},
		{f.config(settings{source: "message_id: content_hash"}), "is for protocol_version"},
		{f.config(settings{destinationOptions: "credentials_uri: pms://a/b"}), "Parameter Store"},
		{f.config(settings{destinationOptions: "credentials_uri: file://a"}), "--credentials-dir"},
		{f.config(settings{address: "out/#"}), "wildcards"},
		{strings.Replace(f.config(settings{destinationURL: f.toA.URL()}), "client_id: destination", "client_id: source", 1), "evict each other"},
		{clustered(f.config(settings{})), ownSuffix},
		{clustered(f.config(settings{source: ownSuffix, destination: ownSuffix})), "$share/cohort/in/#"},
	} {
		_, err := f.Build(c[0])
		if err == nil || !strings.Contains(err.Error(), c[1]) || !slices.Contains(strings.Split(err.Error(), ":"), "test.yaml") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a located error with %q", err, c[1])
		}
	}
}
