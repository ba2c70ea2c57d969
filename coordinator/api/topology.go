package api

import (
	"cmp"
	"net/http"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

func topology(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	answer(w, http.StatusOK, wire.Topology{
		InstanceID:    cmp.Or(now.Config.Bridge.InstanceID, now.Member.MemberID),
		Running:       now.running(),
		ConfigVersion: now.Member.RunningVersion,
		Routes:        convert(now.Config.Routes, describeModes),
	}, now.whyNoConfig())
}

func routePolicies(w http.ResponseWriter, _ *http.Request, now Snapshot) {
	answer(w, http.StatusOK, wire.RoutePolicies{Routes: convert(now.Config.Routes, describePolicy)}, now.whyNoConfig())
}

// whyNoConfig is nil once the member runs a config.
func (s Snapshot) whyNoConfig() error {
	if s.Phase == Starting {
		return s.stillStarting()
	}
	return nil
}

func describeModes(r config.Route) wire.RouteModes {
	return wire.RouteModes{ID: r.ID, DeliveryMode: string(r.DeliveryMode), DispatchMode: string(r.DispatchMode)}
}

func describePolicy(r config.Route) wire.RoutePolicy {
	return wire.RoutePolicy{
		RouteModes:         describeModes(r),
		MaxInFlight:        r.Policy.MaxInFlight,
		MaxReplay:          r.Policy.MaxReplayAttempts,
		AckAfter:           string(r.Policy.AckAfter),
		OnExpired:          string(r.Policy.OnExpired),
		OnPermanentFailure: string(r.Policy.OnPermanentFailure),
		OnFiltered:         string(r.Policy.OnFiltered),
	}
}
