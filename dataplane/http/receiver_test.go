package http_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/broker"
)

const plain = `{"subject":"s","payload":1}`

func TestBadRequestsAreNamedAndDeliverNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(receiving("max_body_size: 200, api_key: " + key))
	huge := `{"subject":"` + strings.Repeat("x", 200) + `"}`
	for body, want := range map[string]string{
		``: "400 JSON object", `[]`: "400 JSON object", `{"subject":`: "400 JSON object", `{"payload":1}`: "400 subject is required",
		`{"subject":"s","data":1}`: "400 unknown field", plain + plain: "400 one message at a time", "{\"subject\":\"\xff\"}": "400 UTF-8",
		`{"subject":"s","headers":[]}`: "400 headers", `{"subject":"s","expires_at":"soon"}`: "400 RFC 3339",
		`{"subject":"s","payload":1,"payload_base64":"AA=="}`: "400 not both", huge: "413 200 bytes",
	} {
		expect(t, f.post(t.Context(), body, "X-API-Key", key), want)
	}
	expect(t, f.post(t.Context(), plain), "401 API key")
	expect(t, f.post(t.Context(), plain, "Authorization", "Bearer "+key+"x"), "401 API key")
	expect(t, f.post(t.Context(), plain, "X-API-Key", key, "Content-Type", "text/plain"), "415 application/json")
	expect(t, f.post(t.Context(), plain, "X-API-Key", key, "Content-Encoding", "gzip"), "415 uncompressed")
	ask := func(method, path string, body io.Reader) string {
		return answer(f.call(t.Context(), method, path, body, "X-API-Key", key))
	}
	expect(t, ask(http.MethodPost, messages, io.MultiReader(strings.NewReader(huge))), "413 200 bytes") // of no stated length
	expect(t, ask(http.MethodGet, messages, nil), "405 POST")
	expect(t, ask(http.MethodPost, "/other", nil), "404 path")

	saved := "\uFEFF{\"subject\":\"s\",\r\n\"payload\":{\"n\": 1.50},\"headers\":{\"n\":7,\"x-bridge.route-override\":\"x\"}}\r\n"
	expect(t, f.post(t.Context(), saved, "X-API-Key", key, "Content-Type", "application/json; charset=utf-8", "traceparent", "00-1"), accepted)
	got := f.probe.Received()
	if len(got) != 1 || string(got[0].Payload) != `{"n": 1.50}` || fmt.Sprint(got[0].Headers) != "map[n:7 traceparent:00-1]" {
		t.Errorf("delivered %q", got)
	}
}

func TestIdempotencyKeyCoversAHeldMessageAndASwap(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(receiving("max_dispatch_duration: 10ms"))
	f.probe.Holding.Store(true)
	for range 3 {
		expect(t, f.post(t.Context(), plain, "Idempotency-Key", "a"), "504 may still be delivered")
	}
	f.probe.Holding.Store(false)
	f.Serve(receiving("dedup_window: 2"))
	for _, step := range []struct {
		header, key string
		delivered   int
	}{{"Idempotency-Key", "a", 1}, {"X-Dedup-Id", "b", 2}, {"X-Dedup-Id", "b", 2}, {"Other", "b", 3}, {"X-Dedup-Id", "c", 4}, {"Idempotency-Key", "a", 5}} {
		expect(t, f.post(t.Context(), plain, step.header, step.key), accepted)
		if got := len(f.probe.Received()); got != step.delivered {
			t.Fatalf("%d delivered after %v", got, step)
		}
	}
}

// countingDials returns a function that posts, and the count of connections that it has made.
func (f fixture) countingDials(t *testing.T) (post func(), dials *atomic.Int32) {
	dials = new(atomic.Int32)
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectStart: func(string, string) { dials.Add(1) }})
	return func() { expect(t, f.post(ctx, plain), accepted) }, dials
}

func TestProducersDoNotNoticeChangedOptions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(receiving(""))
	post, dials := f.countingDials(t)
	for round := range 10 {
		var producer sync.WaitGroup
		producer.Go(func() {
			for range 20 {
				post()
			}
		})
		f.Serve(receiving(fmt.Sprint("max_body_size: ", 1000+round)))
		producer.Wait()
	}
	if got := len(f.probe.Received()); got != 200 || dials.Load() != 1 {
		t.Errorf("%d delivered over %d connections", got, dials.Load())
	}
	f.Serve(receiving("max_connection_age: 1ns"))
	for range 3 {
		post()
	}
	if dials.Load() != 3 {
		t.Errorf("%d connections in all, though each is now too old for a second request", dials.Load())
	}
}

func TestPortInUseDoomsATrialAndARemovedReceiverFreesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	without := transporttest.Document(transporttest.Side{}, transporttest.Side{}, "out", "")
	base := f.Serve(without)
	rival := must(net.Listen("tcp", f.address))
	f.Run(receiving(""), dataplane.Trial)
	f.Await("the trial is doomed", func() bool { c := f.Convergence(); return c.Doomed && strings.Contains(c.Reason, "in use") })
	f.Swap(base, dataplane.Final)
	must(0, rival.Close())

	f.Serve(receiving(""))
	expect(t, f.post(t.Context(), plain), accepted)
	f.Serve(without)
	f.Await("the port is closed", func() bool { return strings.Contains(f.post(t.Context(), plain), "refused") })
}

func TestTLSAndARotatedKey(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), t.TempDir()
	certificates := must(broker.NewCertificates(dir))
	f.Reopen(func(o *dataplane.Options) {
		pair := must(tls.LoadX509KeyPair(certificates.Server.Cert, certificates.Server.Key))
		o.CredentialsDir, o.TransportTLS = dir, &tls.Config{Certificates: []tls.Certificate{pair}}
	})
	store := func(password string) {
		must(0, os.WriteFile(filepath.Join(dir, "key.json"), fmt.Appendf(nil, `{"credentials":{"Password":{"Password":%q}}}`, password), 0o600))
	}
	document := receiving(`credentials_uri: "file://key"`)
	store("")
	if _, err := f.Build(document); err == nil {
		t.Error("a file with no key left the receiver open")
	}
	store(key)
	f.Serve(document)
	expect(t, f.post(t.Context(), plain), "400 HTTPS")
	f.Transport.(*http.Transport).DialContext = (&tls.Dialer{Config: &tls.Config{RootCAs: certificates.Pool}}).DialContext
	expect(t, f.post(t.Context(), plain, "X-API-Key", key), accepted)
	store(key + "-2")
	f.Await("the new key is taken", func() bool { return f.post(t.Context(), plain, "X-API-Key", key+"-2") == accepted })
	expect(t, f.post(t.Context(), plain, "X-API-Key", key), "401 API key")
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for document, want := range map[string]string{
		receiving("api_key: short"): "16 characters", receiving("path: hooks"): "slash", receiving("path: /a/../b"): "plain path",
		sending("redirect_endpoint: http"): "none redirects", sending("fail_on_zero_delivery: true, at_most_once_accept_loss: true"): "contradicts",
		strings.Replace(receiving("path: /a"), "receivers: [", "receivers: [{id: b, transport: http, options: {path: /a}}, ", 1): "its own",
	} {
		if _, err := f.Build(document); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
