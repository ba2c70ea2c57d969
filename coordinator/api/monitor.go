package api

import (
	"net/http"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

type monitor struct{ observer Observer }

// NewMonitorServer returns the server of the monitor listener.
func NewMonitorServer(opts Options) *http.Server {
	m := monitor{opts.Observer}
	guard := newGuard("cohort-monitor", opts)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+wire.MonitorPath+"/health", m.health)
	mux.HandleFunc("GET "+wire.MonitorPath+"/live", m.live)
	mux.HandleFunc("GET "+wire.MonitorPath+"/ready", m.ready)
	mux.Handle("GET "+wire.MonitorPath+"/deephealth", guard.require(ScopeMonitor, http.HandlerFunc(m.deepHealth)))
	mux.Handle("GET /metrics", metricsHandler(opts.Observer))
	mux.HandleFunc("GET /livez", m.livez)
	mux.HandleFunc("GET /readyz", m.readyz)
	mux.HandleFunc("GET /startupz", m.startupz)
	return newServer(mux, opts)
}

// verdict answers 200 with pass, or 503 with fail.
func verdict(w http.ResponseWriter, passed bool, pass, fail string) {
	if passed {
		reply(w, http.StatusOK, wire.Probe{Status: pass})
	} else {
		reply(w, http.StatusServiceUnavailable, wire.Probe{Status: fail})
	}
}

func (m monitor) health(w http.ResponseWriter, _ *http.Request) {
	phase, fail := m.observer.Phase(), "not_running"
	if phase == Failed {
		fail = "unhealthy"
	}
	verdict(w, phase == Running, "ok", fail)
}

func (m monitor) live(w http.ResponseWriter, _ *http.Request) {
	verdict(w, m.observer.Phase() != Failed, "alive", "terminal")
}

func (m monitor) ready(w http.ResponseWriter, r *http.Request) {
	now := m.observer.Observe()
	level, requested := now.level(), wire.Level(r.URL.Query().Get("level"))
	role := now.role()
	switch {
	case requested == "" && level == wire.LevelFull:
		reply(w, http.StatusOK, wire.Probe{Status: "ready", Role: role})
	case requested == "" && now.StorageError != "":
		refuse(w, http.StatusServiceUnavailable, "not ready: %s", now.StorageError)
	case requested == "":
		refuse(w, http.StatusServiceUnavailable, "not ready")
	case !slices.Contains(wire.Levels(), requested):
		refuse(w, http.StatusBadRequest, "unknown level %q: the levels are %v", requested, wire.Levels())
	case level.Meets(requested) && now.Phase != Failed:
		reply(w, http.StatusOK, wire.Probe{Status: "ready", Role: role, Level: level, Requested: requested})
	default:
		reply(w, http.StatusServiceUnavailable, wire.Probe{Status: "not_ready", Role: role, Level: level, Requested: requested, Reason: now.StorageError})
	}
}

func (m monitor) deepHealth(w http.ResponseWriter, _ *http.Request) {
	health, status := m.observer.Observe().deepHealth(), http.StatusOK
	if !health.ReadyForTraffic {
		status = http.StatusServiceUnavailable
	}
	reply(w, status, health)
}

func (m monitor) livez(w http.ResponseWriter, _ *http.Request) {
	verdict(w, m.observer.Phase() != Failed, "ok", "unavailable")
}

// readyz passes a sound standby, or a rolling update would wait for it for ever.
func (m monitor) readyz(w http.ResponseWriter, _ *http.Request) {
	now, fail := m.observer.Observe(), "unavailable"
	if now.Phase == Draining {
		fail = "draining"
	}
	if now.ownLevel() == wire.LevelFull {
		reply(w, http.StatusOK, wire.Probe{Status: "ok"})
	} else {
		reply(w, http.StatusServiceUnavailable, wire.Probe{Status: fail, Reason: now.StorageError})
	}
}

// startupz does not wait for brokers: restarting a member cures no outage.
func (m monitor) startupz(w http.ResponseWriter, _ *http.Request) {
	phase := m.observer.Phase()
	verdict(w, phase == Running || phase == Draining, "ok", "unavailable")
}
