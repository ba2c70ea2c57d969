package node_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// expectProbes takes the status of /livez, /readyz and /startupz.
func (m *member) expectProbes(when string, want ...string) {
	m.t.Helper()
	for i, path := range []string{"/livez", "/readyz", "/startupz"} {
		code := map[bool]int{true: 200, false: 503}[want[i] == "ok"]
		for method, body := range map[string]string{"GET": `{"status":"` + want[i] + `"}` + "\n", "HEAD": ""} {
			got := m.send(method, path, "")
			if got.status != code || got.body != body || got.header.Get("Cache-Control") != "no-store" || got.header.Get("X-Content-Type-Options") != "nosniff" {
				m.t.Errorf("%s: %s %s got %+v, want %s", when, method, path, got, want[i])
			}
		}
	}
}

func (m *member) untilLevel(level wire.Level) wire.DeepHealth {
	m.t.Helper()
	return m.until("its level is "+string(level), func(h wire.DeepHealth) bool { return h.Level == level })
}

func TestHealthThroughAStallAndAnOutage(t *testing.T) {
	t.Parallel()
	source, destination := brokertest.Start(t, broker.Options{}), brokertest.Start(t, broker.Options{})
	gate := brokertest.Proxy(t, destination)
	m := newMember(t, strings.NewReplacer(
		"receivers:", "  - {id: far, transport: mqtt, options: {session: {client_id: far, broker_url: '"+gate.URL()+"'}}}\nreceivers:",
		"{id: out, session_id: mqtt}", "{id: out, session_id: far}",
	).Replace(routed("", source.URL()))).start().booted()
	m.untilLevel(wire.LevelFull)
	m.expectProbes("when well", "ok", "ok", "ok")
	for path, want := range map[string]string{
		"/health":                `{"status":"ok"}`,
		"/live":                  `{"status":"alive"}`,
		"/ready":                 `{"status":"ready","role":"standalone"}`,
		"/ready?level=connected": `{"status":"ready","role":"standalone","level":"full","requested":"connected"}`,
	} {
		if got := m.send("GET", wire.MonitorPath+path, ""); got.status != 200 || got.body != want+"\n" || got.header.Get("Cache-Control") != "no-cache, max-age=0" {
			t.Errorf("%s: %+v", path, got)
		}
	}
	const modes = `"id":"main","delivery_mode":"direct_hold","dispatch_mode":"single"`
	for path, want := range map[string]string{
		"/topology": `{"instance_id":"a","running":true,"config_version":1,"routes":[{` + modes + `}]}`,
		"/routes": `{"routes":[{` + modes + `,"max_in_flight":1024,"max_replay":5,"ack_after":"target_accept",` +
			`"on_expired":"dlq","on_perm_failure":"dlq","on_filtered":"drop"}]}`,
	} {
		if got := m.send("GET", wire.MonitorPath+path, "", wire.KeyHeader, adminKey); got.status != 200 || got.body != want+"\n" {
			t.Errorf("%s: %+v", path, got)
		}
	}

	gate.Set(proxy.Blackhole)
	must(t, brokertest.Client(t, source).Publish(t.Context(), &paho.Publish{Topic: "in/x", QoS: 1, Payload: []byte("stuck")}))
	stalled := m.untilLevel(wire.LevelSubscribed)
	if route := stalled.Routes[0]; !route.RouteDead || route.InFlight != 1 || slices.ContainsFunc(stalled.Sessions, func(s wire.Session) bool { return !s.Connected }) {
		t.Errorf("connected but not moving: %+v", stalled)
	}
	m.expectProbes("in a stall", "ok", "unavailable", "ok")
	gate.Heal()
	m.untilLevel(wire.LevelFull)

	source.Kill()
	m.untilLevel(wire.LevelRunning)
	m.expectProbes("in an outage", "ok", "unavailable", "ok")
	for path, want := range map[string]int{"/health": 200, "/live": 200, "/ready": 503, "/ready?level=running": 200, "/ready?level=connected": 503, "/deephealth": 503} {
		if got := m.send("GET", wire.MonitorPath+path, "", wire.KeyHeader, adminKey); got.status != want {
			t.Errorf("in an outage, %s: %+v", path, got)
		}
	}
}

func TestAFullMemoryBudgetFailsOnlyReadiness(t *testing.T) {
	t.Parallel()
	source := brokertest.Start(t, broker.Options{})
	m := newMember(t, strings.NewReplacer(
		"client_id: bridge", "client_id: bridge, ingress_memory_budget_bytes: 1048576, max_payload_bytes: 524288",
		"receivers:", "  - {id: far, transport: mqtt, options: {session: {client_id: far, broker_url: '"+silentBroker(t)+"'}}}\nreceivers:",
		"{id: out, session_id: mqtt}", "{id: out, session_id: far}",
	).Replace(routed("", source.URL()))).start().booted()
	session := func(met func(wire.Session) bool) func(wire.DeepHealth) bool {
		return func(h wire.DeepHealth) bool { return slices.ContainsFunc(h.Sessions, met) }
	}
	m.until("it has subscribed, with room", session(func(s wire.Session) bool { return s.Ready && !s.MemoryFull }))
	publisher := brokertest.Client(t, source)
	for range 4 {
		must(t, publisher.Publish(t.Context(), &paho.Publish{Topic: "in/x", QoS: 1, Payload: make([]byte, 400<<10)}))
	}
	m.until("its memory is full", session(func(s wire.Session) bool { return s.MemoryFull }))
	m.expectProbes("when full", "ok", "unavailable", "ok")
}

func TestProbesWhileFormingAndDraining(t *testing.T) {
	t.Parallel()
	alone, _, _ := newCohort(t, clustered("n", "coordinated"))
	alone.start().expectProbes("while forming", "ok", "unavailable", "unavailable")
	if got := alone.send("GET", wire.MonitorPath+"/topology", "", wire.KeyHeader, adminKey); got.status != 503 {
		t.Errorf("the topology while forming: %+v", got)
	}

	m := newMember(t, routed("not_ready_delay: 4s", brokertest.Start(t, broker.Options{}).URL())).start().booted()
	m.untilLevel(wire.LevelFull)
	for id, want := range map[string]int{"a": 200, "b": 421} {
		if got := m.send("GET", "/readyz", "", wire.MemberHeader, id); got.status != want {
			t.Errorf("a probe meant for %s: %+v", id, got)
		}
	}
	go func() { _ = m.Stop() }() // judged when the test ends
	m.until("it drains", func(h wire.DeepHealth) bool { return h.Draining })
	m.expectProbes("while draining", "ok", "draining", "ok")
}
