package http_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	transport "github.com/cohort-bridge/cohort/dataplane/http"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
)

func TestConformance(t *testing.T) {
	guarded := func(c caller) transporttest.Side {
		s := side("api_key: " + key)
		s.TransportAddr = c.address
		return s
	}
	transporttest.Run(t, transporttest.Subject{
		Transport: transport.Transport(),
		Source: func(t *testing.T) transporttest.Source {
			c := newCaller(t)
			return transporttest.Source{Side: guarded(c), Publish: func(ctx context.Context, m transporttest.Message) error {
				e := envelope{Subject: "s", Payload: m.Payload, Headers: m.Headers}
				if !json.Valid(m.Payload) {
					e.Payload, e.Base64 = nil, m.Payload
				}
				if got := c.post(ctx, string(must(json.Marshal(e))), "X-API-Key", key); got != accepted {
					return errors.New(got)
				}
				return nil
			}}
		},
		Destination: func(t *testing.T) transporttest.Destination {
			c := newCaller(t)
			return transporttest.Destination{Side: guarded(c), Received: c.collect(t, "Authorization", "Bearer "+key)}
		},
		Lacks: map[string]string{"poison": "any message can be an event"},
	})
}

// serveMinimal answers at a caller's address until the benchmark ends.
func serveMinimal(b *testing.B, c caller, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler}
	socket := must(net.Listen("tcp", c.address))
	go func() { _ = server.Serve(socket) }()
	b.Cleanup(func() { _ = server.Close() })
}

func BenchmarkBesideMinimalLoop(b *testing.B) {
	b.Run("receiver", transporttest.Race{Small: 20_000, Large: 4000, Lane: receiverLane}.Run)
	b.Run("sse", transporttest.Race{Small: 200_000, Large: 5000, Lane: eventLane}.Run)
}

func receiverLane(b *testing.B, count int, payload []byte) transporttest.Lane {
	const producers = 16
	f, body := newFixture(b), fmt.Sprintf(`{"subject":"s","payload":"%s"}`, payload)
	produce := func() {
		var all sync.WaitGroup
		for range producers {
			all.Go(func() {
				for range count / producers {
					if got := f.post(b.Context(), body); got != accepted {
						b.Error(got)
						return
					}
				}
			})
		}
		all.Wait()
	}
	return transporttest.Lane{
		Bridge: func() { f.Serve(receiving("")); produce(); f.Halt() },
		Minimal: func() {
			var mu sync.Mutex
			var kept []envelope
			serveMinimal(b, f.caller, func(w http.ResponseWriter, r *http.Request) {
				var e envelope
				must(0, json.NewDecoder(r.Body).Decode(&e))
				mu.Lock()
				kept = append(kept, e)
				mu.Unlock()
				w.Header().Set("Content-Type", "application/json")
				must(io.WriteString(w, `{"status":"accepted"}`))
			})
			produce()
		},
	}
}

func eventLane(b *testing.B, count int, payload []byte) transporttest.Lane {
	f, payload := newFixture(b), fmt.Appendf(nil, `"%s"`, payload)
	consume := func() {
		var seen atomic.Int64
		ctx, done := context.WithCancel(b.Context())
		defer done()
		f.follow(ctx, func(line []byte) {
			if bytes.HasPrefix(line, []byte("data:")) && seen.Add(1) == int64(count) {
				done()
			}
		})
		if seen.Load() != int64(count) {
			b.Errorf("%d of %d events came", seen.Load(), count)
		}
	}
	return transporttest.Lane{
		Bridge: func() {
			f.Serve(sending(""))
			var consumer sync.WaitGroup
			consumer.Go(consume)
			for batch := range slices.Chunk(slices.Repeat([]transporttest.Message{{Payload: payload}}, count), 100) {
				f.probe.Offer(batch...)
			}
			consumer.Wait()
			f.Halt()
		},
		Minimal: func() {
			serveMinimal(b, f.caller, func(w http.ResponseWriter, _ *http.Request) {
				for range count {
					must(fmt.Fprintf(w, "event: message\ndata: %s\n\n", must(json.Marshal(envelope{ID: "id", Subject: "s", Payload: payload}))))
				}
			})
			consume()
		},
	}
}
