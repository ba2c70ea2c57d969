package main

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/simulations/servers"
)

// Two bridges that shared a consumer would each deliver only a part of the stream.
func TestInitBridgesOfOneStreamEachGetAllOfIt(t *testing.T) {
	t.Parallel()
	address := servers.NATS(t)
	conn, err := nats.Connect(address, nats.UserInfo(servers.User, servers.Password))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, name := range []string{"in", "left", "right"} {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}})
		must(t, err)
	}
	_, err = js.Publish(ctx, "in.a.b", []byte("hello"))
	must(t, err)

	for _, side := range []string{"left", "right"} {
		s := newShell(t, "SOURCE_PASSWORD="+servers.Password, "DESTINATION_PASSWORD="+servers.Password)
		s.expect(fmt.Sprintf("init nats://%s@%s in.> nats://%[1]s@%[2]s --stream in --address %s.{match.rest} --id site.%[3]s --allow-plaintext-credentials",
			servers.User, address, side), 0)
		member := s.start("run --config cohort.yaml")
		t.Cleanup(func() { _ = member.Process.Signal(syscall.SIGTERM) })

		copies, err := js.OrderedConsumer(ctx, side, jetstream.OrderedConsumerConfig{})
		must(t, err)
		got, err := copies.Next(jetstream.FetchMaxWait(30 * time.Second))
		if err != nil || got.Subject() != side+".a.b" || string(got.Data()) != "hello" {
			t.Fatalf("%s got %v, %v", side, got, err)
		}
	}
}
