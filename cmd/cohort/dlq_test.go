package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

func TestDLQAndInjectCommands(t *testing.T) {
	t.Parallel()
	mqtt := brokertest.Start(t, broker.Options{})
	client := brokertest.Client(t, mqtt, "out/#")
	s := newShell(t)
	s.write("bridge.yaml", fmt.Sprintf(`bridge: {id: test}
sessions: [{id: mqtt, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: c}}}]
receivers: [{id: in, session_id: mqtt, topics: [{topic: in, qos: 1}]}]
senders: [{id: out, session_id: mqtt}]
bindings: [{id: keyed, sender_id: out, address: "out/{key}"}, {id: plain, sender_id: out, address: out/plain}]
routes: [{id: main, receiver_id: in, bindings: [keyed, plain]}]
`, mqtt.URL()))
	member := s.start("run --config bridge.yaml")
	t.Cleanup(func() { _ = member.Process.Signal(syscall.SIGTERM) })
	s.env = append(s.env, "COHORT_ADDR="+ports.MustReserve()+","+member.adminAddr()) // The first member is down.
	awaitStatus := func(text string) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); !strings.Contains(s.expect("status --json", 0), text); {
			if time.Now().After(deadline) {
				t.Fatalf("the status never said %s", text)
			}
		}
	}
	awaitStatus(`"ready_for_traffic": true`)

	for _, usage := range []string{"dlq lst", "dlq delete", "dlq delete ID --all", "dlq delete --route= --category expired", "dlq list --category reject", "dlq redrive --since soon", "inject main x -f y", "inject main -H x"} {
		s.expect(usage, 2)
	}
	s.expect("dlq list", 0, "no dead letters")
	s.expect("inject main hello -H key=a,b --id mine", 0, "injected: mine")
	s.expect("inject other", 1, "route not found")
	const hostile = "\x1b[2J<b>\n"
	s.write("payload", hostile)
	s.expect("inject main -f payload --topic in/\x1b[1m --json", 1, `"code": "not_delivered"`)

	var first wire.DeadLetter
	must(t, json.Unmarshal([]byte(s.expect("dlq list --json --since 1h", 0)), &first))
	s.expect("dlq list", 0, first.ID, "rejected", `in/\u001b[1m`)
	s.expect("dlq show "+first.ID, 0, "keyed", `\u001b[2J<b>`)
	if raw, err := s.command("dlq", "show", first.ID, "--payload").Output(); err != nil || string(raw) != hostile {
		t.Errorf("got %q, %v", raw, err)
	}
	s.expect("dlq delete "+first.ID, 1, "delete 1 dead letter for good", "--yes")
	s.expect("dlq delete -y unknown "+first.ID, 1, "deleted: 1", "did not have 1")

	// More than one request of any kind can hold.
	const many = wire.MaxPageEntries + 50
	stream := traffic.Stream{Client: client, Topic: "in"}
	must(t, stream.Send(t.Context(), many))
	awaitStatus(fmt.Sprintf(`"dead_letters": %d`, many))
	s.expect("dlq list --limit 3", 0, "more than these 3")
	if lines := strings.Count(s.expect("dlq list --limit 0 --json", 0), "\n"); lines != many {
		t.Errorf("listed %d", lines)
	}
	s.expect("dlq redrive --route main", 1, "send 1050 dead letters again")
	s.expect("dlq redrive --before 1h -y", 0, "redriven: 0")
	s.expect("dlq redrive --all --to-binding plain -y --json", 0, `"redriven": 1050`)

	// Each redrive that fails adds an entry, which the same command must not go on to redrive.
	must(t, stream.Send(t.Context(), 110))
	awaitStatus(`"dead_letters": 110`)
	s.expect("dlq redrive --category rejected -y", 1, "redriven: 0, failed: 110", "INVALID_ADDRESS")
	s.expect("dlq purge", 1, "220 dead letters")
	s.expect("dlq purge --yes", 0, "deleted: 220")
}
