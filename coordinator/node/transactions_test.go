package node_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const transactionsPath = "/config/transactions"

// openTransaction returns the new transaction's path.
func (m *member) openTransaction(body string) (string, wire.Transaction) {
	m.t.Helper()
	opened := decoded[wire.Transaction](m.t, m.expect("POST "+transactionsPath, body, 201, `"config":{`))
	return transactionsPath + "/" + opened.ID, opened
}

func TestTransactionLifecycle(t *testing.T) {
	t.Parallel()
	const secret = "monitor-hunter2-0123456789"
	m := newMember(t, routed("", silentBroker(t))+"http: {monitor_api_key: "+secret+"}")
	trail := m.keepTrail()
	m.start().booted()

	m.expect("POST "+transactionsPath, `{"ttl": "soon"}`, 400, "duration")
	m.expect("POST "+transactionsPath, `{"tll": "1m"}`, 400, "tll")
	txn, opened := m.openTransaction("")
	if !regexp.MustCompile(`^[0-9a-f]{16}$`).MatchString(opened.ID) || opened.ExpiresAt.Sub(opened.CreatedAt) != 5*time.Minute {
		t.Errorf("got %+v", opened)
	}
	m.expect("POST "+transactionsPath, "", 409, opened.ID, "by admin")

	m.expect("PATCH "+txn, `{"bridge": `, 400)
	m.expect("PATCH "+txn, `{"bridge": {"log_levl": "warn"}}`, 400, "log_level")
	m.expect("PATCH "+txn, `{"routes": [{"id": "main", "bindings": ["nope"]}]}`, 422, "config validation failed", `["routes[0].bindings[0]: `)
	m.expect("PATCH "+txn, `{"bindings": [{"id": "forward", "address": "{match.7}"}]}`, 422, "match.7")
	m.expect("PATCH "+txn, `{"sessions": [{"id": "mqtt", "transport": "amqp10"}]}`, 422, "would erase plugin options")
	m.expect("PATCH "+txn, `{"x": "`+strings.Repeat("x", 1<<20)+`"}`, 413)
	m.expect("GET "+txn, "", 200, `"patch_count":0`)

	answers := string(opened.Config)
	answers += m.expect("PATCH "+txn, `{"bridge": {"instance_id": "patched"}, "http": {"monitor_api_key": "[REDACTED]"}}`, 200, `"instance_id":"patched"`)
	answers += m.expect("PATCH "+txn, `{"sessions": [{"id": "mqtt", "options": {"session": {"keep_alive": 7}}}]}`, 200, `"keep_alive":7`, `"client_id":"bridge"`)
	answers += m.expect("GET "+txn, "", 200, `"patch_count":2`, `"monitor_api_key":"[REDACTED]"`, `"instance_id":"patched"`)
	m.expect("GET /config", "", 200, `"version":1`)

	m.expect("POST "+txn+"/commit?replcae=true", "", 400)
	m.expect("POST "+txn+"/commit", "", 200, `"status":"committed","version":2`)
	m.expect("GET /bridge", "", 200, `"instance_id":"patched"`)
	m.expect("GET /rollouts/2", "", 200, `"posted_by":"admin"`)
	if status, _ := request(t, "GET", m.MonitorAddr()+wire.MonitorPath+"/deephealth", "", wire.KeyHeader, secret); status == http.StatusUnauthorized {
		t.Error("the redacted key was not kept")
	}
	for _, call := range []string{"GET " + txn, "PATCH " + txn, "DELETE " + txn, "POST " + txn + "/commit"} {
		m.expect(call, "{}", 404, "not found or expired")
	}

	txn, opened = m.openTransaction(`{"ttl": "24h"}`)
	if ttl := opened.ExpiresAt.Sub(opened.CreatedAt); ttl != 30*time.Minute {
		t.Errorf("it lasts %s", ttl)
	}
	m.expect("DELETE "+txn, "", 200, `{"status":"rolled_back"}`)
	txn, _ = m.openTransaction("")
	m.expect("POST "+txn+"/commit", "", 200, `{"status":"committed","version":2}`)
	m.expect("GET "+txn, "", 404)

	txn, opened = m.openTransaction(`{"ttl": "2s"}`)
	waitUntil(t, "it expires", func() bool { return time.Now().After(opened.ExpiresAt) })
	m.expect("POST "+txn+"/commit", "", 404)
	m.openTransaction("")

	for _, action := range []string{"patch", "commit", "rollback"} {
		trail.await(t, "config.txn."+action, "success", "")
	}
	if strings.Contains(answers+trail.String(), secret) {
		t.Errorf("the secret is in %s%s", answers, trail)
	}
}

func TestCommitThatDoesNotTakeEffect(t *testing.T) {
	t.Parallel()
	document := routed("", silentBroker(t))
	m := newMember(t, document).start().booted()
	patched := func(patch string, says ...string) string {
		t.Helper()
		txn, _ := m.openTransaction("")
		m.expect("PATCH "+txn, patch, 200, says...)
		return txn
	}
	txn := patched(`{"bridge": {"instance_id": "${COHORT_TEST_UNSET}"}}`)
	m.expect("POST "+txn+"/commit", "", 500, `"status":"rolled_back","version":1`, "aborted", "COHORT_TEST_UNSET")

	trial := `{"bridge": {"cluster": {"rollout": "", "confirm_window": "%s"}}, "sessions": [{"id": "mqtt", "options": {"session": {"keep_alive": 7}}}]}`
	txn = patched(fmt.Sprintf(trial, "300ms"))
	m.expect("POST "+txn+"/commit", "", 500, `"status":"rolled_back","version":1`, "rollout 3 reverted")

	// A refused commit leaves the transaction open.
	txn = patched(`{"sessions": [{"id": "mqtt", "options": {"session": {"client_id": "other"}}}]}`, "replacement required")
	m.expect("POST "+txn+"/commit", "", 409, "replacement_required")
	m.expect("DELETE "+txn, "", 200)

	txn = patched(`{"bridge": {"instance_id": "late"}}`)
	m.expect("POST /config", routed("cluster: {confirm_window: 5m}", silentBroker(t)), 202)
	m.expect("POST "+txn+"/commit", "", 409, `"busy"`)
	m.expect("POST /rollouts/4/revert", "", 200)
	m.expect("GET "+txn, "", 200, `"patch_count":1`)

	m.apply(strings.Replace(document, "address: out", "address: elsewhere", 1))
	m.expect("POST "+txn+"/commit", "", 409, `"stale"`)

	// A stale one is in nobody's way.
	txn = patched(`{"bridge": {"cluster": {"rollout": "coordinated"}}}`, "replacement required")
	m.expect("POST "+txn+"/commit?replace=true", "", 200, `"status":"committed"`)
}

func TestTransactionMovesBetweenMembersAndOutlivesTheCoordinator(t *testing.T) {
	t.Parallel()
	a, b, c := newCohort(t, clustered("first", "coordinated"))
	everyone := []*member{a.start(), b.start(), c.start()}
	var coordinator *member
	for _, m := range everyone {
		if m.booted().untilNamed("first").Cluster.Coordinator == m.opts.MemberID || coordinator == nil {
			coordinator = m
		}
	}
	txn, _ := coordinator.openTransaction("")
	must(t, coordinator.Stop())

	// Patches that race are all kept.
	var patching sync.WaitGroup
	var keys []string
	for _, m := range everyone {
		for i := 0; i < 3 && m != coordinator; i++ {
			name := fmt.Sprint(m.opts.MemberID, i)
			keys = append(keys, `"`+name+`":"[REDACTED]"`)
			patching.Go(func() {
				m.expect("PATCH "+txn, fmt.Sprintf(`{"http": {"admin_api_keys": {%q: "%[1]s-0123456789abcdef"}}}`, name), 200)
			})
		}
	}
	patching.Wait()

	coordinator.start().booted().expect("GET "+txn, "", 200, `"patch_count":6`)
	coordinator.expect("POST "+txn+"/commit", "", 200, `"status":"committed","version":2`)
	for _, m := range everyone {
		m.expect("GET /config", "", 200, keys...)
	}
}

func TestCommitWhoseOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	a, b, c := newCohort(t, clustered("first", "coordinated"))
	for _, m := range []*member{a.start(), b.start(), c.start()} {
		m.booted()
	}
	txn, _ := a.openTransaction("")
	a.expect("PATCH "+txn, `{"bridge": {"instance_id": "second"}}`, 200)
	must(t, c.Stop()) // so that the rollout waits

	var committing sync.WaitGroup
	committing.Go(func() { a.expect("POST "+txn+"/commit", "", 202, `"status":"committed_applying"`) })
	a.until("the rollout has started", func(h wire.DeepHealth) bool { return h.ConfigWatch.Rollout.Generation == 2 })
	must(t, a.Stop())
	committing.Wait()
}
