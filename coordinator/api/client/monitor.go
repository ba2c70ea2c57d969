package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// Monitor calls the monitor API. It is safe for concurrent use.
type Monitor struct{ caller *caller }

// NewMonitor returns a client of the monitor listener at opts.Addrs. Health
// is a member's own, so one address is usual.
func NewMonitor(opts Options) (*Monitor, error) {
	c, err := newCaller(opts)
	if err != nil {
		return nil, err
	}
	return &Monitor{c}, nil
}

// DeepHealth returns the member's health, whether or not it is ready.
func (m *Monitor) DeepHealth(ctx context.Context) (wire.DeepHealth, error) {
	req := get(wire.MonitorPath + "/deephealth")
	req.answers = []int{http.StatusServiceUnavailable}
	return call[wire.DeepHealth](ctx, m.caller, req)
}

// Ready reports whether the member has reached level.
func (m *Monitor) Ready(ctx context.Context, level wire.Level) (bool, error) {
	req := get(wire.MonitorPath + "/ready")
	req.query = url.Values{"level": {string(level)}}
	req.answers = []int{http.StatusServiceUnavailable}
	probe, err := call[wire.Probe](ctx, m.caller, req)
	return probe.Status == "ready", err
}
