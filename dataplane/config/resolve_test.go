package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestDefaultsAndLinks(t *testing.T) {
	cfg := resolve(t, withBridge("log_level: WARNING\n  cluster: {confirm_window: 1s}"), nil)
	for name, pair := range map[string][2]any{
		"log level":          {cfg.Bridge.LogLevel, LogWarn},
		"hold within window": {cfg.Bridge.Cluster.ConfirmHold, 500 * time.Millisecond},
		"DLQ limit":          {cfg.Stores.DLQ.MaxBytes, int64(1 << 30)},
		"outbox limit":       {cfg.Stores.Outbox.MaxBytes, int64(4 << 30)},
		"session transport":  {cfg.Sessions[0].Transport, "mqtt"},
		"receiver transport": {cfg.Receivers[0].Transport, "mqtt"},
		"topic":              {cfg.Receivers[0].Topics, []Topic{{Topic: "$share/g/température/#", QoS: 1}}},
		"absent options":     {cfg.Senders[0].Options, &senderOptions{QoS: 1}},
		"plugin default":     {optionsOf(cfg).Session.KeepAlive, uint16(30)},
		"binding session":    {cfg.Bindings[0].SessionID, "broker"},
		"ack":                {cfg.Routes[0].Policy.AckAfter, AckAfterTargetAccept},
		"backoff":            {cfg.Routes[0].Policy.Backoff, Backoff{time.Second, 30 * time.Second, 2, 0.2}},
		"notices":            {len(cfg.Notices), 0},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %#v, want %#v", name, pair[0], pair[1])
		}
	}
	if got := cfg.Problem("routes[0].policy.ack_after", "no %s", "way").Error(); got != "c.yaml:27:5: routes[0].policy.ack_after: no way" {
		t.Errorf("a build error reads %q", got)
	}
}

func TestFullRoute(t *testing.T) {
	route := resolve(t, withRoute(`delivery_mode: shared_outbox
    processors: [mark]
    policy: {backoff: {jitter: 0}, send_retry_budget: 0s}
    session: {session_id: broker, sender_id: out, lease_ttl: 10s, broker_health_step_down: off}
    resolver: {type: rules, rules: [{binding_id: archive, match: [{field: $.a, operator: in, value: [1, 2.5, "3", true, 007]}]}]}
processors: [{id: mark, type: stamp}]`), nil).Routes[0]
	if p := route.Policy; p.AckAfter != AckAfterOutboxPersist || p.Backoff.Jitter != 0 || p.SendRetryBudget != 0 {
		t.Errorf("policy: %+v", p)
	}
	if s := route.Session; !s.BrokerHealthStepDown.Off || s.LeaseTTL != 10*time.Second {
		t.Errorf("session: %+v", s)
	}
	if got := route.Resolver.Rules[0].Match[0].Value.Data; !reflect.DeepEqual(got, []any{int64(1), 2.5, "3", true, "007"}) {
		t.Errorf("value: %#v", got)
	}
}

func TestInertKeysMakeOneNoticeAndNoChange(t *testing.T) {
	cfg := resolve(t, withSession("vouch: true")+"    policy: {allow_unfenced: true}\nstores: {dlq: {type: sqlite, options: {path: /x}}}\n", nil)
	want := []string{"these keys have no effect and can be removed: stores.dlq.type, stores.dlq.options.path (every store lives in the replicated log); " +
		"routes[].policy.allow_unfenced, sessions[].options.session.vouch (nothing needs vouching for)"}
	if !reflect.DeepEqual(cfg.Notices, want) {
		t.Errorf("notices: %q", cfg.Notices)
	}
	if plain := resolve(t, sample, nil); !reflect.DeepEqual(cfg.Sessions, plain.Sessions) || !reflect.DeepEqual(cfg.Routes, plain.Routes) {
		t.Error("an inert key changed an entry")
	}
	if got := resolve(t, withSession("clean_start: yes"), nil).Notices; !reflect.DeepEqual(got, []string{"sessions[0].options: the session never resumes"}) {
		t.Errorf("a plugin's notice: %q", got)
	}
}

func TestEachFaultIsOneProblem(t *testing.T) {
	const key = "0123456789abcdef"
	for _, c := range [][2]string{
		{withSession("keepalive: 5"), `c.yaml:11:9: sessions[0].options.session.keepalive: unknown key "keepalive"; did you mean "keep_alive"?`},
		{edit("      session:", "      keep_alive: 5\n      session:"), "it belongs under options.session"},
		{withRoute("max_in_flight: 5"), "it belongs under policy"},
		{withBridge("members: [a]"), "it belongs under bridge.cluster"},
		{withSession("keep_alive: 70000"), `c.yaml:11:21: sessions[0].options.session.keep_alive: "70000" is not valid; the most allowed is 65535`},
		{withSession("keep_alive: 30s"), "whole number"},
		{withSession("keep_alive: 1.5"), "whole number"},
		{edit("id: plant", "id: ' plant'"), "no space at either end"},
		{withSession("timeout: 30"), "duration with a unit"},
		{withSession("timeout: -1s"), "the least allowed is 0s"},
		{withSession("will: {qos: 1}"), "will.topic: this key is required"},
		{withSession("will: gone"), "expected a mapping, found text"},
		{withSession("password: '[REDACTED]'"), "stands for a value that the cohort has stored"},
		{withSession("password: ${NOPE}"), "NOPE is not set"},
		{withSession("password: ${file:/nope}"), `read the file "/nope"`},
		{withSession("password: a${b"), "$${ for a literal"},
		{withSession("password: ${A:-${B}}"), "malformed reference"},
		{edit("id: forward", "id: ${ID:-a}"), "a reference is not allowed here"},
		{edit("id: forward", `id: "a\e[31m"`), "printable text"},
		{edit("archive/{match.rest}", "{mqtt.topic}"), "quote text that starts with {"},
		{edit("receiver_id: in", "receiver_id: inn"), `no receiver has the id "inn"; did you mean "in"?`},
		{edit("[archive]", "[elsewhere]"), "known bindings: archive"},
		{edit("[archive]", "[archive, archive]"), "listed twice"},
		{edit("[archive]", "[]"), "must not be empty"},
		{edit("[archive]", "archive"), "expected a list"},
		{edit("    receiver_id: in\n", ""), "routes[0].receiver_id: this key is required"},
		{edit("mqtt.paho", "sqs"), `unknown transport "sqs"; known transports: mqtt, pipe`},
		{edit("mqtt.paho", "pipe"), "has no sessions"},
		{edit("persistent", "durable"), "one of ephemeral, persistent, exclusive"},
		{edit("id: out\n    session_id: broker", "id: out\n    transport: mqtt"), "needs a session"},
		{edit("id: out\n    session_id: broker", "id: out"), "set session_id"},
		{edit("id: out\n", "id: out\n    transport: pipe\n"), "uses mqtt, not pipe"},
		{edit("id: in\n", "id: in\n    options: {a: 1}\n"), "takes no options"},
		{edit("qos: 1", "qos: 3"), "the most allowed is 2"},
		{edit("bridge:\n  id: plant\n", ""), "bridge.id: this key is required"},
		{sample + "  - {id: forward, receiver_id: in, bindings: [archive]}", "ids must be unique"},
		{withRoute("policy: {ack_after: outbox_persist}"), "acknowledges after target_accept"},
		{withRoute("policy: {backoff: {multiplier: .nan}}"), "write a number"},
		{withRoute("policy: {backoff: {initial_interval: 2m, max_interval: 1m}}"), "longer than max_interval"},
		{withRoute("processors: [x]"), "there are no processors"},
		{withRoute("session: {session_id: broker, sender_id: out, connect_after_lease: false}"), "a standby"},
		{withRoute("session: {session_id: broker, sender_id: out, lease_ttl: 9s, failover_slo: 5s}"), "cannot be met"},
		{withRoute("resolver: {type: header_map, header_key: k, header_map: {a.b: archiv}}"), `c.yaml:28:67: routes[0].resolver.header_map["a.b"]: "archiv" is not one`},
		{withRoute("resolver: {type: static, header_key: k}"), "only a resolver of type header_map"},
		{withRoute("resolver: {type: rules, rules: [{binding_id: archive, match: [{field: a, operator: regex, value: '('}]}]}"), "missing closing )"},
		{withRoute("resolver: {type: rules, rules: [{binding_id: archive, match: [{field: a, operator: gt, value: x}]}]}"), "takes a number"},
		{withBridge("cluster: {confirm_window: 2s, confirm_hold: 2s}"), "more than half"},
		{withBridge("cluster: {members: [a, b]}"), "write clustered here"},
		{withBridge("deployment_mode: clustered\n  cluster: {rollout: independent}"), "write coordinated or refuse"},
		{withBridge("deployment_mode: clustered\n  cluster: {rollout: coordinated}"), "needs its roster"},
		{withBridge("deployment_mode: clustered\n  cluster: {members: [a,b,c,d,e,f,g,h,i,j]}"), "at most 9"},
		{sample + "processors: [{id: p, type: nope}]", "known processor types: stamp"},
		{sample + "stores: {dlq: {auto_redrive_window: 1h}}", "only by an operator"},
		{sample + "stores: {dlq: {options: {retention: 1h}}}", "kept until an operator"},
		{sample + "http: {admin_addr: 8080}", "HOST:PORT"},
		{sample + "http: {admin_api_key: short}", "16 characters"},
		{sample + "http: {admin_api_keys: {a: " + key + ", b: " + key + "}}", "the same key"},
		{sample + "http: {cors_origins: '*'}", "wildcard"},
		{sample + "http: {tls_cert_file: a}", "set tls_key_file"},
	} {
		if got := problemsOf(t, c[0], nil); len(got) != 1 || !strings.Contains(got.Error(), c[1]) || got[0].Line == 0 {
			t.Errorf("want one located problem with %q, got:\n%v", c[1], got)
		}
	}
}

func TestProblemsComeAtOnceInFileOrder(t *testing.T) {
	var lines []int
	for _, p := range problemsOf(t, edit("tcp:", "udp:", "qos: 1", "qos: x", "[archive]", "[a]", "id: plant", "di: plant"), nil) {
		lines = append(lines, p.Line)
	}
	if want := []int{1, 2, 9, 16, 27}; !reflect.DeepEqual(lines, want) {
		t.Errorf("lines %v, want %v", lines, want)
	}
	flood := sample
	for i := range 1000 {
		flood += fmt.Sprintf("key%d: 1\n", i)
	}
	if got := problemsOf(t, flood, nil); len(got) != maxProblems+1 || !strings.Contains(got[maxProblems].Message, "more problems") {
		t.Errorf("a flood gave %d problems", len(got))
	}
}

func TestReferences(t *testing.T) {
	env := map[string]string{"A": "a", "EMPTY": "", "TRICK": "${A}\nb: [c", "/run/pw": "from file\r\n", "N": "45", "T": "1m",
		"/notepad": "\ufeffpa$s\r\n", "/powershell": "\xff\xfep\x00w\x00\r\x00\n\x00"}
	for written, want := range map[string]string{
		"${A}${A}-${A}": "aa-a", "${NOPE:-d}": "d", "${EMPTY:-d}": "d", "${A:-d}": "a", "${EMPTY}": "", "${NOPE:-x/{y}}": "x/{y}",
		"$${A}": "${A}", "pa$$word$": "pa$$word$", "$A": "$A", "${TRICK}": env["TRICK"], "${file:/run/pw}": "from file",
		"007": "007", "1.10": "1.10", "${file:/notepad}": "pa$s", "${file:/powershell}": "pw",
	} {
		if got := optionsOf(resolve(t, withSession("password: "+written), env)).Session.Password; got != want {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
	s := optionsOf(resolve(t, withSession("keep_alive: ${N}", "timeout: ${T}", "clean_start: ${B:-true}"), env)).Session
	if s.KeepAlive != 45 || s.Timeout != time.Minute || !s.CleanStart {
		t.Errorf("typed references: %+v", s)
	}
}

func TestSystemEnvReadsOnlySmallRegularFiles(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int{"small": 3, "large": maxReferencedFileBytes + 1} {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, readable := range map[string]bool{"small": true, "large": false, ".": false} {
		if _, err := SystemEnv().ReadFile(filepath.Join(dir, name)); (err == nil) != readable {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCheckLeavesReferencesAlone(t *testing.T) {
	text := edit("tcp://127.0.0.1:1883", "${URL}", "qos: 1", "qos: ${QOS}") + "http:\n  admin_api_key: ${KEY}\n"
	cfg, err := parse(t, text).Check(catalog)
	if err != nil || optionsOf(cfg).Session.BrokerURL != "${URL}" {
		t.Fatalf("got %v", err)
	}
	if _, err := parse(t, text+"  admin_addr: nowhere\n").Check(catalog); err == nil {
		t.Error("a fault beside a reference was missed")
	}
}

func TestMessagesHoldNoSecret(t *testing.T) {
	env := map[string]string{"S": "hunter2", "URL": "hunter2://host", "BAD": "tcp://host:hunter2/x", "T": "7777h"}
	for _, text := range []string{
		withSession("keep_alive: ${S}"),
		withSession("timeout: ${T}"),
		withSession("password: weak-hunter2"),
		withSession("password: weak-${S}"),
		withSession("password: *hunter2"),
		withSession("password: &hunter2"),
		withSession("password: !hunter2"),
		withSession("password: {hunter2}"),
		withSession("password: hunter2${"),
		withSession("passwrd: hunter2"),
		edit("persistent", "${S}"),
		edit("tcp://127.0.0.1:1883", "${URL}"),
		edit("tcp://127.0.0.1:1883", "${BAD}"),
		edit("tcp://127", "udp://me:hunter2@127"),
		edit("tcp://127", "tcp://me:hunter2/x@127"),
		edit("tcp://127.0.0.1:1883", "udp://127.0.0.1/mqtt?token=hunter2"),
		edit("tcp://127.0.0.1:1883", "tcp://127.0.0.1:x/mqtt?token=hunter2"),
		withSession("keep_alive: wss://host/mqtt?token=hunter2"),
		sample + "http: {admin_api_key:hunter2}",
		sample + "http: {admin_api_keys: {me:hunter2}}",
		sample + "http:\n  admin_addr: ${S}",
	} {
		if got := problemsOf(t, text, env).Error(); strings.Contains(got, "hunter2") || strings.Contains(got, "7777") {
			t.Errorf("leaked: %s", got)
		}
	}
	cfg := resolve(t, withSession("password: ${S}"), env)
	if got := cfg.Problem("routes[0]", "%v", fmt.Errorf("bad %s", "hunter2")).Message; got != "bad [REDACTED]" {
		t.Errorf("a build error reads %q", got)
	}
}

func TestEveryKeyIsDescribed(t *testing.T) {
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if !isBlock(typ) {
			return
		}
		for _, f := range schemaOf(typ).fields {
			if f.inert != "" {
				continue
			}
			if typ.FieldByIndex(f.index).Tag.Get("doc") == "" {
				t.Errorf("%s.%s has no doc tag", typ, f.key)
			}
			walk(f.typ)
		}
	}
	walk(reflect.TypeFor[Config]())
}

func largeDocument(sessions, routes int) []byte {
	var out strings.Builder
	list := func(name string, n int, format string) {
		out.WriteString(name + ":\n")
		for i := range n {
			out.WriteString(strings.NewReplacer("@", fmt.Sprint(i), "%", fmt.Sprint(i%sessions)).Replace(format))
		}
	}
	out.WriteString("bridge:\n  id: large\n")
	list("sessions", sessions, "  - id: s@\n    transport: mqtt\n    options:\n      session:\n        broker_url: tcp://127.0.0.1:1883\n        password: ${PW:-secret}\n")
	list("senders", sessions, "  - id: out@\n    session_id: s@\n")
	list("receivers", routes, "  - id: in@\n    session_id: s%\n    topics:\n      - topic: in/@/#\n        qos: 1\n")
	list("bindings", routes, "  - id: b@\n    sender_id: out%\n    address: out/@\n")
	list("routes", routes, "  - id: r@\n    receiver_id: in@\n    bindings: [b@]\n    policy:\n      allow_unfenced: true\n")
	return []byte(out.String())
}

func BenchmarkThousandRoutes(b *testing.B) {
	text := largeDocument(100, 1000)
	d := parse(b, string(text))
	run := func(name string, step func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := step(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Parse", func() error { _, err := Parse("", text); return err })
	run("Resolve", func() error { _, err := d.Resolve(catalog, Env{}); return err })
	run("Digest", func() error { _, err := d.Digest(catalog); return err })
}
