package node_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/apitest"
	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
)

// exchanged is a reply that has been read.
type exchanged struct {
	status int
	header http.Header
	body   string
}

// send calls whichever listener has the path. Headers come in pairs.
func (m *member) send(method, path, body string, headers ...string) exchanged {
	m.t.Helper()
	addr := m.MonitorAddr()
	if strings.HasPrefix(path, wire.AdminPath) {
		addr = m.AdminAddr()
	}
	return exchange(m.t, method, addr+path, body, headers...)
}

// recordedLog is a member's log, as JSON.
type recordedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// recordLog must come before the member starts.
func (m *member) recordLog() *recordedLog {
	log := new(recordedLog)
	m.opts.LogLevel = new(slog.LevelVar)
	m.opts.Logger = slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: m.opts.LogLevel}))
	return log
}

func (l *recordedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *recordedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type auditLine struct {
	Event, Time, Action, Actor, Resource, Outcome string
	ResourceID                                    string `json:"resource_id"`
	Detail                                        struct {
		ClientAddr    string `json:"client_addr"`
		CorrelationID string `json:"correlation_id"`
		Reason        string
	}
}

// untilAudited returns the first event of an action.
func (m *member) untilAudited(log *recordedLog, action string) (found auditLine) {
	m.t.Helper()
	m.until("it has audited "+action, func(wire.DeepHealth) bool {
		for line := range strings.Lines(log.String()) {
			if found = (auditLine{}); json.Unmarshal([]byte(line), &found) == nil && found.Event == "audit" && found.Action == action {
				return true
			}
		}
		return false
	})
	return found
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

func TestOfTheAPIOnlyProbesAndMetricsAnswerWithoutAKey(t *testing.T) {
	t.Parallel()
	const monitorKey = "monitor-key-0123456789"
	m := newMember(t, named("n"))
	m.opts.MonitorAPIKey = monitorKey
	m.start().booted()
	var open []string
	for _, operation := range apitest.Operations(t) {
		path := pathParameter.ReplaceAllString(operation.Path, "1")
		if !operation.NeedsKey {
			open = append(open, path)
			if got := m.send(operation.Method, path, ""); got.status != 200 && got.status != 503 {
				t.Errorf("%s got %d", path, got.status)
			}
			continue
		}
		keys, realm, forgiven := []string{"", adminKey + "x", adminKey[1:]}, "cohort-monitor", wire.MonitorPath+"/routes"
		if strings.HasPrefix(path, wire.AdminPath) {
			keys, realm, forgiven = append(keys, monitorKey), "cohort-admin", wire.AdminPath+"/status"
		}
		for _, key := range keys {
			got := m.send(operation.Method, path, "", "Authorization", "Bearer "+key)
			if got.status != 401 || got.header.Get("WWW-Authenticate") != `Bearer realm="`+realm+`"` {
				t.Errorf("%s %s with the key %q got %+v", operation.Method, path, key, got)
			}
		}
		m.send("GET", forgiven, "", wire.KeyHeader, adminKey)
	}
	slices.Sort(open)
	if got := strings.Join(open, " "); got != "/api/v1/monitor/health /api/v1/monitor/live /api/v1/monitor/ready /livez /metrics /readyz /startupz" {
		t.Errorf("open without a key: %s", got)
	}
}

func TestWrongKeysAreThrottled(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n"))
	log := m.recordLog()
	m.start().booted()
	guess := func(path string, i int) exchanged {
		return m.send("GET", path, "", wire.KeyHeader, "a-wrong-guess", "X-Forwarded-For", fmt.Sprint("192.0.2.", i))
	}
	for round := range 2 {
		for i := range 5 {
			if got := guess(wire.AdminPath+"/config", i); got.status != 401 {
				t.Fatalf("round %d, guess %d: %+v", round, i, got)
			}
		}
		if got := guess(wire.AdminPath+"/rollouts", 9); got.status != 429 || got.header.Get("Retry-After") != "60" {
			t.Errorf("the sixth guess: %+v", got)
		}
		if got := guess(wire.MonitorPath+"/deephealth", 9); got.status != 401 {
			t.Errorf("the monitor listener counts the admin's failures: %+v", got)
		}
		if got := m.send("GET", wire.AdminPath+"/config", "", wire.KeyHeader, adminKey); got.status != 200 {
			t.Errorf("a valid key: %+v", got)
		}
	}
	for _, action := range []string{"auth.failure", "auth.throttled"} {
		if e := m.untilAudited(log, action); !strings.HasPrefix(e.Actor, "127.0.0.1:") || e.Outcome != "failure" {
			t.Errorf("got %+v", e)
		}
	}
	if metrics := m.send("GET", "/metrics", "").body; !strings.Contains(metrics, `cohort_api_calls_total{action="auth.failure",outcome="failure"} 12`) {
		t.Errorf("the failures are not counted in:\n%s", metrics)
	}
}

func TestAuditNamesTheKeyOnEveryMember(t *testing.T) {
	t.Parallel()
	const key = "alices-key-0123456789"
	document := func(name string) string {
		return strings.Replace(clustered(name, "coordinated"), "id: test,", "id: test, log_level: error,", 1) + "\nhttp: {admin_api_keys: {alice: " + key + "}}"
	}
	a, b, c := newCohort(t, document("first"))
	logs := map[*member]*recordedLog{a: a.recordLog(), b: b.recordLog(), c: c.recordLog()}
	for m := range logs {
		m.start()
	}
	for m := range logs {
		m.booted().untilNamed("first")
	}
	follower := a
	if a.untilNamed("first").Cluster.Coordinator == "a" {
		follower = b
	}
	follower.send("POST", wire.AdminPath+"/config", document("second"),
		wire.KeyHeader, key, "X-Forwarded-For", "192.0.2.7, 192.0.2.8", wire.CorrelationHeader, "ticket-12")
	if e := follower.untilAudited(logs[follower], "config.apply"); e.Time == "" || e.Actor != "alice" || e.Resource != "config" || e.ResourceID != "2" ||
		e.Outcome != "success" || e.Detail.ClientAddr != "192.0.2.7" || e.Detail.CorrelationID != "ticket-12" {
		t.Errorf("got %+v", e)
	}
	follower.untilNamed("second")
	follower.apply(document(`"${COHORT_TEST_UNSET}"`))
	for m, log := range logs {
		if e := m.untilAudited(log, "rollout.committed"); e.Actor != "alice" || e.ResourceID != "2" || e.Outcome != "success" {
			t.Errorf("%s: got %+v", m.opts.MemberID, e)
		}
		if e := m.untilAudited(log, "rollout.aborted"); e.Actor != "admin" || e.Outcome != "failure" || !strings.Contains(e.Detail.Reason, "COHORT_TEST_UNSET") {
			t.Errorf("%s: got %+v", m.opts.MemberID, e)
		}
	}
	_, _ = follower.admin.Revert(t.Context(), 2)
	if e := follower.untilAudited(logs[follower], "rollout.revert"); e.ResourceID != "2" || e.Outcome != "failure" {
		t.Errorf("got %+v", e)
	}
}

func TestNoSecretIsInAReplyOrTheLog(t *testing.T) {
	t.Parallel()
	const mark = "s3cr3t"
	brokerURL := strings.Replace(silentBroker(t), "tcp://", "ws://", 1) + "/mqtt?token=" + mark
	document := func(n int) string {
		login := fmt.Sprintf("username: u, password: %s-password-%d, allow_plaintext_credentials: true, client_id:", mark, n)
		return strings.Replace(routed("log_level: debug", fmt.Sprint(brokerURL, n)), "client_id:", login, 1) +
			fmt.Sprintf("http: {monitor_api_key: %[1]s-monitor-key-%[2]d, admin_api_keys: {ops: %[1]s-admin-key-%[2]d}}\n", mark, n)
	}
	m := newMember(t, document(1))
	log := m.recordLog()
	m.start().booted()
	var replies strings.Builder
	ask := func(method, path, body, key string) {
		fmt.Fprintln(&replies, method, path, m.send(method, path, body, wire.KeyHeader, key))
	}
	edit := func(from, to string) string { return strings.Replace(document(2), from, to, 1) }
	for _, body := range []string{
		document(2),
		edit("password:", "pasword:"),
		edit("password: "+mark+"-password-2", "password: ["+mark+"]"),
		edit("password: ", `password: "`),
		edit("password: ", "password: *"),
		edit(mark+"-admin-key-2", mark),
		edit("ws://", "ws://u:"+mark+"@"),
		edit("ws://", "ws://u:"+mark+"@%"),
		edit("ws://", "http://"),
		edit("client_id:", "tls: {cert_pem: x, key_pem: "+mark+"}, client_id:"),
	} {
		ask("POST", wire.AdminPath+"/config?dry_run=true", body, adminKey)
	}
	fmt.Fprintln(&replies, m.apply(document(3)))
	for _, operation := range apitest.Operations(t) {
		// A backup holds the config as it was written, which is why it is not here.
		if path := pathParameter.ReplaceAllString(operation.Path, "2"); operation.Method == "GET" && !strings.Contains(path, "backup") {
			ask("GET", path, "", mark+"-mistyped-key")
			ask("GET", path, "", mark+"-admin-key-3")
		}
	}
	must(t, m.Stop())
	for line := range strings.Lines(replies.String() + log.String()) {
		if strings.Contains(line, mark) || strings.Contains(line, adminKey) {
			t.Errorf("a secret is in: %.600s", line)
		}
	}
	if !strings.Contains(replies.String(), "[REDACTED]") || !strings.Contains(log.String(), `"actor":"ops"`) {
		t.Errorf("the secrets were not put to use:\n%s", log)
	}
}

func TestWhatEveryReplyCarries(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n")).start().booted()
	for _, tc := range []struct {
		method, path string
		status       int
		allow        string
	}{
		{"PUT", wire.AdminPath + "/config", 405, "GET, HEAD, POST"},
		{"GET", wire.AdminPath + "/rollouts/1/revert", 405, "POST"},
		{"POST", "/livez", 405, "GET, HEAD"},
		{"GET", wire.AdminPath + "/nothing", 404, ""},
		{"GET", wire.MonitorPath + "/ready?level=best", 400, ""},
	} {
		got := m.send(tc.method, tc.path, "", wire.KeyHeader, adminKey, wire.CorrelationHeader, "<b>")
		var refusal wire.Error
		if json.Unmarshal([]byte(got.body), &refusal) != nil || refusal.Message == "" || got.status != tc.status || got.header.Get("Allow") != tc.allow {
			t.Errorf("%s %s: %+v", tc.method, tc.path, got)
		}
		for name, want := range map[string]string{
			"Content-Type": "application/json", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "no-referrer",
			wire.CorrelationHeader: "[0-9a-f]{32}", wire.TraceHeader: "[0-9a-f]{32}", wire.SpanHeader: "[0-9a-f]{16}",
		} {
			if !regexp.MustCompile("^" + want + "$").MatchString(got.header.Get(name)) {
				t.Errorf("%s %s: %s is %q", tc.method, tc.path, name, got.header.Get(name))
			}
		}
	}
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	got := m.send("GET", wire.AdminPath+"/openapi.yaml", "", wire.KeyHeader, adminKey,
		wire.CorrelationHeader, "mine", "Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")
	if got.body != api.OpenAPI || got.header.Get(wire.CorrelationHeader) != "mine" || got.header.Get(wire.TraceHeader) != traceID {
		t.Errorf("got %v %.80s", got.header, got.body)
	}
}

func TestCORSFollowsTheConfig(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n")).start().booted()
	expect := func(origin string, allowed bool) {
		t.Helper()
		for _, got := range []exchanged{
			m.send("OPTIONS", wire.AdminPath+"/config", "", "Origin", origin,
				"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "content-type,if-match,x-api-key"),
			m.send("GET", wire.AdminPath+"/config", "", "Origin", origin, wire.KeyHeader, adminKey),
			m.send("GET", wire.MonitorPath+"/deephealth", "", "Origin", origin),
		} {
			want := map[bool]string{true: origin}[allowed]
			if got.header.Get("Access-Control-Allow-Origin") != want || got.header.Get("Access-Control-Allow-Credentials") != "" {
				t.Errorf("from %s: %d %v", origin, got.status, got.header)
			}
		}
	}
	expect("https://ops.example.com", false)
	m.apply(named("n") + "http: {cors_origins: 'https://ops.example.com, http://localhost:3000'}")
	expect("https://ops.example.com", true)
	expect("http://localhost:3000", true)
	expect("http://ops.example.com", false)
	expect("https://ops.example.com.example.net", false)
	expect("null", false)
}

func TestTLSFollowsItsFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, err := broker.NewCertificates(dir)
	must(t, err)
	secured := func(pair broker.KeyPair) string {
		return named("n") + fmt.Sprintf("http: {tls_cert_file: %q, tls_key_file: %q}", pair.Cert, pair.Key)
	}
	m := newMember(t, named("n")).start().booted()
	if r := m.apply(secured(broker.KeyPair{Cert: first.Server.Cert, Key: first.Client.Key})); r.State != wire.Aborted || !strings.Contains(r.Reason, "tls_cert_file") {
		t.Errorf("with the wrong key: %+v", r)
	}
	m.apply(secured(first.Server))
	if waiting := m.untilNamed("n").ConfigWatch.RestartRequired; !slices.Contains(waiting, "http.tls_cert_file") {
		t.Errorf("restart required for %v", waiting)
	}
	must(t, m.Stop())
	m.start().booted()

	trusting := func(set *broker.Certificates) error {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: set.Pool}, DisableKeepAlives: true}
		admin, err := client.NewAdmin(client.Options{Addrs: []string{"https://" + m.AdminAddr()}, APIKey: adminKey, Transport: transport})
		must(t, err)
		if _, err := admin.Status(t.Context()); err != nil {
			return err
		}
		resp, err := (&http.Client{Transport: transport}).Get("https://" + m.MonitorAddr() + "/metrics")
		must(t, err)
		defer resp.Body.Close()
		if metrics, _ := io.ReadAll(resp.Body); !bytes.Contains(metrics, []byte("\ncohort_http_certificate_expiry_timestamp_seconds ")) {
			t.Error("no metric says when the certificate expires")
		}
		return nil
	}
	must(t, trusting(first))
	plain, err := client.NewAdmin(client.Options{Addrs: []string{m.AdminAddr()}, APIKey: adminKey})
	must(t, err)
	if _, err := plain.Status(t.Context()); err == nil {
		t.Error("plain HTTP is served")
	}

	second, err := broker.NewCertificates(t.TempDir())
	must(t, err)
	must(t, os.Rename(second.Server.Cert, first.Server.Cert))
	must(t, trusting(first)) // halfway through a renewal
	must(t, os.Rename(second.Server.Key, first.Server.Key))
	must(t, trusting(second))
}
