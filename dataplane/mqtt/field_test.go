package mqtt_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// These tests are faults that users have met in other bridges.

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// crashDestination kills b and starts it after an outage, letting the bridge in once the sink listens again.
func (f *fixture) crashDestination(outage time.Duration, meanwhile func()) {
	f.t.Helper()
	f.b.Kill()
	over := time.After(outage)
	meanwhile()
	<-over
	f.toB.Set(proxy.Faults{Refuse: true})
	f.must(f.b.Restart())
	f.must(f.sink.Reconnect(f.t.Context()))
	f.toB.Heal()
}

func TestDestinationCrashWithAcksHeldBack(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.toB.Set(proxy.Faults{DropAcks: true})
	f.send(10)
	f.awaitReceived(10)
	f.toB.Set(proxy.Faults{DropAcks: true, DropPublishes: true})
	f.send(90)
	f.awaitHeld(100)
	f.crashDestination(15*time.Second, func() {})
	f.expectAll()
}

func TestLongOutageKeepsTheSource(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: "keep_alive: 4", destination: "keep_alive: 4"}))
	f.crashDestination(10*time.Second, func() { f.send(1000) })
	f.expectAllOnce()
	if n := f.toA.Connects("source"); n != 1 {
		t.Errorf("the source connected %d times", n)
	}
}

func TestHealthFollowsALinkThatKeepsGoingSilent(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{sender: "timeout: 500ms", destination: quick}))
	stop := f.stream.Start(200)
	defer stop()
	for range 20 {
		f.toB.Set(proxy.Blackhole)
		f.Await("health shows it", func() bool { return !f.Route("r").Ready && !f.Session("b").Ready })
		before := f.Route("r").Delivered
		f.toB.Heal()
		f.Await("the flow resumes", func() bool { r := f.Route("r"); return r.Ready && r.Delivered > before })
	}
	stop()
	f.expectAll()
}

func TestMessagesThatFailAProcessorDoNotStallTheRoute(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: "receive_maximum: 10", route: "processors: [p], policy: {max_in_flight: 10}"}) +
		`processors: [{id: p, type: transform, options: {mappings: [{source: $.a, target: b}]}}]`)
	for range 50 {
		f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("not JSON")})
	}
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte(`{"a":1}`)})
	f.Await("fifty are dead-lettered", func() bool { return len(f.DLQ.Letters()) == 50 })
	if got := f.awaitReceived(1); len(got) != 1 || string(got[0].Payload) != `{"a":1,"b":1}` {
		t.Errorf("got %v", got)
	}
}

func TestOrderSurvivesACutMidway(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{}))
	f.send(240)
	f.awaitReceived(240)
	f.awaitHeld(0)
	f.toB.Set(proxy.Faults{DropAcks: true})
	f.send(10)
	f.awaitReceived(250)
	f.awaitHeld(10)
	f.toB.Cut()
	f.toB.Heal()
	f.send(249)
	if tally := f.expectAll(); tally.Delivered != 500 {
		t.Errorf("%+v", tally)
	}
}

func TestAnotherRouteComesAndGoesUnnoticed(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	base := f.config(settings{})
	withSecond := func(filter, address string) string {
		return strings.NewReplacer(
			"receivers: [", "receivers: [{id: in2, session_id: a, topics: ["+topic(filter)+"]}, ",
			"bindings: [{", "bindings: [{id: out2, sender_id: out, address: "+address+"}, {",
			"routes: [", "routes: [{id: r2, receiver_id: in2, bindings: [out2]}, ").Replace(base)
	}
	f.Serve(base)
	stop := f.stream.Start(1000)
	defer stop()
	for _, document := range []string{withSecond("two/#", "second/a"), withSecond("in/x", "second/b"), base} {
		f.Serve(document)
		f.awaitReceived(len(f.sink.Received()) + 100)
	}
	f.AwaitForgotten("in/x")
	stop()
	f.expectAllOnce()
	if a, b := f.toA.Connects("source"), f.toB.Connects("destination"); a != 1 || b != 1 {
		t.Errorf("the source connected %d times and the destination %d", a, b)
	}
}

// rotate restarts b with new secrets while the bridge holds messages for it.
func (f *fixture) rotate(revoke, replaceFiles func()) {
	f.t.Helper()
	f.send(10)
	f.expectAllOnce()
	f.awaitHeld(0)
	f.b.Stop()
	revoke()
	f.must(f.b.Restart())
	f.must(f.sink.Reconnect(f.t.Context()))
	f.send(10)
	f.Await("the old secret is refused", func() bool { return strings.Contains(f.Session("b").LastError, "denied") })
	replaceFiles()
	f.expectAllOnce()
}

func TestRotatedCertificateFiles(t *testing.T) {
	f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, TLS: true, ClientCertificates: true})
	dir := t.TempDir()
	install := func() {
		c := f.b.Certificates
		for name, from := range map[string]string{"ca": c.Authority, "cert": c.Client.Cert, "key": c.Client.Key} {
			text, err := os.ReadFile(from)
			f.must(err)
			f.must(os.WriteFile(filepath.Join(dir, name), text, 0o600))
		}
	}
	install()
	files := fmt.Sprintf("tls: {ca_cert_file: %s/ca, cert_file: %[1]s/cert, key_file: %[1]s/key}", dir)
	f.Serve(f.config(settings{destinationURL: f.b.URL(), destination: files}))
	f.rotate(func() {
		var err error
		f.b.Certificates, err = broker.NewCertificates(t.TempDir())
		f.must(err)
	}, install)
}

func TestRotatedCredentialsFile(t *testing.T) {
	f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, TLS: true, Users: map[string]string{"u": "old"}})
	dir := t.TempDir()
	f.Reopen(func(o *dataplane.Options) { o.CredentialsDir = dir })
	install := func() {
		authority, err := os.ReadFile(f.b.Certificates.Authority)
		f.must(err)
		quoted, err := json.Marshal(string(authority))
		f.must(err)
		text := fmt.Appendf(nil, `{"credentials":{"Password":{"Username":"u","Password":%q},"TLS":{"CAPEMs":[%s]}}}`, f.b.Users["u"], quoted)
		f.must(os.WriteFile(filepath.Join(dir, "b.json"), text, 0o600))
	}
	install()
	const uri = "credentials_uri: file://b"
	if _, err := f.Build(f.config(settings{destinationOptions: uri})); err == nil || !strings.Contains(err.Error(), "not encrypted") {
		t.Errorf("the file's credentials on a plain URL: %v", err)
	}
	f.Serve(f.config(settings{destinationURL: f.b.URL(), destinationOptions: uri}))
	f.rotate(func() { f.b.Users = map[string]string{"u": "new"} }, install)
}

func TestOpenCircuitHoldsMessagesUntilTheDestinationTakesThem(t *testing.T) {
	f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, Forbidden: "bad"})
	f.Serve(f.config(settings{address: "{match.rest}", route: "processors: [p]"}) +
		`processors: [{id: p, type: circuit_breaker, options: {failure_threshold: 3, reset_timeout: 2s}}]`)
	var lastFailure time.Time
	for n := range 3 {
		lastFailure = time.Now()
		f.publish(&paho.Publish{Topic: "in/bad/x", QoS: 1})
		f.Await("it is dead-lettered", func() bool { return len(f.DLQ.Letters()) == n+1 })
	}
	f.stream.Topic = "in/out/x"
	f.send(20)
	first := f.awaitReceived(20)[0]
	tally := f.stream.Tally(f.sink)
	if waited := first.At.Sub(lastFailure); waited < 2*time.Second || tally.Lost+tally.Reordered+tally.Duplicates > 0 || len(f.DLQ.Letters()) != 3 {
		t.Errorf("after %s: %+v, %d dead letters", waited, tally, len(f.DLQ.Letters()))
	}
}
