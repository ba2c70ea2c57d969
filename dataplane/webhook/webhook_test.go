package webhook_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/dataplane/webhook"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/servers"
)

type message = transporttest.Message

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// server takes each request that its verdict, if it has one, does not answer.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	got      []message
	requests []*http.Request
}

func start(t testing.TB, verdict func(w http.ResponseWriter, r *http.Request, body string) (status int)) *server {
	s := new(server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		if verdict != nil {
			if status := verdict(w, r, string(body)); status != 0 {
				http.Error(w, "no: "+r.Header.Get("Authorization"), status)
				return
			}
		}
		m := message{Payload: body, Headers: map[string]string{}}
		for name, values := range r.Header {
			if name, ok := strings.CutPrefix(strings.ToLower(name), "x-message-header-"); ok {
				m.Headers[must(url.PathUnescape(name))] = must(url.PathUnescape(values[0]))
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.got, s.requests = append(s.got, m), append(s.requests, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) received() []message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.got)
}

func side(url, options string) transporttest.Side {
	return transporttest.Side{Entry: fmt.Sprintf("transport: webhook, options: {url: %q, %s}", url, options)}
}

func document(url, options, address, route string) string {
	return transporttest.Document(transporttest.Side{}, side(url, options), address, route)
}

func newBridge(t testing.TB) (*planetest.Bridge, *transporttest.Probe) {
	probe := new(transporttest.Probe)
	return planetest.New(t, webhook.Transport(), probe.Transport()), probe
}

const withToken = "allow_plaintext_credentials: true, bearer_token: "

func guard(_ http.ResponseWriter, r *http.Request, body string) int {
	switch {
	case r.Header.Get("Authorization") != "Bearer right":
		return http.StatusUnauthorized
	case body == "poison":
		return http.StatusUnprocessableEntity
	}
	return 0
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{
		Transport: webhook.Transport(),
		Destination: func(t *testing.T) transporttest.Destination {
			s := start(t, guard)
			link := servers.Link(t, s.Listener.Addr().String())
			right := side("http://"+link.Addr, withToken+"right")
			right.Link, right.Denied = link, new(side("http://"+link.Addr, withToken+"wrong"))
			return transporttest.Destination{Side: right, Received: s.received, Poison: message{Payload: []byte("poison")}}
		},
	})
}

func TestAnswersAreOutagesOrFaultsAndOrderHolds(t *testing.T) {
	t.Parallel()
	for status, outage := range map[int]bool{408: true, 429: true, 500: true, 503: true, 403: true, 302: false, 307: false, 400: false, 404: false, 413: false} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			var refusedAt atomic.Pointer[time.Time]
			s := start(t, func(w http.ResponseWriter, _ *http.Request, body string) int {
				if body != "b" {
					return 0
				}
				if refusedAt.CompareAndSwap(nil, new(time.Now())) {
					w.Header().Set("Retry-After", "1")
					w.Header().Set("Location", "/elsewhere")
					return status
				}
				if waited := time.Since(*refusedAt.Load()); waited < time.Second {
					t.Errorf("sent again after only %s", waited)
				}
				return 0
			})
			bridge, probe := newBridge(t)
			bridge.Serve(document(s.URL+"/?key=hush", "concurrency: 4, "+withToken+"hush", "", "policy: {max_replay_attempts: 1}"))
			probe.Offer(message{Payload: []byte("a")}, message{Payload: []byte("b")}, message{Payload: []byte("c")})
			bridge.Await("all are settled", func() bool { return probe.Acked.Load() == 3 })
			got, letters := "", bridge.DLQ.Letters()
			for i, m := range s.received() {
				if got += string(m.Payload); s.requests[i].RemoteAddr != s.requests[0].RemoteAddr {
					t.Error("the connection was not reused")
				}
			}
			if outage && (got != "abc" || len(letters) != 0) || !outage && (got != "ac" || len(letters) != 1) {
				t.Errorf("delivered %q, dead-lettered %d", got, len(letters))
			}
			if !outage && (!strings.Contains(letters[0].LastError, fmt.Sprint(status)) || strings.Contains(letters[0].LastError, "hush")) {
				t.Errorf("the letter says %q", letters[0].LastError)
			}
		})
	}
}

func TestTextOfAMessageStaysText(t *testing.T) {
	t.Parallel()
	s := start(t, guard)
	bridge, probe := newBridge(t)
	bridge.Serve(document(s.URL+"/a%2Fb/?k=v", withToken+"right", "{to}", ""))
	odd := map[string]string{"to": "//x@y/z?q#f%2e", "authorization": "Bearer wrong", "host": "other", "a: b\r\nc": " 5%\r\nEvil: 1 "}
	for _, to := range []string{"../up", `a\..\b`, s.URL, "a\r\nb"} {
		probe.Offer(message{Headers: map[string]string{"to": to}})
	}
	probe.Offer(message{Headers: odd})
	bridge.Await("all are settled", func() bool { return probe.Acked.Load() == 5 })
	got := s.received()
	if len(got) != 1 || fmt.Sprint(got[0].Headers) != fmt.Sprint(odd) {
		t.Fatalf("delivered %q", got)
	}
	if r := s.requests[0]; r.RequestURI != "/a%2Fb/x@y/z%3Fq%23f%252e?k=v" || "http://"+r.Host != s.URL || r.Header.Get("Evil") != "" {
		t.Errorf("requested %s%s with %v", r.Host, r.RequestURI, r.Header)
	}
}

func TestRefusedCredentialsCanBeMended(t *testing.T) {
	t.Parallel()
	s, dir := start(t, guard), t.TempDir()
	bridge, probe := newBridge(t)
	bridge.Reopen(func(o *dataplane.Options) { o.CredentialsDir = dir })
	store := func(token string) {
		must(0, os.WriteFile(filepath.Join(dir, "hook.json"), fmt.Appendf(nil, `{"credentials":{"Password":{"Password":%q}}}`, token), 0o600))
	}
	beDenied := func() {
		store("expired")
		bridge.Serve(document(s.URL, `allow_plaintext_credentials: true, credentials_uri: "file://hook"`, "", ""))
		probe.Offer(message{})
		bridge.Await("it is denied", func() bool { return strings.Contains(bridge.Route("r").LastError, "401") })
	}
	beDenied()
	bridge.Run(document(s.URL, withToken+"right", "", ""), dataplane.Trial)
	bridge.Await("the trial is not blamed for the old token", func() bool { return bridge.Convergence().Converged && probe.Acked.Load() == 1 })
	beDenied()
	store("right")
	bridge.Await("the file is read again", func() bool { return probe.Acked.Load() == 2 })
}

func TestTrialWithNoTrafficNeedsTheServer(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	bridge, _ := newBridge(t)
	bridge.Serve(document(untrusted.URL, "tls: {insecure_skip_verify: true}", "", ""))
	bridge.Run(document("http://"+ports.MustReserve(), "", "", ""), dataplane.Trial)
	bridge.Await("it says why", func() bool { return strings.Contains(bridge.Convergence().Reason, "refused") })
	bridge.Run(document(untrusted.URL, "", "", ""), dataplane.Trial)
	bridge.Await("the trial is doomed", func() bool { return bridge.Convergence().Doomed })
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	bridge, _ := newBridge(t)
	for text, want := range map[string]string{
		document("127.0.0.1/hush", "", "", ""):                          "https://host/path",
		document("https://u:hush@127.0.0.1", "", "", ""):                "not in the URL",
		document("http://127.0.0.1", "bearer_token: hush", "", ""):      "unencrypted",
		document("https://127.0.0.1", `headers: {A: "hush\n"}`, "", ""): "line break",
		document("https://127.0.0.1", "headers: {host: hush}", "", ""):  "cannot be set",
		document("https://127.0.0.1", "", "https://127.0.0.1/a", ""):    "cannot be a URL",
	} {
		if _, err := bridge.Build(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkBesideMinimalLoop(b *testing.B) {
	transporttest.Race{Small: 10_000, Large: 4000, Lane: func(b *testing.B, count int, payload []byte) transporttest.Lane {
		s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) }))
		b.Cleanup(s.Close)
		bridge, probe := newBridge(b)
		return transporttest.Lane{
			Bridge: func() {
				bridge.Serve(document(s.URL, "", "", ""))
				probe.Offer(slices.Repeat([]message{{Payload: payload}}, count)...)
				bridge.Await("all are acked", func() bool { return probe.Acked.Load() == int64(count) })
				bridge.Halt()
			},
			Minimal: func() {
				for range count {
					must(0, must(s.Client().Post(s.URL, "application/json", bytes.NewReader(payload))).Body.Close()) //nolint:bodyclose // it is
				}
			},
		}
	}}.Run(b)
}

func TestARoutesSendTimeoutReplacesTheSenders(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sender, route string
		atLeast       time.Duration
	}{
		"longer":  {"timeout: 1ms", "policy: {send_timeout: 1500ms}", 1500 * time.Millisecond},
		"shorter": {"timeout: 1h", "policy: {send_timeout: 500ms}", 500 * time.Millisecond},
		"unset":   {"timeout: 500ms", "", 500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, func(_ http.ResponseWriter, r *http.Request, _ string) int {
				<-r.Context().Done()
				return http.StatusServiceUnavailable
			})
			bridge, probe := newBridge(t)
			bridge.Serve(document(s.URL, c.sender, "", c.route))
			offered := time.Now()
			probe.Offer(message{})
			bridge.Await("it gives up and redials", func() bool { return bridge.Session("out").Connects > 1 })
			if waited := time.Since(offered); waited < c.atLeast {
				t.Errorf("it gave up after %s", waited)
			}
		})
	}
}
