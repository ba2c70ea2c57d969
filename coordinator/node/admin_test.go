package node_test

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/apitest"
	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/node"
)

func TestRefusedPostsChangeNothing(t *testing.T) {
	t.Parallel()
	good := routed("", silentBroker(t))
	m := newMember(t, good).start().booted()
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	changed := edit("address: out", "address: elsewhere")

	for name, tc := range map[string]struct {
		query, body, ifMatch string
		status               int
		says                 string
	}{
		"malformed":        {body: "bridge: [", status: 422, says: "config:1"},
		"empty":            {status: 422, says: "empty"},
		"unknown key":      {body: edit("bindings: [forward]", "bindings: [forward], polcy: {}"), status: 422, says: `did you mean \"policy\"`},
		"dangling id":      {body: edit("receiver_id: in", "receiver_id: nowhere"), status: 422, says: "nowhere"},
		"unbuildable":      {body: edit("address: out", `address: "out/{match.3}"`), status: 422, says: "match.3"},
		"any origin":       {body: good + "http: {cors_origins: '*'}", status: 422, says: "cors_origins"},
		"roster":           {body: edit("id: test,", "id: test, cluster: {members: [z]}"), status: 422, says: "cannot change the roster"},
		"too large":        {body: good + "#" + strings.Repeat("x", 4<<20), status: 413, says: "4 MiB"},
		"client id":        {body: edit("client_id: bridge", "client_id: other"), status: 409, says: "durable_session_identity"},
		"bridge id":        {query: "?replace=true", body: edit("id: test", "id: other"), status: 422, says: "keeps its id"},
		"future version":   {body: changed, ifMatch: "7", status: 409, says: `"stale"`},
		"bad If-Match":     {body: changed, ifMatch: "0", status: 400, says: "If-Match"},
		"replace":          {query: "?replace=true&dry_run=true", body: edit("client_id: bridge", "client_id: other"), status: 200, says: `"state":"valid"`},
		"misspelt dry run": {query: "?dryrun=true", body: changed, status: 400, says: "dry_run"},
		"bare dry run":     {query: "?dry_run", body: changed, status: 400, says: "true or false"},
		"dry run":          {query: "?dry_run=true", body: changed, ifMatch: `"1"`, status: 200, says: `"state":"valid"`},
		"same meaning":     {body: "# a comment\n" + good, status: 200, says: `"state":"unchanged"`},
	} {
		status, body := request(t, "POST", m.AdminAddr()+"/api/v1/admin/config"+tc.query, tc.body, "X-API-Key", adminKey, "If-Match", tc.ifMatch)
		if status != tc.status || !strings.Contains(body, tc.says) {
			t.Errorf("%s: got %d %s, want %d and %s", name, status, body, tc.status, tc.says)
		}
	}
	if history, err := m.admin.Rollouts(t.Context()); err != nil || len(history) != 1 {
		t.Errorf("rollouts: %+v, %v", history, err)
	}
}

func TestWritesRefuseWhatTheyWouldIgnore(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n")).start().booted()
	for _, operation := range apitest.Operations(t) {
		path := strings.TrimPrefix(pathParameter.ReplaceAllString(operation.Path, "1"), wire.AdminPath)
		if operation.Method != "GET" {
			m.expect(operation.Method+" "+path+"?member=b", "", 400, "parameter")
		}
		if operation.Method != "GET" && operation.Method != "PATCH" && path != "/config" {
			m.expect(operation.Method+" "+path, `{"dry_run": true}`, 400, "unknown field")
		}
	}
	m.expect("GET /bridge", "", 200, `"running":true`)
	m.expect("POST /bridge/stop", "{}", 200)
}

func TestWhatOneMemberLacksAbortsUnderItsName(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")).start().booted()
	for lacking, document := range map[string]string{
		"COHORT_TEST_UNSET": named(`"${COHORT_TEST_UNSET}"`),
		"no-such-ca.pem":    strings.Replace(routed("", "ssl://127.0.0.1:1"), "client_id:", "tls: {ca_cert_file: no-such-ca.pem}, client_id:", 1),
	} {
		r := m.apply(document)
		if r.State != wire.Aborted || len(r.Nacked) != 1 || r.Nacked[0] != "a" || !strings.Contains(r.Reason, lacking) {
			t.Errorf("without %s: %+v", lacking, r)
		}
	}
	m.untilNamed("first")
}

func TestTrialIsExclusiveAndCanBeReverted(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")).start().booted()
	trial := routed("cluster: {confirm_window: 5m}", silentBroker(t))
	posted, err := m.post(trial, client.PostOptions{ID: "once"})
	must(t, err)
	m.until("it says what it waits for", func(h wire.DeepHealth) bool {
		r := h.ConfigWatch.Rollout
		return r.ConfirmPending && len(r.Waiting) == 1 && strings.Contains(r.Waiting[0].Reason, "not connected")
	})
	_, err = m.post(named("second"), client.PostOptions{})
	wantRefusal(t, err, http.StatusConflict, "in progress")

	reverted, err := m.admin.Revert(t.Context(), posted.Generation)
	if err != nil || reverted.State != wire.Reverted {
		t.Fatalf("got %+v, %v", reverted, err)
	}
	m.untilNamed("first")
	if again, err := m.post(trial, client.PostOptions{ID: "once"}); err != nil || again.Generation != posted.Generation {
		t.Errorf("a repeated post got %+v, %v", again, err)
	}
	_, err = m.admin.Revert(t.Context(), 1)
	wantRefusal(t, err, http.StatusConflict, "outcome")
	_, err = m.admin.Rollout(t.Context(), 99, 0)
	wantRefusal(t, err, http.StatusNotFound, "no such rollout")

	m.apply(named("second"))
	_, err = m.post(named("third"), client.PostOptions{IfVersion: 1})
	wantRefusal(t, err, http.StatusConflict, "changed since")
}

func TestRedactedConfigCanBePostedBack(t *testing.T) {
	t.Parallel()
	const secret = "deploy-key-0123456789"
	m := newMember(t, named("first")+"http: {admin_api_keys: {deploy: "+secret+"}}").start().booted()
	current, err := m.admin.Config(t.Context())
	if err != nil || current.Version != 1 || strings.Contains(string(current.Config), secret) {
		t.Fatalf("got version %d: %s, %v", current.Version, current.Config, err)
	}
	m.apply(strings.Replace(string(current.Config), "first", "second", 1))
	m.admin = m.as(secret)
	m.untilNamed("second")
}

func TestKeys(t *testing.T) {
	t.Parallel()
	const oldKey, newKey, monitorKey = "old-key-0123456789", "new-key-0123456789", "monitor-0123456789"
	keys := func(admin string) string {
		return named("n") + "http: {monitor_api_key: " + monitorKey + ", admin_api_keys: {ops: " + admin + "}}"
	}
	m := newMember(t, keys(oldKey))
	m.opts.AdminAPIKey = ""
	m.start().booted()
	opens := func(key string) (admin, monitor bool) {
		adminStatus, _ := request(t, "GET", m.AdminAddr()+"/api/v1/admin/config", "", "Authorization", "Bearer "+key)
		monitorStatus, _ := request(t, "GET", m.MonitorAddr()+"/api/v1/monitor/deephealth", "", "X-API-Key", key)
		refusals := []int{http.StatusUnauthorized, http.StatusTooManyRequests}
		return !slices.Contains(refusals, adminStatus), !slices.Contains(refusals, monitorStatus)
	}
	check := func(want map[string][2]bool) {
		t.Helper()
		for key, want := range want {
			if admin, monitor := opens(key); admin != want[0] || monitor != want[1] {
				t.Errorf("key %q opens admin: %v, monitor: %v", key, admin, monitor)
			}
		}
	}
	check(map[string][2]bool{"": {}, newKey: {}, oldKey: {true, true}, monitorKey: {false, true}})

	// The key that is rotated away still hears the outcome, and can do no more.
	m.admin = m.as(oldKey)
	if r := m.apply(keys(newKey)); !r.Succeeded() || r.PostedBy != "ops" {
		t.Errorf("got %+v", r)
	}
	rotated := map[string][2]bool{oldKey: {}, newKey: {true, true}}
	check(rotated)

	// The file still has the old key.
	must(t, m.Stop())
	m.start()
	check(rotated)
}

func TestWithoutAKeyTheAdminAPIIsLocal(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n"))
	m.opts.AdminAPIKey, m.opts.AdminAddr = "", ":0"
	m.start().booted()
	key, err := node.GeneratedAdminKey(m.opts.DataDir)
	must(t, err)
	if !strings.HasPrefix(m.AdminAddr(), "127.0.0.1:") {
		t.Errorf("listening on %s", m.AdminAddr())
	}
	must(t, m.Stop())
	m.start().booted().admin = m.as(key)
	m.untilNamed("n")
}

func TestProcessSettingsFollowTheConfig(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("n")+"http: {monitor_addr: '127.0.0.1:0'}")
	m.opts.LogLevel, m.opts.MonitorAddr = new(slog.LevelVar), ""
	m.start().booted().apply("bridge: {id: test, log_level: warning}\nhttp: {monitor_addr: 'localhost:0', admin_addr: '127.0.0.1:1'}")
	if level := m.opts.LogLevel.Level(); level != slog.LevelWarn {
		t.Errorf("log level %v", level)
	}
	// An option overrides the admin address, so that needs no restart.
	if got := m.untilNamed("a").ConfigWatch.RestartRequired; len(got) != 1 || got[0] != "http.monitor_addr" {
		t.Errorf("restart required for %v", got)
	}
}
