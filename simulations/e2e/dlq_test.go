package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// burying is a config whose exclusive session makes a dead letter of all that is published to "in" or below.
func burying(mqtt *broker.Broker, name string) []byte {
	return fmt.Appendf(nil, `
bridge: {id: test, instance_id: %s, deployment_mode: clustered, cluster: {rollout: coordinated, members: [a, b, c]}}
sessions: [{id: mqtt, transport: mqtt, session_mode: exclusive, options: {session: {broker_url: %q, client_id: bridge}}}]
receivers: [{id: in, session_id: mqtt, topics: [{topic: "in/#", qos: 1}]}]
senders: [{id: out, session_id: mqtt}]
bindings: [{id: broken, sender_id: out, address: "out/{absent}"}, {id: sound, sender_id: out, address: out}]
routes: [{id: main, receiver_id: in, bindings: [broken, sound]}]
`, name, mqtt.URL())
}

func startBurying(t *testing.T, mqtt *broker.Broker) (c *harness.Cohort, owner *harness.Member) {
	t.Helper()
	c, err := harness.Start(t.Context(), harness.Options{Binary: binary(t), Members: []string{"a", "b", "c"}, Config: burying(mqtt, "first")})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.Await(t.Context(), "a member to subscribe", func() error {
		for _, owner = range c.Running() {
			if h, err := owner.Health(t.Context()); err == nil && h.Sessions[0].SubscriptionsActive == 1 {
				return nil
			}
		}
		return errors.New("none has")
	}))
	return c, owner
}

func awaitBuried(t *testing.T, c *harness.Cohort, on *harness.Member, count int) {
	t.Helper()
	must(t, c.Await(t.Context(), fmt.Sprint(count, " dead letters on ", on.ID), func() error {
		if n, err := on.Admin.CountDeadLetters(t.Context(), wire.DeadLetterFilter{}); n < int64(count) {
			return errors.Join(fmt.Errorf("it has %d", n), err)
		}
		return nil
	}))
}

// The owner of an exclusive session buries messages and is killed. Both
// survivors then redrive them all at once, though only one can send.
func TestDeadLettersOutliveTheirMemberAndAreRedrivenOnce(t *testing.T) {
	t.Parallel()
	const count = 60
	ctx := t.Context()
	mqtt := brokertest.Start(t, broker.Options{})
	client := brokertest.Client(t, mqtt, "out")
	c, owner := startBurying(t, mqtt)
	for i := range count {
		must(t, client.Publish(ctx, &paho.Publish{Topic: "in", QoS: 1, Payload: fmt.Append(nil, i)}))
	}
	awaitBuried(t, c, owner, count)
	var ids []string
	for page, err := range owner.Admin.DeadLetters(ctx, wire.DeadLetterFilter{}, 25) {
		must(t, err)
		for _, entry := range page.Messages {
			ids = append(ids, entry.ID)
		}
	}
	must(t, owner.Kill())

	// They start before the lease has moved, and wait for it.
	var redriving sync.WaitGroup
	var redriven atomic.Int64
	for _, m := range c.Running() {
		if letter, err := m.Admin.DeadLetter(ctx, ids[0]); err != nil || string(letter.Payload) != "0" {
			t.Fatalf("%s shows %+v, %v", m.ID, letter, err)
		}
	}
	for i, m := range c.Running() {
		// Each has a third of its own, so the one that is not the owner must forward.
		third := count / 3
		own := ids[i*third : i*third+2*third]
		redriving.Go(func() {
			result, err := m.Admin.Redrive(ctx, wire.Redrive{IDs: own, BindingID: "sound"})
			if err != nil || slices.ContainsFunc(result.Errors, func(e wire.RedriveError) bool { return e.Code != wire.CodeBusy && e.Code != wire.CodeGone }) {
				t.Errorf("%s: %+v, %v", m.ID, result, err)
			}
			redriven.Add(int64(result.Redriven))
		})
	}
	redriving.Wait()

	// A refusal comes back from the owner as it would from the member that was asked.
	for _, m := range c.Running() {
		if _, err := m.Admin.Inject(ctx, "main", wire.Inject{}); err == nil || !strings.Contains(err.Error(), "INVALID_ADDRESS") {
			t.Errorf("%s: %v", m.ID, err)
		}
	}
	must(t, client.Publish(ctx, &paho.Publish{Topic: "out", QoS: 1, Payload: []byte("end")}))
	must(t, c.Await(ctx, "the broker has sent all", func() error {
		if got := client.Received(); len(got) == 0 || string(got[len(got)-1].Payload) != "end" {
			return fmt.Errorf("%d have come", len(got))
		}
		return nil
	}))
	distinct := map[string]bool{}
	for _, m := range client.Received() {
		distinct[string(m.Payload)] = true
	}
	if got := len(client.Received()) - 1; got != count || len(distinct)-1 != count || redriven.Load() != count {
		t.Errorf("of %d, %d were redriven, and %d arrived, %d of them distinct", count, redriven.Load(), got, len(distinct)-1)
	}
}
