package client

import (
	"context"
	"fmt"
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

// CheckLevel returns why the member has not reached level, or nil. Unless
// memberID is empty, it must be that member. No check needs a key.
func (m *Monitor) CheckLevel(ctx context.Context, memberID string, level wire.Level) error {
	req := get(wire.MonitorPath + "/ready")
	req.query = url.Values{"level": {string(level)}}
	return m.check(ctx, req, memberID, "ready")
}

// CheckLive is the check of /livez.
func (m *Monitor) CheckLive(ctx context.Context, memberID string) error {
	return m.check(ctx, get("/livez"), memberID, "ok")
}

// CheckReady is the check of /readyz.
func (m *Monitor) CheckReady(ctx context.Context, memberID string) error {
	return m.check(ctx, get("/readyz"), memberID, "ok")
}

func (m *Monitor) check(ctx context.Context, req request, memberID, passed string) error {
	req.header = http.Header{wire.MemberHeader: {memberID}}
	req.answers = []int{http.StatusServiceUnavailable, http.StatusMisdirectedRequest}
	probe, err := call[wire.Probe](ctx, m.caller, req)
	switch {
	case err != nil || probe.Status == passed:
		return err
	case probe.Status == wire.WrongMember:
		return fmt.Errorf("the member at this address is not %q", memberID)
	case probe.Level != "" && !probe.Level.Meets(probe.Requested):
		return fmt.Errorf("the member's level is %s, which is below %s", probe.Level, probe.Requested)
	default:
		return fmt.Errorf("the member answers %q", probe.Status)
	}
}
