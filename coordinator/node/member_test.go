package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/apitest"
	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/node"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

const (
	adminKey = "admin-key-0123456789"
	patience = 30 * time.Second
)

// member is a node under test, which can be stopped and started on one directory.
type member struct {
	*node.Node
	t     *testing.T
	opts  node.Options
	admin *client.Admin
}

func newMember(t *testing.T, document string) *member {
	dir := t.TempDir()
	m := &member{t: t, opts: node.Options{
		ConfigFile: filepath.Join(dir, "bridge.yaml"), DataDir: filepath.Join(dir, "data"), MemberID: "a",
		AdminAddr: "127.0.0.1:0", MonitorAddr: "127.0.0.1:0", AdminAPIKey: adminKey,
		Plugins: []dataplane.Plugin{mqtt.Transport()}, Logger: slog.New(slog.DiscardHandler),
	}}
	m.save(document)
	return m
}

// save replaces the member's file as editors do.
func (m *member) save(document string) {
	m.t.Helper()
	must(m.t, os.WriteFile(m.opts.ConfigFile+".new", []byte(document), 0o600))
	must(m.t, os.Rename(m.opts.ConfigFile+".new", m.opts.ConfigFile))
}

func (m *member) start() *member {
	m.t.Helper()
	n, err := node.Start(context.WithoutCancel(m.t.Context()), m.opts)
	must(m.t, err)
	m.t.Cleanup(func() { must(m.t, n.Stop()) })
	m.Node = n
	m.admin = m.as(adminKey)
	return m
}

func (m *member) booted() *member {
	m.t.Helper()
	select {
	case <-m.Booted():
	case <-m.Done():
		m.t.Fatalf("stopped while booting: %v", m.Wait())
	case <-time.After(patience):
		m.t.Fatal("did not boot")
	}
	return m
}

func (m *member) as(key string) *client.Admin {
	admin, err := client.NewAdmin(client.Options{Addrs: []string{m.AdminAddr()}, APIKey: key, Transport: apitest.Transport(m.t, http.DefaultTransport)})
	must(m.t, err)
	return admin
}

func (m *member) post(document string, opts client.PostOptions) (wire.Posted, error) {
	return m.admin.PostConfig(m.t.Context(), []byte(document), opts)
}

// apply posts a document and returns its outcome.
func (m *member) apply(document string) wire.Rollout {
	m.t.Helper()
	posted, err := m.post(document, client.PostOptions{})
	must(m.t, err)
	outcome, err := m.admin.Follow(m.t.Context(), posted.Generation, nil)
	must(m.t, err)
	return outcome
}

// until returns the member's health once it meets a condition.
func (m *member) until(what string, met func(wire.DeepHealth) bool) wire.DeepHealth {
	m.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		status, err := m.admin.Status(m.t.Context())
		if err == nil && met(status.Health) {
			return status.Health
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("gave up waiting until %s: %+v, %v", what, status, err)
		}
	}
}

func (m *member) untilNamed(name string) wire.DeepHealth {
	m.t.Helper()
	return m.until("it runs "+name, func(h wire.DeepHealth) bool { return h.InstanceID == name && !h.ConfigWatch.Degraded })
}

func (m *member) untilReported(reason string) {
	m.t.Helper()
	m.until("it reports "+reason, func(h wire.DeepHealth) bool { return strings.Contains(h.ConfigWatch.Reason, reason) })
}

// request makes a call that the client cannot. Headers come in pairs.
func request(t *testing.T, method, url, body string, headers ...string) (int, string) {
	t.Helper()
	got := exchange(t, method, url, body, headers...)
	return got.status, got.body
}

func exchange(t *testing.T, method, url, body string, headers ...string) exchanged {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+url, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := apitest.Transport(t, http.DefaultTransport).RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return exchanged{resp.StatusCode, resp.Header, string(text)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, status int, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.StatusCode != status || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%+v), want %d and %q", err, refusal, status, text)
	}
}

// named is a bridge with no routes, whose name in health shows which document runs.
func named(name string) string {
	return fmt.Sprintf("bridge: {id: test, instance_id: %s}\n", name)
}

// routed is a bridge with one route, from in/# to out.
func routed(bridge, brokerURL string) string {
	return fmt.Sprintf(`bridge: {id: test, %s}
sessions:
  - id: mqtt
    transport: mqtt
    session_mode: persistent
    options: {session: {broker_url: %q, client_id: bridge, client_id_suffix: hostname}}
receivers: [{id: in, session_id: mqtt, topics: [{topic: "$share/g/in/#", qos: 1}]}]
senders: [{id: out, session_id: mqtt}]
bindings: [{id: forward, sender_id: out, address: out}]
routes: [{id: main, receiver_id: in, bindings: [forward]}]
`, bridge, brokerURL)
}

// silentBroker returns the URL of a port that accepts and never answers.
func silentBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return "tcp://" + listener.Addr().String()
}
