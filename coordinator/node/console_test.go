package node_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/console"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func (m *member) cohort() (view wire.Cohort) {
	m.t.Helper()
	got := m.send("GET", wire.CohortPath, "", wire.KeyHeader, adminKey)
	if got.status != http.StatusOK {
		m.t.Fatalf("got %d: %s", got.status, got.body)
	}
	must(m.t, json.Unmarshal([]byte(got.body), &view))
	return view
}

func TestAnyMemberShowsEveryMembersHealth(t *testing.T) {
	t.Parallel()
	a, b, c := newCohort(t, clustered("first", "coordinated"))
	log := a.recordLog()
	a.start().untilReported("waits for b, c")
	if forming := a.cohort().Members; len(forming) != 3 || !strings.Contains(strings.Join(forming[0].Faults, ""), "waits for b, c") || forming[1].Reachable {
		t.Errorf("while forming: %+v", forming)
	}

	b.start()
	c.start().booted()
	b.booted().save(clustered("edited", "coordinated"))
	must(t, c.Stop())
	var view wire.Cohort
	a.booted().until("it hears of the file that b has not applied", func(wire.DeepHealth) bool {
		view = a.cohort()
		return strings.Contains(strings.Join(view.Members[1].Faults, ""), "cohort apply")
	})
	if view.MemberID != "a" || view.ConfirmedVersion != 1 || view.Members[1].Health.Cluster.MemberID != "b" {
		t.Errorf("got %+v", view)
	}
	if gone := view.Members[2]; gone.ID != "c" || gone.Reachable || gone.Problem == "" || gone.Health != nil || gone.Address != c.opts.Peers["c"] {
		t.Errorf("the stopped member: %+v", gone)
	}
	if strings.Contains(log.String(), "cohort.read") {
		t.Error("polling is audited above the debug level")
	}
}

func TestConsolesFilesNeedNoKeyAndHoldNoData(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("only-for-key-holders")).start().booted()
	if alone := m.cohort().Members; len(alone) != 1 || !alone[0].Reachable {
		t.Errorf("a standalone bridge: %+v", alone)
	}
	for path, want := range map[string]struct {
		status    int
		mediaType string
	}{
		"/":                         {http.StatusOK, "text/html"},
		"/console":                  {http.StatusOK, "text/html"},
		console.Path + "main.js":    {http.StatusOK, "javascript"},
		console.Path + "console.go": {http.StatusNotFound, "text/plain"},
	} {
		resp, err := http.Get("http://" + m.AdminAddr() + path)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		must(t, resp.Body.Close())
		if resp.StatusCode != want.status || !strings.Contains(resp.Header.Get("Content-Type"), want.mediaType) || strings.Contains(string(body), "only-for-key-holders") {
			t.Errorf("%s: %d, %s", path, resp.StatusCode, resp.Header.Get("Content-Type"))
		}
		policy := resp.Header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || resp.Header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %v", path, resp.Header)
		}
	}
}
