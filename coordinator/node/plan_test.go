package node_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func TestPlanSaysWhatHappensToConnections(t *testing.T) {
	t.Parallel()
	broker := silentBroker(t)
	good := routed("", broker)
	m := newMember(t, good).start().booted()
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(good) }
	second := fmt.Sprintf("  - {id: far, transport: mqtt, options: {session: {broker_url: %q, client_id: far}}}\nreceivers:", broker)

	for name, tc := range map[string]struct{ document, want string }{
		"nothing":     {good, "live [] []"},
		"address":     {edit("address: out", "address: there"), "live [] []"},
		"outbox":      {edit("id: main,", "id: main, delivery_mode: shared_outbox,"), "live [] []"},
		"filter":      {edit("in/#", "other/#"), "live [] [{mqtt resubscribes}]"},
		"qos":         {edit("qos: 1", "qos: 2"), "live [] [{mqtt resubscribes}]"},
		"password":    {edit("client_id:", "username: u, password: hunter2, allow_plaintext_credentials: true, client_id:"), "live [] [{mqtt reconnects}]"},
		"broker":      {edit(broker, silentBroker(t)), "live [] [{mqtt reconnects}]"},
		"new session": {edit("receivers:", second, "id: out, session_id: mqtt", "id: out, session_id: far"), "live [] [{far connects}]"},
		"no session":  {named("bare"), "live [] [{mqtt disconnects}]"},
		"client id":   {edit("client_id: bridge", "client_id: other"), "replacement [{durable_session_identity sessions[mqtt]}] [{mqtt reconnects}]"},
	} {
		posted, err := m.post(tc.document, client.PostOptions{DryRun: true})
		must(t, err)
		plan := posted.Plan
		if got := fmt.Sprint(plan.Class, " ", plan.Replacements, plan.Connections); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
		if (len(plan.Changes) == 0) != (name == "nothing") || strings.Contains(fmt.Sprint(posted, *plan), "hunter2") {
			t.Errorf("%s: changes %v", name, plan.Changes)
		}
	}
	if history, err := m.admin.Rollouts(t.Context()); err != nil || len(history) != 1 {
		t.Errorf("rollouts: %+v, %v", history, err)
	}
}

func TestPlanAsksEveryMember(t *testing.T) {
	t.Parallel()
	first := clustered("first", "coordinated")
	a, b, c := newCohort(t, first)
	for _, m := range []*member{a, b, c} {
		m.opts.CredentialsDir = t.TempDir()
		m.start()
	}
	must(t, os.WriteFile(filepath.Join(a.opts.CredentialsDir, "login.json"), []byte(`{"credentials": {"Password": {"Username": "u"}}}`), 0o600))
	a.booted()
	b.booted()
	must(t, c.booted().Stop())

	next := strings.Replace(routed("deployment_mode: clustered, cluster: {members: [a, b, c], rollout: coordinated}", silentBroker(t)),
		"options: {session: {", `options: {credentials_uri: "file://login", session: {allow_plaintext_credentials: true, `, 1)
	posted, err := b.post(next, client.PostOptions{DryRun: true})
	must(t, err)
	got := posted.Plan.Members
	if len(got) != 3 || got[0] != (wire.Build{Member: "a", Buildable: true}) ||
		got[1].Buildable || !strings.Contains(got[1].Problem, "login") ||
		got[2].Buildable || !strings.Contains(got[2].Problem, "unreachable") {
		t.Errorf("got %+v", got)
	}
}

func TestHistoryAndRollback(t *testing.T) {
	t.Parallel()
	const oldKey, newKey = "old-key-0123456789", "new-key-0123456789"
	keyed := func(name, key string) string { return named(name) + "http: {admin_api_keys: {ops: " + key + "}}" }
	m := newMember(t, keyed("first", oldKey)).start().booted()
	ctx := t.Context()
	_, err := m.admin.Rollback(ctx, 0, client.PostOptions{})
	wantRefusal(t, err, http.StatusNotFound, "no earlier")

	m.apply(keyed(`"${COHORT_TEST_UNSET}"`, oldKey))
	m.apply(keyed("third", newKey))
	for generation, want := range map[uint64]string{
		1: "bridge.instance_id: added first",
		2: "bridge.instance_id: first -> ${COHORT_TEST_UNSET}",
		3: "http.admin_api_keys.ops: changed",
	} {
		got, err := m.admin.Changes(ctx, generation)
		must(t, err)
		says := slices.ContainsFunc(got.Changes, func(c wire.Change) bool { return c.String() == want })
		if !says || got.BaseVersion != min(generation-1, 1) || strings.Contains(fmt.Sprintf("%#v", got), "-key-") {
			t.Errorf("rollout %d: got %+v, want %s", generation, got, want)
		}
	}
	status, text := request(t, "GET", m.AdminAddr()+wire.AdminPath+"/config?version=1", "", "X-API-Key", adminKey, "Accept", wire.YAMLType)
	if status != http.StatusOK || !strings.Contains(text, "  instance_id: first\n") || strings.Contains(text, oldKey) {
		t.Errorf("version 1: %d %s", status, text)
	}
	_, err = m.admin.ConfigVersion(ctx, 9)
	wantRefusal(t, err, http.StatusNotFound, "version 9")
	_, err = m.admin.Rollback(ctx, 2, client.PostOptions{})
	wantRefusal(t, err, http.StatusNotFound, "the earlier versions are 1")

	// Sent again, it does not roll the rollback back.
	for range 2 {
		posted, err := m.admin.Rollback(ctx, 0, client.PostOptions{ID: "once"})
		if err != nil || posted.Generation != 4 {
			t.Fatalf("got %+v, %v", posted, err)
		}
		_, err = m.admin.Follow(ctx, 4, nil)
		must(t, err)
	}
	m.admin = m.as(oldKey)
	m.untilNamed("first")
}
