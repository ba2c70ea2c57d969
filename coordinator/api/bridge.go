package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Bridge acts on a member's data plane. A refusal is a *wire.Error.
type Bridge interface {
	// Pause goes on after the context ends.
	Pause(ctx context.Context) error
	Resume()
	// Inject returns nil once the message has been delivered, by whichever member can.
	Inject(ctx context.Context, injection dataplane.Injection) error
	// Redrive fails as a whole only if it sent nothing. The ids are distinct.
	Redrive(ctx context.Context, request wire.Redrive) (wire.Redriven, error)
}

func (a admin) bridgeEndpoints() []endpoint {
	return []endpoint{
		{method: "GET", path: "/bridge", action: "bridge.status", handler: a.describeBridge},
		{method: "POST", path: "/bridge/start", action: "bridge.start", handler: a.onceStarted(a.startBridge), bodiless: true},
		{method: "POST", path: "/bridge/stop", action: "bridge.stop", handler: a.onceStarted(a.stopBridge), bodiless: true},
		{method: "GET", path: "/routes", action: "route.list", handler: a.onceStarted(a.listRoutes)},
		{method: "POST", path: "/routes/{routeID}/inject", action: "route.inject", handler: a.onceStarted(a.inject)},
	}
}

func (a admin) describeBridge(w http.ResponseWriter, _ *http.Request) {
	now := a.Observer.Observe()
	reply(w, http.StatusOK, wire.Bridge{
		InstanceID: cmp.Or(now.Config.Bridge.InstanceID, now.Member.MemberID),
		MemberID:   now.Member.MemberID,
		Running:    now.Phase == Running && !now.Plane.Paused,
		RouteCount: len(now.Config.Routes),
	})
}

func (a admin) startBridge(w http.ResponseWriter, _ *http.Request) {
	if a.Observer.Phase() != Running {
		answer(w, 0, nil, &wire.Error{Code: wire.CodeUnavailable, Message: "the process is shutting down: start it again"})
		return
	}
	a.Bridge.Resume()
	reply(w, http.StatusOK, wire.Done{Status: "started"})
}

func (a admin) stopBridge(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), wire.OperationTimeout)
	defer cancel()
	if err := a.Bridge.Pause(ctx); err != nil {
		refuse(w, http.StatusInternalServerError, "the bridge is still settling its messages, and stops once it has: %v", err)
		return
	}
	reply(w, http.StatusOK, wire.Done{Status: "stopped"})
}

func (a admin) listRoutes(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, wire.RouteList{Routes: convert(a.Observer.Observe().Config.Routes, func(r config.Route) wire.ListedRoute {
		return wire.ListedRoute{
			ID: r.ID, DeliveryMode: string(r.DeliveryMode), DispatchMode: string(r.DispatchMode),
			MaxInFlight: r.Policy.MaxInFlight, Bindings: r.Bindings,
		}
	})})
}

func (a admin) inject(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.Inject](w, r)
	if !ok {
		return
	}
	if id, given := request.Headers[dataplane.HeaderMessageID]; given {
		request.ID = cmp.Or(request.ID, new(string(id)))
		delete(request.Headers, dataplane.HeaderMessageID)
	}
	if request.ID != nil && *request.ID == "" {
		refuse(w, http.StatusBadRequest, "id must not be empty: leave it out to have one generated")
		return
	}
	injection := dataplane.Injection{RouteID: r.PathValue("routeID"), Message: injectedMessage(request)}
	injected := wire.Injected{Status: "injected", EnvelopeID: injection.Message.ID}
	if request.ID != nil && slices.ContainsFunc(a.Observer.Observe().Config.Routes, func(r config.Route) bool {
		return r.ID == injection.RouteID && r.DeliveryMode == config.SharedOutbox
	}) {
		injected.Warning = "if the outbox remembers this id, it took the message for a duplicate and sends nothing"
	}
	auditOf(r).Add(slog.String("envelope_id", clip(injected.EnvelopeID)))

	ctx, cancel := context.WithTimeout(r.Context(), wire.OperationTimeout)
	defer cancel()
	err := a.Bridge.Inject(ctx, injection)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.CodeNotDelivered {
		auditOf(r).Outcome = OutcomeNotDelivered
	}
	answer(w, http.StatusOK, injected, err)
}

func injectedMessage(request wire.Inject) dataplane.Message {
	const topicHeader = "mqtt.topic"
	m := dataplane.Message{
		ID:      *cmp.Or(request.ID, new(rand.Text())),
		Topic:   cmp.Or(request.Topic, string(request.Headers[topicHeader]), request.Subject),
		Subject: request.Subject,
		Payload: request.Payload,
		QoS:     1,
	}
	delete(request.Headers, topicHeader)
	for _, name := range slices.Sorted(maps.Keys(request.Headers)) {
		m.Headers = append(m.Headers, dataplane.Header{Name: name, Value: string(request.Headers[name])})
	}
	return m
}
