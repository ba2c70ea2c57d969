package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/scenario"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

func TestSimulate(t *testing.T) {
	t.Parallel()
	simulation := launch(t, "simulate", "coordinator-death-mid-window")
	simulation.expect("kill -9 the coordinator, node-", "is the coordinator now", "REVERTED", "boots on version 2", nothingLost, "checks passed")
	simulation.expectExit(0)
}

func TestScenariosNeedNoMosquitto(t *testing.T) {
	t.Parallel()
	registry, err := dataplane.NewRegistry(mqtt.Transport())
	must(t, err)
	load, err := workload.Load("sample", workload.Sample, registry)
	must(t, err)
	chosen, _ := scenario.Find("cohort-killed-mid-send")
	result, err := chosen.Run(t.Context(), scenario.Options{Binary: binary(t), Broker: broker.Embedded, Workload: load, Out: t.Output()})
	if err != nil || result.Status != scenario.Passed {
		t.Errorf("%s: %s, %v", result.Status, result.Reason, err)
	}
}

func TestSimulateLeavesAConfigsOwnBrokerAlone(t *testing.T) {
	t.Parallel()
	theirs, err := proxy.StartMQTT(brokertest.Start(t, broker.Options{}).Addr)
	must(t, err)
	t.Cleanup(theirs.Close)
	dir := t.TempDir()
	file, page := filepath.Join(dir, "bridge.yaml"), filepath.Join(dir, "report.html")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `bridge: {id: plant}
sessions:
  - {id: s, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: plant}}}
receivers: [{id: in, session_id: s, topics: [{topic: "plant/+/alarm", qos: 1}]}]
senders: [{id: out, session_id: s}]
bindings: [{id: a, sender_id: out, address: "alarms/{region}/{match.1}"}, {id: b, sender_id: out, address: archive}]
routes: [{id: alarms, receiver_id: in, bindings: [a, b], dispatch_mode: fan_out}]
`, theirs.URL()), 0o600))

	simulation := launch(t, "simulate", "rolling-restart", "outbox-quorum-loss", "--config", file, "--json", "--report", page, "--seed", "7")
	simulation.expectExit(0)
	var run struct {
		Results []struct {
			Status, Rerun string
			Figures       struct{ Sent, Lost int }
		}
	}
	must(t, json.Unmarshal([]byte(simulation.seen), &run))
	played, skipped := run.Results[0], run.Results[1]
	if played.Status != "passed" || played.Figures.Sent == 0 || !strings.Contains(played.Rerun, "rolling-restart --seed 7 --config ") || skipped.Status != "skipped" {
		t.Errorf("got %+v", run)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "plant/sample/alarm") {
		t.Errorf("the report does not show the config's route: %v", err)
	}
	if connects := theirs.Connects("plant"); connects != 0 {
		t.Errorf("the config's own broker got %d connections", connects)
	}
}

func TestInterruptedSimulationCleansUp(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
		simulation := launch(t, "simulate", "coordinator-death-mid-window")
		simulation.expect("on trial$")
		must(t, simulation.cmd.Process.Signal(signal))
		simulation.expect("^cohort: .*signal")
		simulation.expectExit(1)
	}
}

func TestSimulateRefusesBadArguments(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"meteor":                  `no scenario is named "meteor"`,
		"--all random":            "take no scenario",
		"disk-full --duration 1m": "only random",
		"--all --jobs 0":          "above zero",
	} {
		simulation := launch(t, strings.Fields("simulate "+args)...)
		simulation.expect(want)
		simulation.expectExit(2)
	}
}

func TestAConfigWithNothingToWatchIsSkippedAndDoesNotPass(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "bridge.yaml")
	must(t, os.WriteFile(file, []byte(`bridge: {id: plant}
sessions: [{id: s, transport: mqtt, session_mode: persistent, options: {session: {broker_url: "tcp://127.0.0.1:1", client_id: plant}}}]
receivers: [{id: in, session_id: s, topics: [{topic: in, qos: 1}]}]
senders: [{id: out, session_id: s}]
bindings: [{id: a, sender_id: out, address: $hidden}]
routes: [{id: r, receiver_id: in, bindings: [a]}]
`), 0o600))
	simulation := launch(t, "simulate", "rolling-restart", "--config", file)
	simulation.expect(`Skipped: .*binding "a" of route "r": a subscriber to # does not get its topic`)
	simulation.expectExit(1)
}
