// Package client calls a cohort's admin and monitor APIs.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const (
	// readTimeout is how long a member has to answer a read before the next is tried.
	readTimeout = 3 * time.Second
	// writeTimeout outlasts a member's own wait for a coordinator.
	writeTimeout = 15 * time.Second
	// maxReply is well above the largest config, escaped as JSON.
	maxReply = 64 << 20
)

// Options say where a listener is and how to be let in.
type Options struct {
	// Addrs are HOST:PORT pairs or http(s) URLs of the same listener on one or
	// more members. A call moves on to the next when one cannot answer.
	Addrs  []string
	APIKey string
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
}

// Error is a member's refusal.
type Error struct {
	Addr       string
	StatusCode int
	Body       wire.Error
}

func (e *Error) Error() string { return e.Body.Error() }

// ErrUnavailable wraps the failures of a call that no member could answer.
var ErrUnavailable = errors.New("no member could answer")

// caller sends requests to whichever member answered last.
type caller struct {
	bases     []*url.URL
	key       string
	http      *http.Client
	preferred atomic.Int32
}

func newCaller(opts Options) (*caller, error) {
	if len(opts.Addrs) == 0 {
		return nil, errors.New("no address given")
	}
	c := &caller{key: opts.APIKey, http: &http.Client{
		Transport: opts.Transport,
		// A redirect would carry the key to a host that the caller never named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, addr := range opts.Addrs {
		text := strings.TrimSpace(addr)
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		base, err := url.Parse(text)
		if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
			return nil, fmt.Errorf("address %q is neither HOST:PORT nor an http(s) URL", addr)
		}
		c.bases = append(c.bases, base)
	}
	return c, nil
}

// request is a call that is safe to send twice, unless once is set.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
	timeout      time.Duration
	// answers lists the statuses, beside 2xx, whose body is the reply.
	answers []int
	once    bool
	// stream, unless nil, takes the body of a 200 in place of the JSON decoder.
	stream func(io.Reader) error
}

// call tries each member once and decodes the first reply. A member that is
// down or has no quorum is passed over.
func call[Reply any](ctx context.Context, c *caller, req request) (Reply, error) {
	var failures []error
	first := int(c.preferred.Load())
	for i := range c.bases {
		at := (first + i) % len(c.bases)
		var reply Reply
		err := c.send(ctx, c.bases[at], req, &reply)
		if refusal, ok := errors.AsType[*Error](err); err == nil || ok && refusal.StatusCode < http.StatusInternalServerError {
			c.preferred.Store(int32(at))
			return reply, err
		}
		if ctx.Err() != nil {
			return reply, context.Cause(ctx)
		}
		if req.once && !surelyUnsent(err) {
			return reply, fmt.Errorf("%s may have acted on the request, so it was not repeated: %w", c.bases[at].Host, err)
		}
		failures = append(failures, fmt.Errorf("  %s: %w", c.bases[at].Host, err))
	}
	return *new(Reply), fmt.Errorf("%w:\n%w", ErrUnavailable, errors.Join(failures...))
}

func surelyUnsent(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.StatusCode == http.StatusServiceUnavailable && refusal.Body.Code != ""
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

func (c *caller) send(ctx context.Context, base *url.URL, req request, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, req.timeout, fmt.Errorf("no answer in %s", req.timeout))
	defer cancel()
	target := base.JoinPath(req.path)
	target.RawQuery = req.query.Encode()
	out, err := http.NewRequestWithContext(ctx, req.method, target.String(), bytes.NewReader(req.body))
	if err != nil {
		return err
	}
	maps.Copy(out.Header, req.header)
	if c.key != "" {
		out.Header.Set(wire.KeyHeader, c.key)
	}
	resp, err := c.http.Do(out)
	if err != nil {
		return errors.Unwrap(err) // a *url.Error, which only repeats the address
	}
	defer resp.Body.Close()
	if req.stream != nil && resp.StatusCode == http.StatusOK {
		return req.stream(resp.Body)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return err
	}
	if resp.StatusCode/100 == 2 || slices.Contains(req.answers, resp.StatusCode) {
		if err := json.Unmarshal(body, reply); err != nil {
			return fmt.Errorf("the answer is not Cohort's: %w", err)
		}
		return nil
	}
	refusal := &Error{Addr: base.Host, StatusCode: resp.StatusCode}
	if json.Unmarshal(body, &refusal.Body) != nil || refusal.Body.Message == "" {
		refusal.Body.Message = fmt.Sprintf("%s answered %s: is it the right listener of a Cohort member, and does it need https://?", base.Host, resp.Status)
	}
	return refusal
}

func get(path string) request {
	return request{method: http.MethodGet, path: path, timeout: readTimeout}
}
