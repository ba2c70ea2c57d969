package rig

import (
	"bufio"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// client speaks to the rig through paho's codec.
type client struct {
	socket net.Conn
	in     *bufio.Reader
	mu     sync.Mutex
	// connack is the rig's answer.
	connack *packets.Connack
}

func connect(t *testing.T, addr string, receiveMaximum uint16) *client {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	c := &client{socket: socket, in: bufio.NewReader(socket)}
	c.send(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, Properties: &packets.Properties{ReceiveMaximum: &receiveMaximum}})
	c.connack = expect[*packets.Connack](t, c)
	return c
}

func (c *client) send(p packets.Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = p.WriteTo(c.socket) // a failure shows as silence
}

// next returns nil once the connection has ended.
func (c *client) next() packets.Packet {
	p, err := packets.ReadPacket(c.in)
	if err != nil {
		return nil
	}
	return p.Content
}

func expect[P packets.Packet](t *testing.T, c *client) P {
	t.Helper()
	got := c.next()
	p, ok := got.(P)
	if !ok {
		t.Fatalf("got %v, want a %T", got, p)
	}
	return p
}

const subscriptionID = 300

func (c *client) subscribe(t *testing.T, filter string) {
	t.Helper()
	c.send(&packets.Subscribe{PacketID: 1, Properties: &packets.Properties{SubscriptionIdentifier: new(subscriptionID)},
		Subscriptions: []packets.SubOptions{{Topic: filter, QoS: 2}}})
	expect[*packets.Suback](t, c)
}

// relay is a small bridge. It is correct, except that a fault may take over one message.
type relay struct {
	source, destination *client

	mu     sync.Mutex
	lastID uint16
	// owed maps a packet id at the destination to the message that waits for its ack.
	owed map[uint16]*packets.Publish
}

// fault handles the message numbered victim.
type fault func(r *relay, m *packets.Publish)

const victim = 10

func startRelay(t *testing.T, rig *Rig, sourceAddr, destinationAddr, filter string, misbehave fault) {
	t.Helper()
	r := &relay{source: connect(t, sourceAddr, 1024), destination: connect(t, destinationAddr, 1024), owed: map[uint16]*packets.Publish{}}
	r.source.subscribe(t, filter)
	go func() {
		for p := r.source.next(); p != nil; p = r.source.next() {
			switch p := p.(type) {
			case *packets.Publish:
				if l, _ := rig.payloads.verify(p.Payload); l.number == victim && misbehave != nil {
					misbehave(r, p)
				} else {
					r.forward(p)
				}
			case *packets.Pubrel:
				r.source.send(&packets.Pubcomp{PacketID: p.PacketID, Properties: &packets.Properties{}})
			}
		}
	}()
	go func() {
		for p := r.destination.next(); p != nil; p = r.destination.next() {
			switch p := p.(type) {
			case *packets.Puback:
				r.delivered(p.PacketID)
			case *packets.Pubrec:
				r.delivered(p.PacketID)
				r.destination.send(&packets.Pubrel{PacketID: p.PacketID, Properties: &packets.Properties{}})
			}
		}
	}()
}

// forward publishes a message, and acks it once the destination has.
func (r *relay) forward(m *packets.Publish) { r.publish(*m, m) }

// publish sends a message on. The destination's ack releases that of settles, unless it is nil.
func (r *relay) publish(m packets.Publish, settles *packets.Publish) {
	r.mu.Lock()
	r.lastID = r.lastID%60000 + 1
	m.PacketID, r.owed[r.lastID] = r.lastID, settles
	r.mu.Unlock()
	m.Topic = destinationRoot + strings.TrimPrefix(m.Topic, sourceRoot)
	m.Properties = &packets.Properties{User: []packets.User{{Key: "via", Value: "relay"}}}
	r.destination.send(&m)
}

func (r *relay) delivered(id uint16) {
	r.mu.Lock()
	m := r.owed[id]
	r.mu.Unlock()
	if m != nil {
		r.ack(m)
	}
}

func (r *relay) ack(m *packets.Publish) {
	if m.QoS == 1 {
		r.source.send(&packets.Puback{PacketID: m.PacketID, Properties: &packets.Properties{}})
	} else {
		r.source.send(&packets.Pubrec{PacketID: m.PacketID, Properties: &packets.Properties{}})
	}
}
