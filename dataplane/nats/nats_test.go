package nats_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/nats"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/servers"
)

const source = `topics: [{topic: "in.>"}], options: {receiver: {stream: in, ack_wait: 2s}}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// server has the streams in and out, each for the subjects under its name.
type server struct {
	jetstream.JetStream
	address string
}

func dial(t testing.TB, address string) jetstream.JetStream {
	c := must(client.Connect(address, client.UserInfo(servers.User, servers.Password)))
	t.Cleanup(c.Close)
	return must(jetstream.New(c))
}

func start(t testing.TB) server {
	address := servers.NATS(t)
	s := server{dial(t, address), address}
	for _, name := range []string{"in", "out"} {
		must(s.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}, MaxMsgSize: 300 << 10}))
	}
	return s
}

func direct(address, password, entry string) transporttest.Side {
	return transporttest.Side{Entry: entry, Session: fmt.Sprintf(
		`transport: nats, options: {session: {broker_url: "nats://%s", username: %s, password: %s, allow_plaintext_credentials: true}}`,
		address, servers.User, password)}
}

func (s server) side(t *testing.T, entry string) transporttest.Side {
	link := servers.Link(t, s.address)
	side := direct(link.Addr, servers.Password, entry)
	side.Link, side.Denied = link, new(direct(link.Addr, "wrong", entry))
	return side
}

func (s server) collect(t *testing.T) func() []transporttest.Message {
	var mu sync.Mutex
	var got []transporttest.Message
	reading := must(must(s.OrderedConsumer(t.Context(), "out", jetstream.OrderedConsumerConfig{})).Consume(func(m jetstream.Msg) {
		headers := map[string]string{"subject": m.Subject()}
		for name, values := range m.Headers() {
			headers[name] = values[0]
		}
		mu.Lock()
		defer mu.Unlock()
		got = append(got, transporttest.Message{Payload: m.Data(), Headers: headers})
	}))
	t.Cleanup(reading.Stop)
	return func() []transporttest.Message {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clip(got)
	}
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{
		Transport: nats.Transport(),
		Source: func(t *testing.T) transporttest.Source {
			s := start(t)
			return transporttest.Source{Side: s.side(t, source), Publish: func(ctx context.Context, m transporttest.Message) error {
				out := &client.Msg{Subject: "in.x", Data: m.Payload, Header: client.Header{}}
				for name, value := range m.Headers {
					out.Header.Set(name, value)
				}
				_, err := s.PublishMsg(ctx, out)
				return err
			}}
		},
		Destination: func(t *testing.T) transporttest.Destination {
			s := start(t)
			return transporttest.Destination{Side: s.side(t, ""), Address: "out.x", Received: s.collect(t), Poison: transporttest.Message{Payload: make([]byte, 400<<10)}}
		},
	})
}

func TestSubjectsIDsAndHeadersStayValues(t *testing.T) {
	s := start(t)
	got, bridge := s.collect(t), planetest.New(t, nats.Transport())
	bridge.Serve(transporttest.Document(direct(s.address, servers.Password, source), direct(s.address, servers.Password, ""), "{to}.{match.rest}", ""))
	for i, to := range []string{"$JS", "out.*", "a b", "nowhere", "out"} {
		must(s.PublishMsg(t.Context(), &client.Msg{Subject: "in.a.b", Header: client.Header{"to": {to}}},
			jetstream.WithMsgID(fmt.Sprint("id/", i)), jetstream.WithExpectStream("in")))
	}
	bridge.Await("all are settled", func() bool { return len(got()) == 1 && len(bridge.DLQ.Letters()) == 4 })
	if h := got()[0].Headers; h["subject"] != "out.a.b" || !strings.HasPrefix(h[jetstream.MsgIDHeader], "id%2F4/") {
		t.Errorf("got %v", h)
	}
	if letter := bridge.DLQ.Letters()[3]; !strings.Contains(letter.LastError, "no stream takes") {
		t.Errorf("letter %+v", letter)
	}
}

func TestTrialOfAMissingStreamIsDoomed(t *testing.T) {
	s := start(t)
	bridge := planetest.New(t, nats.Transport(), new(transporttest.Probe).Transport())
	with := func(entry string) string {
		return transporttest.Document(direct(s.address, servers.Password, entry), transporttest.Side{}, "out", "")
	}
	bridge.Serve(with(source))
	bridge.Run(with("options: {receiver: {stream: absent}}"), dataplane.Trial)
	bridge.Await("the trial is doomed", func() bool { return bridge.Convergence().Doomed })
}

func TestStartAppliesOnlyToANewConsumer(t *testing.T) {
	s, probe := start(t), new(transporttest.Probe)
	bridge := planetest.New(t, nats.Transport(), probe.Transport())
	must(s.Publish(t.Context(), "in.x", []byte("old")))
	for i, from := range []string{"new", "all", "new"} {
		bridge.Serve(transporttest.Document(direct(s.address, servers.Password, "options: {receiver: {stream: in, start: "+from+"}}"), transporttest.Side{}, "out", ""))
		must(s.Publish(t.Context(), "in.x", []byte(from)))
		bridge.Await("it arrives", func() bool { return len(probe.Received()) > i })
		if got := probe.Received()[i].Payload; string(got) != from {
			t.Fatalf("message %d is %q", i, got)
		}
		if err := bridge.Stop(t.Context()); err != nil {
			t.Fatal(err)
		}
		bridge.Restart()
	}
}

func TestEachBridgeGetsTheWholeStream(t *testing.T) {
	s := start(t)
	must(s.Publish(t.Context(), "in.x", []byte("for both")))
	document := transporttest.Document(direct(s.address, servers.Password, source), transporttest.Side{}, "out", "")
	for _, id := range []string{"billing", "audit"} {
		probe := new(transporttest.Probe)
		bridge := planetest.New(t, nats.Transport(), probe.Transport())
		bridge.Serve(strings.Replace(document, "id: conformance", "id: "+id, 1))
		bridge.Await(id+" gets it", func() bool { return len(probe.Received()) == 1 })
	}
}

func BenchmarkBesideMinimalLoop(b *testing.B) {
	transporttest.Race{Small: 30_000, Large: 4000, Lane: func(b *testing.B, count int, payload []byte) transporttest.Lane {
		s := start(b)
		for range count {
			must(s.PublishAsync("in.x", payload, jetstream.WithStallWait(planetest.Patience)))
		}
		<-s.PublishAsyncComplete()
		bridge := planetest.New(b, nats.Transport())
		document := transporttest.Document(direct(s.address, servers.Password, source), direct(s.address, servers.Password, ""), "out.x", "")
		return transporttest.Lane{
			Bridge:  func() { transporttest.Carry(bridge, document, count); bridge.Halt() },
			Minimal: func() { minimalLoop(b, s, count) },
		}
	}}.Run(b)
}

func minimalLoop(b *testing.B, s server, count int) {
	type pending struct {
		in  jetstream.Msg
		out jetstream.PubAckFuture
	}
	out, window := dial(b, s.address), make(chan pending, 1024)
	consumer := must(s.CreateConsumer(b.Context(), "in", jetstream.ConsumerConfig{Durable: "loop", MaxAckPending: 1024}))
	defer must(consumer.Consume(func(m jetstream.Msg) { window <- pending{m, must(out.PublishAsync("out.x", m.Data()))} })).Stop()
	for range count {
		p := <-window
		<-p.out.Ok()
		must(0, p.in.Ack())
	}
}
