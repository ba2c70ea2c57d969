package amqp_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/amqp"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/servers"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// node is a running RabbitMQ's address.
type node string

type queue struct {
	*client.Channel
	name string
}

func (n node) queue(t testing.TB, arguments client.Table) queue {
	connection := must(client.Dial(fmt.Sprintf("amqp://%s:%s@%s", servers.User, servers.Password, n)))
	t.Cleanup(func() { _ = connection.Close() })
	q := queue{must(connection.Channel()), rand.Text()}
	must(0, q.Confirm(false))
	must(q.QueueDeclare(q.name, true, false, false, false, arguments))
	return q
}

func (q queue) publish(exchange, key string, m transporttest.Message) *client.DeferredConfirmation {
	p := client.Publishing{Body: m.Payload, DeliveryMode: client.Persistent, Headers: client.Table{}}
	for name, value := range m.Headers {
		p.Headers[name] = value
	}
	return must(q.PublishWithDeferredConfirm(exchange, key, false, false, p))
}

func (q queue) collect() func() []transporttest.Message {
	var mu sync.Mutex
	var got []transporttest.Message
	deliveries := must(q.Consume(q.name, "", true, false, false, false, nil))
	go func() {
		for d := range deliveries {
			m := transporttest.Message{Payload: d.Body, Headers: map[string]string{}}
			for name, value := range d.Headers {
				m.Headers[name] = fmt.Sprint(value)
			}
			mu.Lock()
			got = append(got, m)
			mu.Unlock()
		}
	}()
	return func() []transporttest.Message {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clip(got)
	}
}

func sideAt(address, password, entry string) transporttest.Side {
	return transporttest.Side{Entry: entry, Session: fmt.Sprintf(
		`transport: amqp091, options: {session: {broker_url: "amqp://%s", username: %s, password: %s}}`, address, servers.User, password)}
}

func (n node) direct(entry string) transporttest.Side {
	return sideAt(string(n), servers.Password, entry)
}

func (n node) side(t *testing.T, entry string) transporttest.Side {
	link := servers.Link(t, string(n))
	side := sideAt(link.Addr, servers.Password, entry)
	side.Link, side.Denied = link, new(sideAt(link.Addr, "wrong", entry))
	return side
}

func from(q queue) string { return "options: {receiver: {queue_name: " + q.name + "}}" }

// One node serves every test, since it takes seconds to start.
func TestAgainstRabbitMQ(t *testing.T) {
	n := node(servers.RabbitMQ(t))
	t.Run("conformance", n.testConformance)
	t.Run("unroutable", n.testUnroutable)
	t.Run("full queue", n.testFullQueue)
	t.Run("exchanges", n.testExchanges)
	t.Run("bindings", n.testBindings)
}

func (n node) testConformance(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{
		Transport: amqp.Transport(),
		Source: func(t *testing.T) transporttest.Source {
			q := n.queue(t, nil)
			return transporttest.Source{Side: n.side(t, from(q)), Publish: func(_ context.Context, m transporttest.Message) error {
				q.publish("", q.name, m)
				return nil
			}}
		},
		Destination: func(t *testing.T) transporttest.Destination {
			q := n.queue(t, nil)
			return transporttest.Destination{Side: n.side(t, ""), Address: q.name, Received: q.collect(), Poison: transporttest.Message{Payload: make([]byte, 2<<20)}}
		},
	})
}

func probed(t *testing.T) (*planetest.Bridge, *transporttest.Probe) {
	probe := new(transporttest.Probe)
	return planetest.New(t, amqp.Transport(), probe.Transport()), probe
}

func (n node) testUnroutable(t *testing.T) {
	q := n.queue(t, nil)
	got := q.collect()
	bridge, probe := probed(t)
	bridge.Serve(transporttest.Document(transporttest.Side{}, n.direct(""), "{to}", ""))
	for i := range 200 {
		probe.Offer(transporttest.Message{Payload: []byte("same"), Headers: map[string]string{"to": []string{q.name, "nowhere"}[i%2], "CC": q.name}})
	}
	bridge.Await("all are settled", func() bool { return len(got()) == 100 && len(bridge.DLQ.Letters()) == 100 })
	for _, letter := range bridge.DLQ.Letters() {
		if m := must(dataplane.DecodeMessage(letter.Message)); !slices.Contains(m.Headers, dataplane.Header{Name: "to", Value: "nowhere"}) {
			t.Fatalf("dead-lettered %+v", m)
		}
	}
}

func (n node) testFullQueue(t *testing.T) {
	q := n.queue(t, client.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	bridge, probe := probed(t)
	bridge.Serve(transporttest.Document(transporttest.Side{}, n.direct(""), q.name, "policy: {max_replay_attempts: 1}"))
	probe.Offer(make([]transporttest.Message, 3)...)
	bridge.Await("it says why", func() bool { return strings.Contains(bridge.Route("r").LastError, "queue is full") })
	got := q.collect()
	bridge.Await("all arrive", func() bool { return len(got()) == 3 })
}

func (n node) testExchanges(t *testing.T) {
	bridge, probe := probed(t)
	bridge.Serve(transporttest.Document(
		n.direct(`topics: [{topic: made, options: {subscription: {exchange: events, exchange_type: topic, routing_key: "a.#"}}}]`), transporttest.Side{}, "out", ""))

	sending, source := probed(t)
	sending.Reopen(func(o *dataplane.Options) { o.CohortID = func() string { return "another bridge" } })
	to := func(exchange string) string {
		return transporttest.Document(transporttest.Side{}, n.direct("options: {sender: {exchange: "+exchange+"}}"), "a.b", "")
	}
	base := sending.Serve(to("events"))
	sending.Run(to("absent"), dataplane.Trial)
	source.Offer(transporttest.Message{Payload: []byte("x")})
	sending.Await("the trial is doomed", func() bool { return sending.Convergence().Doomed })
	sending.Swap(base, dataplane.Final)
	bridge.Await("it arrives", func() bool { return len(probe.Received()) == 1 })
}

func BenchmarkBesideMinimalLoop(b *testing.B) {
	n := node(servers.RabbitMQ(b))
	transporttest.Race{Small: 15_000, Large: 3000, Lane: func(b *testing.B, count int, payload []byte) transporttest.Lane {
		in, out := n.queue(b, nil), n.queue(b, nil)
		var last *client.DeferredConfirmation
		for range count {
			last = in.publish("", in.name, transporttest.Message{Payload: payload})
		}
		last.Wait()
		b.Cleanup(func() { must(out.QueueDelete(out.name, false, false, false)) })
		bridge := planetest.New(b, amqp.Transport())
		document := transporttest.Document(n.direct(from(in)), n.direct(""), out.name, "")
		return transporttest.Lane{
			Bridge:  func() { transporttest.Carry(bridge, document, count); bridge.Halt() },
			Minimal: func() { minimalLoop(in, out, count) },
		}
	}}.Run(b)
}

func minimalLoop(in, out queue, count int) {
	type pending struct {
		tag       uint64
		confirmed *client.DeferredConfirmation
	}
	must(0, in.Qos(256, 0, false))
	deliveries, window := must(in.Consume(in.name, "", false, false, false, false, nil)), make(chan pending, 256)
	go func() {
		for d := range deliveries {
			window <- pending{d.DeliveryTag, must(out.PublishWithDeferredConfirm("", out.name, true, false, client.Publishing{Body: d.Body, DeliveryMode: client.Persistent}))}
		}
	}()
	for range count {
		p := <-window
		p.confirmed.Wait()
		must(0, in.Ack(p.tag, false))
	}
}
