package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const withSecrets = `bridge: {id: plant}
http:
  admin_api_key: ${ADMIN}
  monitor_api_key: ${MONITOR:-hunter2-monitor-key}
  admin_api_keys: {ops: hunter2-operator-key}
sessions:
  - id: a
    transport: mqtt
    options:
      session:
        broker_url: tcp://me:hunter2-url@one:1883
        broker_urls: ["tcp://hunter2-x@x", "tcp://hunter2-y@y", "tcp://${U}:${P}@z"]
        password: hunter2-a
  - id: b
    transport: mqtt
    options: {session: {broker_url: "tcp://two", password: "hunter2-${B}"}}
`

func TestDigest(t *testing.T) {
	const roster = "deployment_mode: clustered\n  cluster: {members: "
	stamp := func(value string) string {
		return sample + "processors: [{id: p, type: stamp, options: {value: " + value + "}}]"
	}
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{sample, "version: 7 # note\n" + edit("mqtt.paho", "'mqtt'"), true},
		{sample, withRoute("policy: {max_in_flight: 1024, ack_after: target_accept, allow_unfenced: true}"), true},
		{sample, edit("sender_id: out", "session_id: broker\n    sender_id: out"), true},
		{withSession("timeout: 60s"), withSession("timeout: 1m"), true},
		{withBridge(roster + "[a, b]}"), withBridge(roster + "[b, a]}"), true},
		{edit("senders:", "senders:\n  - {id: z, transport: pipe}"), edit("bindings:", "  - {id: z, transport: pipe}\nbindings:"), true},
		{stamp("{a: 1, b: 2}"), stamp("{b: 2, a: 1.0}"), true},
		{sample, withSession("keep_alive: 0"), false},
		{sample, withSession("keep_alive: ${K}"), false},
		{sample, edit("id: out\n", "id: out\n    options: {retain: false}\n"), false},
		{withSession("timeout: ${A}"), withSession("timeout: ${B}"), false},
		{withSession("password: a"), withSession("password: b"), false},
		{withSession("password: ${A}"), withSession("password: $${A}"), false},
		{withSession("broker_urls: [a, b]"), withSession("broker_urls: [b, a]"), false},
		{stamp("5"), stamp("'5'"), false},
		{stamp("[]"), stamp("{}"), false},
		{stamp("false"), stamp("null"), false},
		{stamp("{a.b: 1}"), stamp("{a: {b: 1}}"), false},
	} {
		a, b := parse(t, c.a), parse(t, c.b)
		changes, err := Diff(catalog, a, b)
		if same := digest(t, a) == digest(t, b); err != nil || same != c.same || (len(changes) == 0) != c.same {
			t.Errorf("same digest %v, changes %v, error %v for:\n%s", same, changes, err, c.b)
		}
	}
	for _, text := range []string{withSession("typo: 1"), edit("session_id: broker", "session_id: typo")} {
		if _, err := parse(t, text).Digest(catalog); err == nil {
			t.Errorf("a document with unread values has a digest:\n%s", text)
		}
	}
}

func TestDiff(t *testing.T) {
	before := withSession("password: hunter2", "will: {topic: gone}")
	after := strings.NewReplacer("tcp://", "tcp://me:hunter2@", "senders:", "senders:\n  - {id: new, transport: pipe}").
		Replace(withSession("password: hunter3", "keep_alive: 5"))
	changes, err := Diff(catalog, parse(t, before), parse(t, after))
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, c := range changes {
		got += c.String() + "\n"
	}
	if want := `senders[new]: added
senders[new].transport: added pipe
sessions[broker].options.session.broker_url: tcp://127.0.0.1:1883 -> tcp://[REDACTED]@127.0.0.1:1883
sessions[broker].options.session.keep_alive: 30 -> 5
sessions[broker].options.session.password: changed
sessions[broker].options.session.will: removed
`; got != want {
		t.Errorf("got:\n%s", got)
	}
	changes, err = Diff(catalog, nil, parse(t, withSecrets))
	if text := fmt.Sprintf("%#v", changes); err != nil || len(changes) == 0 || strings.Contains(text, "hunter2") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestRedacted(t *testing.T) {
	unknown := withSecrets + "  - {id: c, transport: sqs, options: {token: hunter2}}\ntypo: [hunter2, {password:hunter2}]\n"
	redacted := parse(t, unknown).Redacted(catalog)
	asJSON, err := json.Marshal(redacted)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{string(asJSON), string(redacted.Bytes())} {
		if strings.Contains(text, "hunter2") {
			t.Errorf("leaked:\n%s", text)
		}
		for _, kept := range []string{"${ADMIN}", "${MONITOR:-[REDACTED]}", "tcp://[REDACTED]@one:1883", "tcp://${U}:${P}@z", "plant"} {
			if !strings.Contains(text, kept) {
				t.Errorf("%s is missing from:\n%s", kept, text)
			}
		}
	}
}

func TestUnredact(t *testing.T) {
	stored := parse(t, withSecrets)
	if same, err := stored.Unredact(catalog, nil); same != stored || err != nil {
		t.Errorf("a document with nothing redacted was rewritten: %v", err)
	}
	const posted = `bridge: {id: plant}
sessions:
  - {id: b, transport: mqtt, options: {session: {broker_url: "tcp://two", password: [REDACTED]}}}
  - id: a
    transport: mqtt
    options:
      session:
        broker_url: tcp://[REDACTED]@moved:1883
        broker_urls: ["tcp://[REDACTED]@y", "tcp://[REDACTED]@x"]
        password: "[REDACTED]"
`
	restored, err := parse(t, posted).Unredact(catalog, stored)
	if err != nil {
		t.Fatal(err)
	}
	cfg := resolve(t, string(restored.Bytes()), map[string]string{"B": "b"})
	b, a := optionsOf(cfg).Session, cfg.Sessions[1].Options.(*brokerOptions).Session
	got := append([]string{b.Password, a.Password, a.BrokerURL}, a.BrokerURLs...)
	if want := []string{"hunter2-b", "hunter2-a", "tcp://me:hunter2-url@moved:1883", "tcp://hunter2-y@y", "tcp://hunter2-x@x"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}

	for name, c := range map[string]struct {
		text   string
		stored *Document
	}{
		"nothing stored":         {posted, nil},
		"renamed entry":          {strings.Replace(posted, "id: b,", "id: c,", 1), stored},
		"moved out of userinfo":  {strings.Replace(posted, "[REDACTED]@moved", "[REDACTED].moved", 1), stored},
		"moved to a public key":  {strings.Replace(posted, `password: "`, `client_id: "`, 1), stored},
		"inside a longer secret": {strings.Replace(posted, `password: "`, `password: "x`, 1), stored},
	} {
		if _, err := parse(t, c.text).Unredact(catalog, c.stored); err == nil || !strings.Contains(err.Error(), "none is stored here") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestChangeClasses(t *testing.T) {
	for _, c := range [][3]string{
		{sample, withSession("keep_alive: 5"), "[] []"},
		{sample, edit("plant-1", "plant-2"), "[durable_session_identity (sessions[broker])] []"},
		{edit("persistent", "ephemeral"), edit("persistent", "ephemeral", "plant-1", "plant-2"), "[] []"},
		{sample, edit("id: plant", "id: mill"), "[bridge_id (bridge.id)] []"},
		{sample, withBridge("deployment_mode: clustered"), "[deployment_mode (bridge.deployment_mode)] []"},
		{sample, withBridge("cluster: {rollout: coordinated}"), "[cluster_rollout (bridge.cluster.rollout)] []"},
		{sample, sample + "http: {admin_addr: ':1', monitor_addr: ':8081'}", "[] [http.admin_addr]"},
	} {
		before, after := resolve(t, c[0], nil), resolve(t, c[1], nil)
		if got := fmt.Sprint(Replacements(before, after), RestartRequired(before, after)); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}

func TestInspectAgreesWithCheckAndDigest(t *testing.T) {
	for members, complete := range map[string]bool{`[b, a]`: true, `[b, "${A}"]`: false, `["${A}", b]`: false} {
		document := parse(t, "bridge: {id: x, deployment_mode: clustered, cluster: {members: "+members+"}}")
		seen, err := document.Inspect(catalog)
		if err != nil {
			t.Fatal(err)
		}
		checked, _ := document.Check(catalog)
		sum, _ := document.Digest(catalog)
		if !reflect.DeepEqual(seen.Config, checked) || seen.Meaning.Digest() != sum || seen.Complete != complete {
			t.Errorf("%s: got %+v, with digest %s and not %s", members, seen, seen.Meaning.Digest(), sum)
		}
	}
}
