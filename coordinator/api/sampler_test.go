package api_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// lockable is a member whose state cannot be read while its lock is held.
type lockable struct {
	observer
	lock      chan struct{}
	observing atomic.Int32
}

func (l *lockable) Observe() api.Snapshot {
	l.observing.Add(1)
	defer l.observing.Add(-1)
	l.lock <- struct{}{}
	<-l.lock
	return l.observer.Observe()
}

// inMemory serves a monitor without sockets, so that a test's clock can be virtual.
func inMemory(member *lockable, log *slog.Logger) func(path, key, from string) *httptest.ResponseRecorder {
	handler := api.NewMonitorServer(api.Options{Observer: member, Keys: member, Logger: log}).Handler
	return func(path, key, from string) *httptest.ResponseRecorder {
		reply, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		req.Header.Set("X-API-Key", key)
		req.RemoteAddr = from + ":1234"
		handler.ServeHTTP(reply, req)
		return reply
	}
}

func wellMember() *lockable {
	well := frozen{Phase: api.Running, Plane: plane(true, true, true), Config: new(config.Config)}
	return &lockable{observer: observer{well}, lock: make(chan struct{}, 1)}
}

func TestAWedgedMemberFailsEveryProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		member := wellMember()
		get := inMemory(member, slog.New(slog.DiscardHandler))
		expect := func(when, path string, status int, text string, within time.Duration) {
			began := time.Now()
			reply := get(path, monitorKey, "127.0.0.1")
			if took := time.Since(began); reply.Code != status || !strings.Contains(reply.Body.String(), text) || took > within {
				t.Errorf("%s: %s got %d %.200s after %s", when, path, reply.Code, reply.Body, took)
			}
		}
		member.lock <- struct{}{}
		expect("before the first observation", "/livez", 503, "unavailable", 3*time.Second)
		<-member.lock
		synctest.Wait()
		expect("when well", "/livez", 200, "ok", 0)

		member.lock <- struct{}{}
		expect("with a recent observation", "/readyz", 200, "ok", time.Second)
		time.Sleep(3 * time.Second)
		for path, text := range map[string]string{
			"/livez": "unavailable", "/readyz": "unavailable", "/startupz": "unavailable",
			"/api/v1/monitor/health": "unavailable", "/api/v1/monitor/live": "terminal", "/api/v1/monitor/ready": "not ready",
			"/api/v1/monitor/ready?level=live": "not_ready", "/api/v1/monitor/deephealth": "wedged", "/api/v1/monitor/topology": "wedged",
		} {
			expect("when wedged", path, 503, text, 0)
		}
		expect("when wedged", "/metrics", 200, "\ncohort_live 0\n", 0)
		if stuck := member.observing.Load(); stuck != 1 {
			t.Errorf("%d observations are waiting, want 1", stuck)
		}
		<-member.lock
		synctest.Wait()
		expect("once free", "/livez", 200, "ok", 0)

		// A member that is only slow, and seldom probed, is not taken for wedged.
		time.Sleep(time.Minute)
		member.lock <- struct{}{}
		time.AfterFunc(2*time.Second, func() { <-member.lock })
		expect("when slow", "/livez", 200, "ok", 2*time.Second)
	})
}

func TestThrottleIsPerAddressAndEndsAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		get := inMemory(wellMember(), slog.New(slog.NewTextHandler(&log, nil)))
		guess := func(from string) int { return get("/api/v1/monitor/routes", "wrong", from).Code }
		const guesses = 1000
		for range guesses - 3 {
			guess("127.0.0.1")
		}
		if same, other := guess("127.0.0.1"), guess("127.0.0.2"); same != 429 || other != 401 {
			t.Errorf("the same address got %d, and another %d", same, other)
		}
		time.Sleep(time.Minute)
		if status := guess("127.0.0.1"); status != 401 {
			t.Errorf("after a minute: %d", status)
		}
		if lines := strings.Count(log.String(), "\n"); lines != 101 || !strings.Contains(log.String(), "refusals_not_audited=899") {
			t.Errorf("%d guesses left %d lines, or the rest were not counted", guesses, lines)
		}
	})
}
