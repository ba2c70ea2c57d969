package http_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	transport "github.com/cohort-bridge/cohort/dataplane/http"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

const (
	key      = "a-key-of-16-characters"
	messages = "/transport/http/receivers/in/messages"
	events   = "/transport/http/senders/out/events"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func side(options string) transporttest.Side {
	return transporttest.Side{Entry: "transport: http, options: {" + options + "}"}
}

func receiving(options string) string {
	return transporttest.Document(side(options), transporttest.Side{}, "out", "")
}

func sending(options string) string {
	return transporttest.Document(transporttest.Side{}, side(options), "out", "")
}

// envelope is a posted body, and the data of an event.
type envelope struct {
	ID      string            `json:"id,omitempty"`
	Subject string            `json:"subject"`
	Payload json.RawMessage   `json:"payload,omitempty"`
	Base64  []byte            `json:"payload_base64,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// caller is a client of one listener.
type caller struct {
	*http.Client
	address string
}

func newCaller(t testing.TB) caller {
	c := caller{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}, ports.MustReserve()}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

// call takes headers as names and values in turn.
func (c caller) call(ctx context.Context, method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	r := must(http.NewRequestWithContext(ctx, method, "http://"+c.address+path, body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return c.Do(r)
}

// answer gives the status and the body as one text.
func answer(r *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer r.Body.Close()
	body, _ := io.ReadAll(r.Body)
	return fmt.Sprintf("%d %s", r.StatusCode, bytes.TrimSpace(body))
}

const accepted = `200 {"status":"accepted"}`

func (c caller) post(ctx context.Context, body string, headers ...string) string {
	return answer(c.call(ctx, http.MethodPost, messages, strings.NewReader(body), headers...))
}

// follow reads one stream to its end.
func (c caller) follow(ctx context.Context, each func(line []byte), headers ...string) {
	r, err := c.call(ctx, http.MethodGet, events, nil, headers...)
	if err != nil {
		return
	}
	defer r.Body.Close()
	lines := bufio.NewScanner(r.Body)
	for lines.Buffer(make([]byte, 64<<10), 1<<22); r.StatusCode == http.StatusOK && lines.Scan(); {
		each(lines.Bytes())
	}
}

// collect follows the stream, again whenever it ends, for the rest of the test.
func (c caller) collect(t *testing.T, headers ...string) func() []transporttest.Message {
	var mu sync.Mutex
	var got []transporttest.Message
	var reader sync.WaitGroup
	reader.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			c.follow(t.Context(), func(line []byte) {
				var e envelope
				if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok && json.Unmarshal(data, &e) == nil {
					mu.Lock()
					defer mu.Unlock()
					got = append(got, transporttest.Message{Payload: append(e.Base64, e.Payload...), Headers: e.Headers})
				}
			}, headers...)
		}
	})
	t.Cleanup(reader.Wait)
	return func() []transporttest.Message {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clip(got)
	}
}

type fixture struct {
	*planetest.Bridge
	caller
	probe *transporttest.Probe
}

func newFixture(t testing.TB) fixture {
	probe := new(transporttest.Probe)
	f := fixture{planetest.New(t, transport.Transport(), probe.Transport()), newCaller(t), probe}
	f.Reopen(func(o *dataplane.Options) { o.TransportAddr = f.address })
	return f
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	status, words, _ := strings.Cut(want, " ")
	if !strings.HasPrefix(got, status) || !strings.Contains(got, words) {
		t.Errorf("got %.200s, want %s", got, want)
	}
}
