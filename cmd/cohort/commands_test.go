package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

const empty = "bridge: {id: test}\n"

// occupy returns an address that is taken, and where nothing ever answers.
func occupy(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// neverConnects is a config whose trial cannot be confirmed.
func neverConnects(t *testing.T, bridge string) string {
	return fmt.Sprintf(`bridge: {id: test, %s}
sessions: [{id: mqtt, transport: mqtt, options: {session: {broker_url: "tcp://%s", client_id: c, client_id_suffix: hostname}}}]
receivers: [{id: in, session_id: mqtt, topics: [{topic: $share/g/in}]}]
senders: [{id: out, session_id: mqtt}]
bindings: [{id: forward, sender_id: out, address: out}]
routes: [{id: main, receiver_id: in, bindings: [forward], policy: {allow_unfenced: true}}]
`, bridge, occupy(t))
}

func TestUsageErrorsExit2(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.expect("version", 0, "cohort ")
	s.expect("aply", 2, "apply")
	s.expect("apply", 2, "cohort apply FILE", "cohort apply --help")
	s.expect("run", 2, `"config"`)
	s.expect("run --config x --peers a", 2, "ID=HOST:PORT")
	s.expect("run --config x --peers a=h:1,a=h:2", 2, "twice")
	s.expect("status --colour", 2, "--colour")
	newShell(t, "COHORT_LOG_FORMAT=xml").expect("run --config x", 2, "COHORT_LOG_FORMAT", "text or json")
}

func TestValidate(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	good := neverConnects(t, "")
	s.write("good.yaml", good)
	s.expect("validate good.yaml", 0, "notice: ", "allow_unfenced", "good.yaml is valid")
	s.write("two.yaml", strings.NewReplacer("address:", "addresz:", "receiver_id: in", "receiver_id: inn").Replace(good))
	s.expect("validate two.yaml", 1, "two.yaml:5", `"address"`, "two.yaml:6", `"inn"`)
	s.write("unbuildable.yaml", strings.Replace(good, "address: out", `address: "{match.1}"`, 1))
	s.expect("validate unbuildable.yaml", 1, "unbuildable.yaml:5", "match.1")
}

func TestBadStartChangesNothing(t *testing.T) {
	t.Parallel()
	const (
		cohort = "bridge: {id: test, deployment_mode: clustered, cluster: {members: [a, b]}}"
		secret = "COHORT_CLUSTER_SECRET=0123456789abcdef"
	)
	taken := occupy(t)
	for name, tc := range map[string]struct{ file, flags, env, says string }{
		"no file":          {flags: "--config missing.yaml", says: "missing.yaml"},
		"malformed":        {file: "bridge: [", says: "bridge.yaml:1"},
		"unknown key":      {file: "brigde: {id: test}", says: `did you mean "bridge"`},
		"too large":        {file: empty + strings.Repeat("#", 4<<20), says: "4 MiB"},
		"short key":        {file: empty, env: "COHORT_ADMIN_API_KEY=short", says: "COHORT_ADMIN_API_KEY needs 16"},
		"admin port":       {file: empty, flags: "--admin-addr " + taken, says: "in use: stop the process that has it, or choose another with --admin-addr"},
		"monitor port":     {file: empty, env: "COHORT_MONITOR_ADDR=" + taken, says: "--monitor-addr"},
		"bad address":      {file: empty, flags: "--admin-addr 8080", says: "HOST:PORT"},
		"standalone peers": {file: empty, flags: "--peers a=127.0.0.1:1", says: "deployment_mode"},
		"no secret":        {file: cohort, flags: "--member-id a", says: "COHORT_CLUSTER_SECRET"},
		"stranger":         {file: cohort, flags: "--member-id z", env: secret, says: "--member-id"},
		"other peers":      {file: cohort, flags: "--member-id a --peers a=127.0.0.1:1", env: secret, says: "every member an address"},
		"peer port":        {file: cohort, flags: "--member-id a --peers b=127.0.0.1:1,a=" + taken, env: secret, says: "--peer-addr"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, strings.Fields(tc.env)...)
			s.write("bridge.yaml", tc.file)
			s.expect("run --config bridge.yaml "+tc.flags, 1, tc.says)
			if _, err := os.Stat(filepath.Join(s.dir, defaultDataDir)); err == nil {
				t.Error("made a data directory")
			}
		})
	}
}

func TestUnusableDataDirectory(t *testing.T) {
	t.Parallel()
	const run = "run --config bridge.yaml"
	s := newShell(t)
	s.write("bridge.yaml", empty)
	first := s.start(run)
	first.await(`"event":"rollout"`)
	s.expect(run, 1, "locked", "--data-dir")
	must(t, first.Process.Signal(syscall.SIGTERM))
	if code := first.exitCode(); code != 0 {
		t.Fatalf("exit %d", code)
	}

	s.expect(run+" --member-id other", 1, "belongs to member")
	s.write("other.yaml", "bridge: {id: other}")
	s.expect("run --config other.yaml", 1, `belongs to the standalone bridge "test"`)

	// Whichever file is damaged, the start is refused and the file is left as it is.
	root := filepath.Join(s.dir, defaultDataDir)
	damaged := 0
	must(t, filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		original, err := os.ReadFile(path)
		must(t, err)
		if len(original) == 0 {
			return nil
		}
		must(t, os.WriteFile(path, []byte("garbage"), 0o600))
		s.expect(run, 1, entry.Name())
		if now, _ := os.ReadFile(path); string(now) != "garbage" {
			t.Errorf("%s was overwritten", path)
		}
		damaged++
		return os.WriteFile(path, original, 0o600)
	}))
	if damaged < 4 {
		t.Errorf("found only %d files", damaged)
	}
	store := filepath.Join(root, "store")
	must(t, os.Rename(store, store+".moved"))
	s.expect(run, 1, "has lost its data")
	must(t, os.RemoveAll(store))
	must(t, os.Rename(store+".moved", store))
	s.start(run).await(`"event":"swap"`)
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("bridge.yaml", "bridge: {id: test, not_ready_delay: 10m, shutdown_timeout: 1h}")
	member := s.start("run --config bridge.yaml")
	member.await(`"event":"swap"`)
	must(t, member.Process.Signal(os.Interrupt))
	member.await(`"event":"stopping"`)
	must(t, member.Process.Signal(os.Interrupt))
	if code := member.exitCode(); code != 2 {
		t.Errorf("exit %d", code)
	}
}

func TestApplyAndStatus(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("bridge.yaml", empty)
	s.expect("status", 1, "COHORT_ADMIN_API_KEY", "--data-dir")
	member := s.start("run --config bridge.yaml --member-id solo")
	addr := member.adminAddr()
	s.env = append(s.env, "COHORT_ADDR="+addr)
	member.await(`"event":"rollout"`)

	s.expect("apply bridge.yaml", 0, "unchanged")
	s.write("next.yaml", "bridge: {id: test, instance_id: next}")
	s.expect("apply next.yaml --dry-run", 0, `instance_id: "" -> next`, "Plan against version 1")
	s.write("it's.yaml", s.read("next.yaml"))
	s.expect("plan it's.yaml", 0, `cohort apply 'it'\''s.yaml' --if-version 1`)
	s.expect("apply next.yaml --if-version 5", 1, "version 1 is the confirmed one")
	s.expect("apply next.yaml", 0, "version 2 is serving")
	s.write("typo.yaml", "bridge: {id: test, log_levl: debug}")
	s.expect("apply typo.yaml", 1, "typo.yaml:1", `"log_level"`)
	s.write("lacking.yaml", "bridge: {id: test, instance_id: '${UNSET}'}")
	s.expect("apply lacking.yaml", 1, "rollout 3 aborted", "solo", "UNSET")

	s.write("doomed.yaml", neverConnects(t, "cluster: {confirm_window: 200ms}"))
	var outcome wire.Rollout
	must(t, json.Unmarshal([]byte(s.expect("apply doomed.yaml --json", 1, "rollout 4 reverted")), &outcome))
	var status wire.Status
	must(t, json.Unmarshal([]byte(s.expect("status --json", 0)), &status))
	if outcome.State != wire.Reverted || status.Health.ConfigWatch.RunningVersion != 2 {
		t.Errorf("got %+v and %+v", outcome, status)
	}
	s.expect("status --wait 30s", 0)
	s.expect("status", 0, "solo (coordinator)", "NOT READY", "version 2 running", "4 by admin: reverted")
	newShell(t, "COHORT_ADMIN_API_KEY=0123456789abcdef\r").expect("status --addr "+addr, 1, "line break")
	newShell(t, "COHORT_ADMIN_API_KEY=wrong-key-0123456789").expect("status --addr "+addr, 1, "refused the admin key from COHORT_ADMIN_API_KEY")

	must(t, member.Process.Kill())
	member.exitCode()
	s.expect("status", 3, addr, "--addr")
}

func TestApplyOutlivesItsMember(t *testing.T) {
	t.Parallel()
	const bridge = "deployment_mode: clustered, cluster: {rollout: coordinated, members: [a, b, c], confirm_window: %s}"
	s := newShell(t, "COHORT_CLUSTER_SECRET=0123456789abcdef", "COHORT_ADMIN_API_KEY=0123456789abcdef", "COHORT_CONFIG=bridge.yaml",
		fmt.Sprintf("COHORT_PEERS=a=%s,b=%s,c=%s", ports.MustReserve(), ports.MustReserve(), ports.MustReserve()))
	s.write("bridge.yaml", "bridge: {id: test, "+fmt.Sprintf(bridge, "0s")+"}")
	s.write("trial.yaml", neverConnects(t, fmt.Sprintf(bridge, "5m")))
	var members []*process
	var addrs []string
	for _, id := range []string{"a", "b", "c"} {
		member := s.start("run --member-id " + id + " --data-dir " + id)
		members, addrs = append(members, member), append(addrs, member.adminAddr())
	}
	for _, member := range members {
		member.await(`"event":"rollout"`)
	}

	apply := s.start("apply trial.yaml --addr " + strings.Join(addrs, ","))
	apply.await(`waiting for c: session "mqtt" is not connected`)
	must(t, members[0].Process.Kill())
	members[0].exitCode()
	s.expect("status --addr "+strings.Join(addrs, ","), 0, "a is UNREACHABLE")
	var status struct{ Unreachable []wire.Member }
	must(t, json.Unmarshal([]byte(s.expect("status --json --addr "+addrs[1], 0)), &status))
	if !slices.ContainsFunc(status.Unreachable, func(m wire.Member) bool { return m.ID == "a" && m.Problem != "" }) {
		t.Errorf("unreachable: %+v", status.Unreachable)
	}
	s.start("run --member-id a --data-dir a") // on another admin port; its restart ends the trial
	apply.await("rollout 2 reverted")
	if code := apply.exitCode(); code != 1 {
		t.Errorf("exit %d", code)
	}
}

func TestServerTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "x\x1b[2J\u009b2J\nFORGED"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(wire.Status{BridgeID: hostile, Health: wire.DeepHealth{Routes: []wire.Route{{LastError: hostile}}}})
	}))
	defer server.Close()
	s := newShell(t, "COHORT_ADMIN_API_KEY=0123456789abcdef", "COHORT_ADDR="+server.URL)
	for _, line := range []string{"status", "status --json"} {
		if out := s.expect(line, 0, `\u001b[2J`); strings.Contains(out, "\nFORGED") {
			t.Errorf("a value started a line:\n%s", out)
		}
	}
}
