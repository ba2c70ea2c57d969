package api_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/apitest"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

const monitorKey = "monitor-key-0123456789"

// frozen is a member that stays as it is.
type frozen api.Snapshot

func (f frozen) Observe() api.Snapshot { return api.Snapshot(f) }
func (frozen) Keys() []api.Key         { return []api.Key{api.NewKey("monitor", api.ScopeMonitor, monitorKey)} }

type observer struct{ frozen }

func (o observer) Phase() api.Phase { return o.frozen.Phase }

func monitorOf(t *testing.T, now api.Snapshot) func(path string) (int, string) {
	now.Config = new(config.Config)
	member := observer{frozen(now)}
	server := httptest.NewServer(api.NewMonitorServer(api.Options{Observer: member, Keys: member, Tally: api.NewTally(), Logger: slog.New(slog.DiscardHandler)}).Handler)
	t.Cleanup(server.Close)
	return func(path string) (int, string) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		req.Header.Set("Authorization", "Bearer "+monitorKey)
		resp, err := apitest.Transport(t, server.Client().Transport).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(body)
	}
}

func plane(connected, subscribed, routed bool) dataplane.Status {
	return dataplane.Status{
		Sessions: []dataplane.SessionStatus{{ID: "up", Connected: true, Ready: true}, {ID: "s", Connected: connected, Ready: subscribed}},
		Routes:   []dataplane.RouteStatus{{ID: "r", Ready: routed}},
	}
}

// exclusive has a session that this member does not run.
func exclusive(role dataplane.Role, owner string) dataplane.Status {
	status := plane(false, false, false)
	status.Role, status.Sessions[1].Exclusive, status.Sessions[1].Owner, status.Routes[0].Standby = role, true, owner, true
	return status
}

func edited(edit func(*dataplane.Status)) dataplane.Status {
	status := plane(true, true, true)
	edit(&status)
	return status
}

func TestProbes(t *testing.T) {
	const v1 = "/api/v1/monitor"
	paths := []string{v1 + "/health", v1 + "/live", v1 + "/ready", v1 + "/deephealth", "/livez", "/readyz", "/startupz",
		v1 + "/ready?level=running", v1 + "/ready?level=connected", v1 + "/ready?level=subscribed"}
	for name, tc := range map[string]struct {
		phase api.Phase
		plane dataplane.Status
		level string
		// passes has a y for each path that answers 200.
		passes string
	}{
		"forming":      {api.Starting, dataplane.Status{}, "live", "-y--y-----"},
		"empty":        {api.Running, dataplane.Status{}, "running", "yy--y-yy--"},
		"broker down":  {api.Running, plane(false, false, false), "running", "yy--y-yy--"},
		"unsubscribed": {api.Running, plane(true, false, false), "connected", "yy--y-yyy-"},
		"stalled":      {api.Running, plane(true, true, false), "subscribed", "yy--y-yyyy"},
		"well":         {api.Running, plane(true, true, true), "full", "yyyyyyyyyy"},
		"standby":      {api.Running, exclusive(dataplane.Standby, "other"), "subscribed", "yy--yyyyyy"},
		"no owner":     {api.Running, exclusive(dataplane.Standby, ""), "running", "yy--y-yy--"},
		"owns others":  {api.Running, exclusive(dataplane.Active, "other"), "full", "yyyyyyyyyy"},
		"stopped":      {api.Running, edited(func(s *dataplane.Status) { s.Paused = true }), "live", "-y--y-y---"},
		"memory full":  {api.Running, edited(func(s *dataplane.Status) { s.Sessions[0].MemoryFull = true }), "subscribed", "yy--y-yyyy"},
		"DLQ full":     {api.Running, edited(func(s *dataplane.Status) { s.DeadLetterError = "full" }), "subscribed", "yy--y-yyyy"},
		"draining":     {api.Draining, plane(true, true, true), "live", "-y--y-y---"},
		"failed":       {api.Failed, plane(true, true, true), "live", "----------"},
	} {
		t.Run(name, func(t *testing.T) {
			get := monitorOf(t, api.Snapshot{Phase: tc.phase, Plane: tc.plane, Member: coordinator.Status{RunningVersion: 1}})
			for i, path := range paths {
				want := map[byte]int{'y': http.StatusOK, '-': http.StatusServiceUnavailable}[tc.passes[i]]
				if status, body := get(path); status != want {
					t.Errorf("%s: %d %s, want %d", path, status, body, want)
				}
			}
			if _, body := get(v1 + "/deephealth"); !strings.Contains(body, `"level":"`+tc.level+`"`) {
				t.Errorf("want level %s in %s", tc.level, body)
			}
			if status, _ := get(v1 + "/ready?level=perfect"); status != http.StatusBadRequest {
				t.Errorf("an unknown level got %d", status)
			}
		})
	}
}

func TestABadTrialLeavesMembersInTheLoadBalancer(t *testing.T) {
	trial := api.Snapshot{Phase: api.Running, Plane: plane(false, false, false), Member: coordinator.Status{RunningVersion: 2, Standing: coordinator.Trial}}
	draining, failingDisk := trial, trial
	draining.Phase, failingDisk.StorageError = api.Draining, "no space"
	for _, tc := range []struct {
		now  api.Snapshot
		path string
		want int
	}{{trial, "/readyz", 200}, {trial, "/api/v1/monitor/ready", 503}, {draining, "/readyz", 503}, {failingDisk, "/readyz", 503}} {
		if status, body := monitorOf(t, tc.now)(tc.path); status != tc.want {
			t.Errorf("%s of %+v: %d %s, want %d", tc.path, tc.now, status, body, tc.want)
		}
	}
}

func TestMetrics(t *testing.T) {
	route := dataplane.RouteStatus{ID: `a"b`, InFlight: 3, Received: 10, Delivered: 7}
	route.Latency.Sum = 2 * time.Minute
	route.Latency.Buckets[0], route.Latency.Buckets[1], route.Latency.Buckets[len(dataplane.LatencyBounds)] = 4, 2, 1
	latest := rollout.Rollout{Generation: 5, State: rollout.Staging}
	latest.Ballot[0], latest.Ballot[1] = rollout.Vote{Member: "a", Acked: true}, rollout.Vote{Member: "b"}

	status, body := monitorOf(t, api.Snapshot{
		Phase: api.Running, Plane: dataplane.Status{Routes: []dataplane.RouteStatus{route, {ID: "other"}}},
		Member: coordinator.Status{Rollout: latest, Outcomes: []fsm.Outcome{{State: rollout.Aborted, Cause: rollout.CauseNack, Count: 2}}},
	})("/metrics")
	for _, want := range []string{
		`cohort_rollout_state{state="staging"} 1`,
		`cohort_rollout_state{state="committed"} 0`,
		`cohort_rollout_acks 1`,
		`cohort_rollout_epoch_members 2`,
		`cohort_rollouts_resolved_total{outcome="aborted",reason="nack"} 2`,
		`cohort_route_in_flight{route="a\"b"} 3`,
		`cohort_route_delivered_total{route="a\"b"} 7`,
		`cohort_route_latency_seconds_bucket{route="a\"b",le="0.001"} 6`,
		`cohort_route_latency_seconds_bucket{route="a\"b",le="30"} 6`,
		`cohort_route_latency_seconds_count{route="a\"b"} 7`,
		`cohort_route_latency_seconds_sum{route="a\"b"} 120`,
		`# TYPE go_goroutines gauge`,
	} {
		if status != http.StatusOK || !strings.Contains(body, "\n"+want+"\n") {
			t.Errorf("status %d, and no line %s", status, want)
		}
	}
}
