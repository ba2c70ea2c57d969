// Package sidecar answers a local supervisor's probes from another process than
// the member's, so that a frozen member gets a quick 503 and not a timeout.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const (
	samplePause   = time.Second
	sampleTimeout = 1500 * time.Millisecond
	// ioTimeout bounds each of reading a request and writing its reply.
	ioTimeout      = 500 * time.Millisecond
	maxConnections = 4
	maxHeaders     = 16
)

// Member is asked how it is. Each check returns why it fails, or nil.
type Member struct {
	Live, Ready func(context.Context) error
}

// observation is what the last sample found.
type observation struct {
	at          time.Time
	live, ready bool
	// started stays set once the member has been ready.
	started bool
}

// Sidecar serves /startup, /live and /ready.
type Sidecar struct {
	listener net.Listener
	last     atomic.Pointer[observation]
}

// Listen binds addr, which must be a loopback address.
func Listen(addr string) (*Sidecar, error) {
	if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback IP address and port, such as 127.0.0.1:18181: other hosts can probe the member's own /livez and /readyz", addr)
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{listener: listener}
	s.last.Store(new(observation))
	return s, nil
}

// Addr is where the sidecar is bound, and the only Host that it answers.
func (s *Sidecar) Addr() string { return s.listener.Addr().String() }

// Serve samples the member and answers probes until ctx ends. A probe never causes a sample.
func (s *Sidecar) Serve(ctx context.Context, member Member, log *slog.Logger) error {
	server := &http.Server{
		Handler: http.HandlerFunc(s.answer), ReadTimeout: ioTimeout, WriteTimeout: ioTimeout,
		MaxHeaderBytes:               1, // net/http adds 4 KiB
		DisableGeneralOptionsHandler: true,
	}
	server.SetKeepAlivesEnabled(false)
	var sampling sync.WaitGroup
	defer sampling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sampling.Go(func() {
		s.watch(ctx, member, log)
		_ = server.Close() // only the listener could fail to close
	})
	if err := server.Serve(netutil.LimitListener(s.listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Sidecar) watch(ctx context.Context, member Member, log *slog.Logger) {
	for {
		last := s.last.Load()
		now, cause := observe(ctx, member)
		now.started = last.started || now.ready
		s.last.Store(&now)
		if ctx.Err() == nil && (last.at.IsZero() || now.live != last.live || now.ready != last.ready) {
			log.Info("observed the member", "live", now.live, "ready", now.ready, "cause", cause)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(samplePause):
		}
	}
}

func observe(ctx context.Context, member Member) (now observation, cause error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sampleTimeout, fmt.Errorf("no answer in %s", sampleTimeout))
	defer cancel()
	if cause = member.Live(ctx); cause == nil {
		cause = member.Ready(ctx)
		now.live, now.ready = true, cause == nil
	}
	now.at = time.Now()
	return now, cause
}

func (s *Sidecar) answer(w http.ResponseWriter, r *http.Request) {
	now := s.last.Load()
	passed, known := map[string]bool{"/startup": now.started && now.live, "/live": now.live, "/ready": now.ready}[r.RequestURI]
	code, status := http.StatusOK, "ok"
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		code, status = http.StatusMethodNotAllowed, "error"
	case r.Host != s.Addr() || !plain(r):
		code, status = http.StatusBadRequest, "error"
	case !known:
		code, status = http.StatusNotFound, "error"
	case !passed || time.Since(now.at) > wire.MaxObservationAge:
		code, status = http.StatusServiceUnavailable, "unavailable"
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	fmt.Fprintf(w, "{\"status\":%q}\n", status)
}

// plain reports whether a request is as a local supervisor sends it: direct, with no body and no header twice.
func plain(r *http.Request) bool {
	for name, values := range r.Header {
		if len(values) > 1 || name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return false
		}
	}
	return r.ContentLength == 0 && len(r.Header) < maxHeaders // Host is the one more
}
