package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/rollout"
)

func metricsHandler(samples *sampler, tally *Tally) http.Handler {
	registry := prometheus.NewRegistry()
	if tally != nil {
		registry.MustRegister(tally.calls)
	}
	registry.MustRegister(
		collector{samples},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads one snapshot a scrape, so messages pay nothing for metrics
// and a removed route leaves no series behind.
type collector struct{ samples *sampler }

// Describe sends nothing: the series follow the running config.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	now, observed := c.samples.observe(context.Background())
	out := series{to: metrics, described: map[string]*prometheus.Desc{}}
	out.flag("live", "Whether the member can go on without a restart.", observed && now.Phase != Failed)
	if !observed {
		return
	}
	collectMember(out, now)
	collectRollout(out, now)
	for _, session := range now.Plane.Sessions {
		collectSession(out.with("session", session.ID), session, now.elsewhere(session))
	}
	for _, route := range now.Plane.Routes {
		collectRoute(out.with("route", route.ID), route)
	}
}

func collectMember(out series, now Snapshot) {
	member := now.Member
	out.flag("ready", "Whether this member should be sent traffic.", now.takesTraffic())
	out.flag("running", "Whether this member runs a config, and is neither stopped nor stopping.", now.running())
	for _, role := range []dataplane.Role{dataplane.Standalone, dataplane.Active, dataplane.Standby} {
		out.with("role", string(role)).flag("role", "1 for this member's part in exclusive sessions.", now.role() == string(role))
	}
	out.gauge("members", "Members on the roster.", float64(len(now.Roster)))
	out.gauge("adopted_members", "Absent members whose sessions this one is serving.", float64(len(now.Plane.Adopted)))
	out.flag("storage_failing", "Whether writes to the data directory fail.", now.StorageError != "")
	out.flag("restart_required", "Whether a changed setting waits for a restart.", len(now.RestartRequired) > 0)
	if expiry := now.CertificateExpiry; !expiry.IsZero() {
		out.gauge("http_certificate_expiry_timestamp_seconds", "When the listeners' certificate expires.", float64(expiry.Unix()))
	}
	out.flag("quorum", "Whether this member is in touch with a majority.", member.Quorum)
	out.flag("coordinator", "Whether this member is the coordinator.", member.Coordinator == member.MemberID)
	out.flag("config_degraded", "Whether something keeps this member from serving the config it should.", now.configWatch().Degraded)
	out.gauge("config_running_version", "The config version that this member runs.", float64(member.RunningVersion))
	out.gauge("config_confirmed_version", "The last config version to become final.", float64(member.ConfirmedVersion))
	out.gauge("dlq_messages", "Dead letters that the cohort holds.", float64(now.DeadLetters))
	out.gauge("dlq_bytes", "Size of the dead letters that the cohort holds.", float64(now.DeadLetterBytes))
	out.flag("dlq_blocked", "Whether dead letters are waiting to be stored.", now.Plane.DeadLetterError != "")
	out.counter("unrouted_messages_total", "Arrivals that no route took.", now.Plane.Unrouted)
}

func collectRollout(out series, now Snapshot) {
	latest := now.Member.Rollout
	for _, state := range rollout.States() {
		out.with("state", string(state)).flag("rollout_state", "1 for the state of the latest rollout.", latest.State == state)
	}
	out.flag("rollout_confirm_pending", "Whether the latest rollout is on trial.", latest.Trial())
	out.gauge("rollout_generation", "The number of the latest rollout.", float64(latest.Generation))
	out.gauge("rollout_epoch_members", "Members that must ack the latest rollout.", float64(len(latest.Epoch())))
	out.gauge("rollout_acks", "Members that have acked the latest rollout.", float64(len(latest.Acked())))
	out.gauge("rollout_converged_members", "Members on which the latest trial has converged.", float64(len(latest.Converged())))
	for _, outcome := range now.Member.Outcomes {
		labelled := out.with("outcome", string(outcome.State)).with("reason", string(outcome.Cause))
		labelled.counter("rollouts_resolved_total", "Rollouts of the whole cohort, by outcome.", outcome.Count)
	}
}

func collectSession(out series, s dataplane.SessionStatus, elsewhere bool) {
	out.flag("session_standby", "Whether another member holds the session's lease.", elsewhere)
	out.flag("session_memory_full", "Whether the session's memory budget is used up.", s.MemoryFull)
	out.flag("session_connected", "Whether the session is connected.", s.Connected)
	out.flag("session_ready", "Whether the session is connected and subscribed.", s.Ready)
	out.flag("session_has_lease", "Whether this member holds the lease of the exclusive session.", s.HasLease)
	out.gauge("session_unsettled_messages", "Messages taken from the source and not yet acked.", float64(s.Unsettled))
	out.gauge("session_unsettled_bytes", "Size of the messages not yet acked.", float64(s.UnsettledBytes))
	out.gauge("session_oldest_unsettled_seconds", "Age of the oldest message not yet acked.", s.OldestUnsettled.Seconds())
	out.counter("session_connects_total", "Successful connections.", s.Connects)
	out.counter("session_recycles_total", "Reconnects to fetch again what did not fit in memory.", s.Recycles)
	out.counter("session_shed_total", "Best-effort messages dropped because they did not fit in memory.", s.Shed)
}

func collectRoute(out series, r dataplane.RouteStatus) {
	out.flag("route_ready", "Whether the route's source and destinations are up and it is moving.", r.Ready)
	out.flag("route_stalled", "Whether messages are waiting and none is moving.", r.Stalled)
	out.gauge("route_in_flight", "Messages taken and not yet settled.", float64(r.InFlight))
	out.counter("route_received_total", "Messages taken from the source.", r.Received)
	out.counter("route_delivered_total", "Messages that the destination accepted.", r.Delivered)
	out.counter("route_dead_lettered_total", "Messages put in the DLQ.", r.DeadLettered)
	out.counter("route_dropped_total", "Messages discarded by the route's policy.", r.Dropped)
	out.counter("route_filtered_total", "Messages that a processor discarded.", r.Filtered)
	out.counter("route_looped_total", "Messages that loop protection stopped.", r.Looped)
	out.counter("route_outbox_stored_total", "Messages that this member put in the outbox.", r.Stored)
	out.gauge("route_outbox_messages", "Messages that wait in the cohort's outbox.", float64(r.Backlog))
	out.flag("route_standby", "Whether another member runs the route.", r.Standby)
	out.counter("route_retried_total", "Repeated attempts to send.", r.Retried)

	var count uint64
	cumulative := map[float64]uint64{}
	for i, deliveries := range r.Latency.Buckets {
		count += deliveries
		if i < len(dataplane.LatencyBounds) {
			cumulative[dataplane.LatencyBounds[i].Seconds()] = count
		}
	}
	desc := out.describe("route_latency_seconds", "Time from a message's arrival to its delivery.")
	out.to <- prometheus.MustNewConstHistogram(desc, count, r.Latency.Sum.Seconds(), cumulative, out.values...)
}

// series sends metrics that share their labels.
type series struct {
	to             chan<- prometheus.Metric
	labels, values []string
	// described is by name. A description costs more than a sample, and every route has the same ones.
	described map[string]*prometheus.Desc
}

func (s series) with(label, value string) series {
	s.labels, s.values = append(slices.Clip(s.labels), label), append(slices.Clip(s.values), value)
	return s
}

func (s series) describe(name, help string) *prometheus.Desc {
	if s.described[name] == nil {
		s.described[name] = prometheus.NewDesc("cohort_"+name, help, s.labels, nil)
	}
	return s.described[name]
}

func (s series) gauge(name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s series) counter(name, help string, value uint64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value), s.values...)
}

func (s series) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}
