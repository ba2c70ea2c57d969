package main

import (
	"strings"
	"testing"
)

func TestPlanHistoryAndUndo(t *testing.T) {
	t.Parallel()
	const key = "deploy-key-0123456789"
	s := newShell(t, "COHORT_ADMIN_API_KEY=0123456789abcdef")
	first := startBridge(s)
	s.expect("plan bridge.yaml --detailed-exitcode", 0, "No changes")
	s.expect("rollback", 1, "no earlier confirmed version")
	s.expect("rollback latest", 2, "not a version")

	next := strings.NewReplacer("topic: in,", "topic: målt/$x,", "id: main", "id: 'a[1].b'").Replace(first) + "http: {admin_api_keys: {deploy: " + key + "}}"
	s.write("next.yaml", next)
	said := s.expect("plan next.yaml", 0, "~ receiver in\n", "- route main\n", `+ route "a[1].b"`+"\n", "    + receiver_id: in\n",
		"mqtt resubscribes", "solo can build it", "1 to remove", "cohort apply next.yaml --if-version 1\n")
	said += s.expect("apply next.yaml", 0) + s.expect("history 2", 0, "from version 1", "målt/$x")

	// What comes out goes back in, and keeps its secret.
	got := s.expect("config get", 0, "# version 2\n", "deploy: '[REDACTED]'")
	s.write("got.yaml", got)
	s.expect("apply got.yaml", 0, "unchanged")
	if strings.Contains(said+got, key) {
		t.Errorf("a secret was printed:\n%s", said+got)
	}

	s.write("lacking.yaml", strings.Replace(first, "id: test", "id: test, instance_id: '${UNSET}'", 1))
	s.expect("plan lacking.yaml --detailed-exitcode", 1, "solo CANNOT build it", "UNSET", "would abort")
	s.write("renamed.yaml", strings.Replace(first, "client_id: c", "client_id: d", 1))
	s.expect("plan renamed.yaml", 0, "REPLACEMENT: durable_session_identity", "mqtt reconnects", "--if-version 2 --replace")

	s.write("stuck.yaml", strings.Replace(neverConnects(t, "cluster: {confirm_window: 5m}"), "mqtt, transport", "mqtt, session_mode: persistent, transport", 1))
	trial := s.start("apply stuck.yaml --replace")
	trial.await(`is not connected`)
	s.expect("status --wait 1ms", 1, `route "main" is not ready`)
	for _, line := range []string{"plan bridge.yaml --detailed-exitcode", "plan next.yaml", "rollback --dry-run"} {
		s.expect(line, 1, "would be refused", "in progress (rollout 3)")
	}
	s.expect("revert 2", 1, "cohort rollback")
	s.expect("revert", 0, "rollout 3 reverted")
	if code := trial.exitCode(); code != 1 {
		t.Errorf("apply exited %d", code)
	}
	s.expect("history 3", 0, "3: reverted", "confirm_window")
	s.expect("rollback 3 --yes", 1, "never confirmed")

	s.expect("rollback --dry-run", 0, "+ route main")
	s.expect("rollback --yes --if-version 1", 1, "version 2 is the confirmed one")
	s.expect("rollback --yes", 0, "version 4 is serving")
	s.expect("rollback 1", 0, "No changes")
	if rows := strings.Split(s.expect("history", 0), "\n"); !strings.HasSuffix(rows[1], "current") || !strings.Contains(rows[2], "reverted") {
		t.Errorf("history: %q", rows)
	}
}
