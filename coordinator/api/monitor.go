package api

import (
	"net/http"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// report answers from one observation.
type report func(w http.ResponseWriter, r *http.Request, now Snapshot)

// NewMonitorServer returns the server of the monitor listener.
func NewMonitorServer(opts Options) *http.Server {
	mux := http.NewServeMux()
	for path, handler := range monitorEndpoints(opts) {
		mux.Handle("GET "+path, handler)
	}
	return newServer(mux, opts)
}

func monitorEndpoints(opts Options) map[string]http.Handler {
	samples, guard := &sampler{observer: opts.Observer}, newGuard("cohort-monitor", opts)
	keyed := func(answer report) http.Handler {
		return guard.require(ScopeMonitor, samples.serve(answer, func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusServiceUnavailable, "the member is wedged: its state could not be read within %s; restart it", wire.MaxObservationAge)
		}))
	}
	return map[string]http.Handler{
		wire.MonitorPath + "/health":     revalidated(samples.serve(probe(health), failWith("unavailable"))),
		wire.MonitorPath + "/live":       revalidated(samples.serve(probe(live), failWith("terminal"))),
		wire.MonitorPath + "/ready":      revalidated(samples.serve(probe(ready), readyWhenWedged)),
		wire.MonitorPath + "/deephealth": keyed(deepHealth),
		wire.MonitorPath + "/topology":   keyed(topology),
		wire.MonitorPath + "/routes":     keyed(routePolicies),
		"/livez":                         samples.serve(probe(livez), failWith("unavailable")),
		"/readyz":                        samples.serve(probe(readyz), failWith("unavailable")),
		"/startupz":                      samples.serve(probe(startupz), failWith("unavailable")),
		"/metrics":                       metricsHandler(samples, opts.Tally),
	}
}

// serve answers from a recent observation, or with wedged if there is none.
func (s *sampler) serve(answer report, wedged http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if now, ok := s.observe(r.Context()); ok {
			answer(w, r, now)
		} else {
			wedged(w, r)
		}
	})
}

// probe lets a caller with no key make sure of the member, and does not name it.
func probe(answer report) report {
	return func(w http.ResponseWriter, r *http.Request, now Snapshot) {
		if meant := r.Header.Get(wire.MemberHeader); meant != "" && meant != now.Member.MemberID {
			reply(w, http.StatusMisdirectedRequest, wire.Probe{Status: wire.WrongMember})
			return
		}
		answer(w, r, now)
	}
}

// revalidated sends the Cache-Control of GoBridge's probes.
func revalidated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache, max-age=0")
		next.ServeHTTP(w, r)
	})
}

func failWith(status string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { verdict(w, false, "", status) }
}

// verdict answers 200 with pass, or 503 with fail.
func verdict(w http.ResponseWriter, passed bool, pass, fail string) {
	if passed {
		reply(w, http.StatusOK, wire.Probe{Status: pass})
	} else {
		reply(w, http.StatusServiceUnavailable, wire.Probe{Status: fail})
	}
}

func health(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	fail := "not_running"
	if now.Phase == Failed {
		fail = "unhealthy"
	}
	verdict(w, now.running(), "ok", fail)
}

func live(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	verdict(w, now.Phase != Failed, "alive", "terminal")
}

func ready(w http.ResponseWriter, r *http.Request, now Snapshot) {
	role, level, requested := now.role(), now.level(), wire.Level(r.URL.Query().Get("level"))
	switch {
	case requested == "" && level == wire.LevelFull:
		reply(w, http.StatusOK, wire.Probe{Status: "ready", Role: role})
	case requested == "" && now.StorageError != "":
		refuse(w, http.StatusServiceUnavailable, "not ready: %s", now.StorageError)
	case requested == "":
		refuse(w, http.StatusServiceUnavailable, "not ready")
	case !slices.Contains(wire.Levels(), requested):
		refuse(w, http.StatusBadRequest, "unknown level %q: the levels are %v", clip(string(requested)), wire.Levels())
	case level.Meets(requested) && now.Phase != Failed:
		reply(w, http.StatusOK, wire.Probe{Status: "ready", Role: role, Level: level, Requested: requested})
	default:
		reply(w, http.StatusServiceUnavailable, wire.Probe{Status: "not_ready", Role: role, Level: level, Requested: requested, Reason: now.StorageError})
	}
}

func readyWhenWedged(w http.ResponseWriter, r *http.Request) { ready(w, r, Snapshot{Phase: Failed}) }

func deepHealth(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	health, status := now.deepHealth(), http.StatusOK
	if !health.ReadyForTraffic {
		status = http.StatusServiceUnavailable
	}
	reply(w, status, health)
}

func livez(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	verdict(w, now.Phase != Failed, "ok", "unavailable")
}

// readyz passes a sound standby, or a rolling update would wait for it for ever.
func readyz(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	fail := "unavailable"
	if now.Phase == Draining {
		fail = "draining"
	}
	verdict(w, now.takesTraffic(), "ok", fail)
}

// startupz does not wait for brokers: restarting a member cures no outage.
func startupz(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	verdict(w, now.Phase == Running || now.Phase == Draining && now.Member.RunningVersion != 0, "ok", "unavailable")
}
