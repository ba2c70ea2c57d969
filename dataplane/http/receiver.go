package http

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// receiver is one version of a receiver's settings.
type receiver struct {
	listener.Receiver
	*ReceiverOptions
	at  place
	key *apiKey
}

func (e *receiver) Connect(_ context.Context, link dataplane.Link) (dataplane.Conn, error) {
	in, running := listener.Inherit[*inbox](link)
	if !running {
		in = &inbox{door: listener.NewDoor()}
	}
	in.settings.Store(e)
	in.door.Remember(e.DedupWindow)
	if !running {
		var err error
		if in.unmount, err = e.at.mount(in); err != nil {
			return nil, err
		}
	}
	return listener.NewSource(in, in.door, link.Inlet), nil
}

// inbox serves a receiver's path.
type inbox struct {
	settings atomic.Pointer[receiver]
	door     *listener.Door
	unmount  func(context.Context)
	draining atomic.Bool
}

func (in *inbox) Drain() { in.draining.Store(true) }

func (in *inbox) Release(ctx context.Context) {
	in.door.Abandon()
	in.unmount(ctx)
}

var accepted = []byte(`{"status":"accepted"}` + "\n")

func (in *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e := in.settings.Load()
	if e.key != nil && !e.key.admits(presentedKey(r)) {
		refuseKey(w)
		return
	}
	if !isPlainJSON(r.Header) {
		refuse(w, http.StatusUnsupportedMediaType, "send uncompressed JSON, with Content-Type: "+jsonType)
		return
	}
	claim := in.door.Claim()
	defer claim.Release()
	m, err := readMessage(w, r, int64(e.MaxBodySize), &claim)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over max_body_size, which is %d bytes", e.MaxBodySize))
		return
	}
	if _, malformed := errors.AsType[envelopeError](err); malformed {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if err == nil {
		key := applyRequestHeaders(&m, r.Header)
		err = in.door.Offer(r.Context(), m, key, e.MaxDispatchDuration)
	}
	if in.draining.Load() || e.tooOld(r) {
		w.Header().Set("Connection", "close")
	}
	switch {
	case err == nil:
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(accepted) // a client that has gone sends again
	case errors.Is(err, listener.ErrOverdue):
		refuse(w, http.StatusGatewayTimeout, err.Error()+": send it again with the same Idempotency-Key")
	default:
		turnAway(w, err)
	}
}

func isPlainJSON(h http.Header) bool {
	if encoding := h.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return false
	}
	given := h.Get("Content-Type")
	if given == "" || given == jsonType {
		return true
	}
	kind, _, _ := mime.ParseMediaType(given) // an error leaves it empty
	return kind == jsonType || strings.HasSuffix(kind, "+json")
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func readMessage(w http.ResponseWriter, r *http.Request, limit int64, claim *listener.Claim) (dataplane.Message, error) {
	if r.ContentLength > limit {
		return dataplane.Message{}, &http.MaxBytesError{Limit: limit}
	}
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(claimingReader{http.MaxBytesReader(w, r.Body, limit), claim}); err != nil {
		return dataplane.Message{}, fmt.Errorf("read the body: %w", err)
	}
	return decodeEnvelope(body.Bytes())
}

type claimingReader struct {
	io.Reader
	claim *listener.Claim
}

func (r claimingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	return n, cmp.Or(r.claim.Grow(n), err)
}

// carriedHeaders are the request headers that become a message's.
var carriedHeaders = [...]struct{ from, to string }{
	{"Idempotency-Key", dataplane.ReservedPrefix + "idempotency-key"},
	{"X-Dedup-Id", dataplane.ReservedPrefix + "dedup-id"},
	{"X-Ordering-Key", dataplane.ReservedPrefix + "ordering-key"},
	{"Traceparent", "traceparent"},
	{"Tracestate", "tracestate"},
}

// applyRequestHeaders adds to a message what its request says of it, and returns its idempotency key.
func applyRequestHeaders(m *dataplane.Message, h http.Header) listener.Key {
	for _, carried := range carriedHeaders {
		if value := h.Get(carried.from); value != "" {
			m.Headers = append(m.Headers, dataplane.Header{Name: carried.to, Value: value})
		}
	}
	key := cmp.Or(h.Get("Idempotency-Key"), h.Get("X-Dedup-Id"))
	if key == "" {
		return listener.Key{}
	}
	m.ID = cmp.Or(m.ID, key) // by which an outbox knows a repeat that reached another member
	return sha256.Sum256([]byte(key))
}
