package broker_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPublishDoesNotEraseTheUnackedMessageWithItsID(t *testing.T) {
	b := brokertest.Start(t, broker.Options{Kind: broker.Embedded})
	var conn net.Conn
	expect := func(kind byte) *packets.ControlPacket {
		t.Helper()
		p, err := packets.ReadPacket(conn)
		must(t, err)
		if p.Type != kind {
			t.Fatalf("got %s, want packet type %d", p, kind)
		}
		return p
	}
	exchange := func(p packets.Packet, answer byte) *packets.ControlPacket {
		t.Helper()
		_, err := p.WriteTo(conn)
		must(t, err)
		return expect(answer)
	}
	connect := func() {
		var err error
		conn, err = net.Dial("tcp", b.Addr)
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
		exchange(&packets.Connect{
			ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "both-ways",
			Properties: &packets.Properties{SessionExpiryInterval: new(uint32(60))},
		}, packets.CONNACK)
	}

	connect()
	exchange(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "in", QoS: 1}}}, packets.SUBACK)
	must(t, (&traffic.Stream{Client: brokertest.Client(t, b), Topic: "in"}).Send(t.Context(), 1))
	id := expect(packets.PUBLISH).PacketID()
	if acked := exchange(&packets.Publish{PacketID: id, Topic: "out", QoS: 1}, packets.PUBACK).PacketID(); acked != id {
		t.Fatalf("publish %d was acked as %d", id, acked)
	}
	must(t, conn.Close())
	connect()
	defer conn.Close()
	expect(packets.PUBLISH)
}

func TestResumingASessionLosesNothing(t *testing.T) {
	b := brokertest.Start(t, broker.Options{Kind: broker.Embedded})
	collector := brokertest.Client(t, b, "in")
	stream := &traffic.Stream{Client: brokertest.Client(t, b), Topic: "in"}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	stop := stream.Start(20000)
	defer stop()
	for range 100 {
		must(t, collector.Reconnect(ctx))
	}
	stop()
	if tally := stream.AwaitAll(ctx, time.Minute, collector); tally.Sent == 0 || tally.Lost != 0 {
		t.Errorf("%+v", tally)
	}
}
