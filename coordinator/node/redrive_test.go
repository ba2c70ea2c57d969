package node_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
)

func TestRedriveToADestinationThatIsDown(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t)
	ids := b.bury(&paho.Publish{Topic: "side/x"})
	b.apply(strings.NewReplacer(
		"sessions: [", `sessions: [{id: down, transport: mqtt, options: {session: {client_id: d, broker_url: "`+silentBroker(t)+`"}}}, `,
		"senders: [{id: out, session_id: mqtt}]", "senders: [{id: out, session_id: down}]",
	).Replace(fanned(b.broker.URL(), "out/mended")))

	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := b.admin.Redrive(ctx, wire.Redrive{IDs: ids})
		ended <- err
	}()
	b.until("the redrive waits", func(h wire.DeepHealth) bool { return h.Routes[1].InFlight == 1 })
	b.expect("POST /dlq/redrive", withIDs("", ids...), 207, `"code":"busy"`)

	// A caller that gives up leaves the entry, unclaimed, and no copy on its way.
	giveUp()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	b.until("it is taken back", func(h wire.DeepHealth) bool { return h.Routes[1].InFlight == 0 })
	b.apply(fanned(b.broker.URL(), "out/mended"))
	waitUntil(t, "it is redriven", func() bool {
		result, err := b.admin.Redrive(t.Context(), wire.Redrive{IDs: ids})
		return err == nil && result.Redriven == 1
	})
	b.expect("POST /routes/main/inject", "{}", 200)
	b.arrived("out/steady", 1)
	if got := len(b.arrived("out/mended", 2)); got != 2 {
		t.Errorf("%d arrived of one redrive and one inject", got)
	}
}

func TestStoppedOwnerHandsOverAndTheDLQNeedsAQuorum(t *testing.T) {
	t.Parallel()
	mqtt := brokertest.Start(t, broker.Options{})
	a, b, c := newCohort(t, strings.NewReplacer("bridge: {id: test}", clustered("x", "coordinated"), "persistent", "exclusive").Replace(fanned(mqtt.URL(), "out/x")))
	members := map[string]*member{"a": a.start(), "b": b.start(), "c": c.start()}
	ownedBesides := func(id string) func(wire.DeepHealth) bool {
		return func(h wire.DeepHealth) bool {
			return len(h.Sessions) == 1 && h.Sessions[0].Owner != "" && h.Sessions[0].Owner != id
		}
	}
	first := a.booted().until("there is an owner", ownedBesides("")).Sessions[0].Owner
	members[first].booted().expect("POST /bridge/stop", "", 200)
	a.until("there is another", ownedBesides(first))
	for id, m := range members {
		if id != first {
			m.booted().expect("POST /routes/side/inject", "{}", 200)
		}
	}

	txn, _ := a.openTransaction("")
	must(t, b.Stop())
	must(t, c.Stop())
	a.until("it has no quorum", func(h wire.DeepHealth) bool { return !h.Cluster.Quorum })
	var asking sync.WaitGroup
	for call, body := range map[string]string{
		"GET /dlq": "", "GET /dlq/messages": "", "GET /dlq/messages/x": "", "POST /dlq/delete": withIDs("", "x"),
		"POST /dlq/redrive": withIDs("", "x"), "POST /dlq/purge": `{"confirm_purge_all": true}`,
		"POST " + transactionsPath: "", "GET " + txn: "", "POST " + txn + "/commit": "",
	} {
		asking.Go(func() { a.expect(call, body, 503) })
	}
	asking.Wait()
}
