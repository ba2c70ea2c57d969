package workload

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/nats"
	"github.com/cohort-bridge/cohort/dataplane/processors"
)

const theirs = `bridge:
  id: plant
  deployment_mode: clustered
  log_level: error
  cluster: {members: [private-1, private-2, private-3], confirm_window: 90s, confirm_hold: 5s, endpoints: {private-1: "private.invalid:1"}}
http: {admin_api_key: private-key-of-16-chars, tls_cert_file: /private/cert, tls_key_file: /private/key}
sessions:
  - id: in
    transport: mqtt
    session_mode: exclusive
    options:
      credentials_uri: file://private
      session: &common
        broker_url: tls://private.invalid:8883
        client_id: "in-${SITE}"
        username: private-user
        password: ${file:/private/password}
        tls: {ca_cert_file: /private/ca}
        keep_alive: 7
  - {id: back, transport: mqtt, session_mode: exclusive, options: {session: {<<: *common, client_id: back}}}
  - {id: out, transport: mqtt, options: {session: {broker_urls: ["${PRIVATE_URL}", "ws://private.invalid/x"], client_id: out, client_id_suffix: hostname}}}
receivers: [{id: r, session_id: in, topics: [{topic: "größe/+/#", qos: 1}, {topic: "$SYS/+", qos: 1}]}]
senders: [{id: s, session_id: out}, {id: back, session_id: back}]
bindings: [{id: b, sender_id: s, address: "to/{region}/{match.1}", options: {token: private}}]
processors: [{id: p, type: headers, options: {set: {token: "${file:/run/token}", literal: "$${KEPT}"}}}]
routes: [{id: forward, receiver_id: r, bindings: [b], processors: [p], policy: {max_in_flight: 9}}]
`

func load(t *testing.T, text string) (*Workload, error) {
	t.Helper()
	registry, err := dataplane.NewRegistry(append(processors.All(), mqtt.Transport(), nats.Transport())...)
	if err != nil {
		t.Fatal(err)
	}
	return Load("bridge.yaml", []byte(text), registry)
}

func TestAConfigKeepsItsRoutesAndLosesItsHostsAndSecrets(t *testing.T) {
	for _, text := range []string{theirs, "\ufeff" + strings.ReplaceAll(theirs, "\n", "\r\n")} {
		w, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		document, err := w.Document(Change{Label: 3, Window: w.Window})
		if err != nil {
			t.Fatal(err)
		}
		if lower := strings.ToLower(string(document)); strings.Contains(lower, "private") || strings.Contains(lower, "file:") {
			t.Errorf("something private is left:\n%s", document)
		}
		for _, want := range []string{"keep_alive: 7", "max_in_flight: 9", "in-sample", "$${KEPT}", "log_level: info", "confirm_window: 1m30s"} {
			if !strings.Contains(string(document), want) {
				t.Errorf("%q is missing:\n%s", want, document)
			}
		}
		if !slices.Equal(w.Brokers, []Broker{{Source: true, Destination: true}, {Destination: true}}) || w.Hold != 5*time.Second ||
			!reflect.DeepEqual(w.Sources, []Source{{Route: "forward", Topic: "größe/sample/sample", Exclusive: true,
				Destinations: []Destination{{`binding "b" of route "forward"`, 1, "to/sample/sample"}}}}) {
			t.Errorf("got brokers %v, sources %v and a hold of %s", w.Brokers, w.Sources, w.Hold)
		}
	}
}

func TestAMessageIsKnownByItsPayloadOrItsHeaders(t *testing.T) {
	w, err := load(t, theirs)
	if err != nil {
		t.Fatal(err)
	}
	m := w.Message(0, 12)
	byPayload, _ := w.Identify(m.Payload, nil)
	byHeaders, _ := w.Identify([]byte("{}"), m.Properties.User)
	if _, stranger := w.Identify([]byte("simulated-9-1"), nil); byPayload.Number != 12 || byHeaders.Number != 12 || stranger || m.Properties.User.Get("region") == "" {
		t.Errorf("got %+v, %+v and %t from %+v", byPayload, byHeaders, stranger, m)
	}
}

func TestWhatCannotBeSimulatedIsRefused(t *testing.T) {
	for want, edit := range map[string][2]string{
		"no stand-in for nats": {"sessions:\n", "sessions:\n  - {id: n, transport: nats, options: {session: {broker_url: \"nats://private.invalid\"}}}\n"},
		"bridge.yaml:19":       {"keep_alive", "keepalive"},
		"${SECONDS}":           {"keep_alive: 7", "keep_alive: ${SECONDS}"},
		"no route":             {"größe", "$größe"},
	} {
		if _, err := load(t, strings.Replace(theirs, edit[0], edit[1], 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestEveryBindingIsADestinationOrSaysWhyNot(t *testing.T) {
	const layout = `bridge: {id: plant}
sessions: [{id: s, transport: mqtt, options: {session: {broker_url: "tcp://127.0.0.1:1", client_id: c}}}]
receivers: [{id: in, session_id: s, topics: [%s]}]
senders: [{id: out, session_id: s}]
bindings: [{id: a, sender_id: out, address: archive}, {id: b, sender_id: out, address: %q}]
routes: [{id: r, receiver_id: in, bindings: [a, b], dispatch_mode: %s}]`
	const one, overlapping = `{topic: "in/#", qos: 1}`, `{topic: "in/#", qos: 1}, {topic: "+/#", qos: 1}`
	for _, c := range []struct{ topics, address, mode, want, why string }{
		{one, "to/{match.rest}", "fan_out", "archive to/sample", ""},
		{one, "archive", "fan_out", "archive archive", ""},
		{one, "to", "single", "archive", "sends it no"},
		{one, "$to", "fan_out", "archive", "subscriber to #"},
		{one, "in/sample", "fan_out", "archive", "that the route reads"},
		{overlapping, "to/{match.rest}", "fan_out", "archive", ""},
	} {
		w, err := load(t, fmt.Sprintf(layout, c.topics, c.address, c.mode))
		if err != nil {
			t.Fatal(err)
		}
		var topics []string
		for _, d := range w.Sources[0].Destinations {
			topics = append(topics, d.Topic)
		}
		if strings.Join(topics, " ") != c.want || (len(w.Unwatched) == 0) != (c.why == "") || !strings.Contains(fmt.Sprint(w.Unwatched), c.why) {
			t.Errorf("%+v: got %v, and unwatched %v", c, topics, w.Unwatched)
		}
	}
}

func TestARouteLosesOnlyTheStepsThatStopItsMessages(t *testing.T) {
	const layout = `bridge: {id: plant}
sessions: [{id: s, transport: mqtt, options: {session: {broker_url: "tcp://127.0.0.1:1", client_id: c}}}]
receivers: [{id: in, session_id: s, topics: [{topic: in, qos: 0}]}, {id: other, session_id: s, topics: [{topic: other, qos: 0}]}]
senders: [{id: out, session_id: s}]
bindings: [{id: a, sender_id: out, address: a}, {id: b, sender_id: out, address: b}, {id: bad, sender_id: out, address: "{mqtt.response-topic}"}]
processors:
  - {id: drops, type: filter, options: {conditions: [{field: $.level, operator: exists}]}}
  - {id: fails, type: tenant, options: {require_tenant: true}}
  - {id: marks, type: headers, options: {set: {kind: x}}}
routes:
  - {id: sound, receiver_id: other, bindings: [a], processors: [marks]}
  - {id: r, receiver_id: in, %s}`
	const byKind = `bindings: [a, b], resolver: {type: header_map, header_key: kind, header_map: {x: b}}`
	for _, c := range []struct{ route, topics, without, processors string }{
		{byKind + ", processors: [marks]", "b", "", "marks"},
		{byKind + ", processors: [drops, marks, fails]", "b", `processor "drops" and processor "fails"`, "marks"},
		{byKind, "a", "its resolver", ""},
		{"bindings: [bad], processors: [drops]", "", "", "drops"},
	} {
		w, err := load(t, fmt.Sprintf(layout, c.route))
		if err != nil {
			t.Fatal(err)
		}
		var topics []string
		for _, d := range w.Sources[1].Destinations {
			topics = append(topics, d.Topic)
		}
		_, without, _ := strings.Cut(strings.Join(w.Notes, "\n"), "runs without ")
		without, _, _ = strings.Cut(without, ", which")
		if processors := w.document.Routes[1].Processors; strings.Join(topics, " ") != c.topics || without != c.without || strings.Join(processors, " ") != c.processors {
			t.Errorf("%+v: got topics %v, processors %v and notes %q", c, topics, processors, w.Notes)
		}
	}
}

func TestEveryExampleHasADestinationToWatch(t *testing.T) {
	for _, name := range []string{"alarms", "cohort", "standalone"} {
		text, err := os.ReadFile("../../examples/" + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		if w, err := load(t, string(text)); err != nil || len(w.Sources[0].Destinations) == 0 {
			t.Errorf("%s: got %+v, %v", name, w, err)
		}
	}
}
