package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// conn is one connection, whichever end dialled it. It answers everything
// that one read brought with one write.
type conn struct {
	rig    *Rig
	side   side
	socket net.Conn
	// root is the first level of the topics that it publishes.
	root    string
	replies bytes.Buffer
	// stream is set at the source, after the handshake.
	stream *stream
	// delay is set at a destination that is far away.
	delay *delayLine
}

func (r *Rig) newConn(at side, socket net.Conn, root string) *conn {
	c := &conn{rig: r, side: at, socket: socket, root: root}
	if at == destination && r.load.RoundTrip > 0 {
		c.delay = newDelayLine(c)
		r.workers.Go(c.delay.run)
	}
	return c
}

func (c *conn) serve() {
	defer c.socket.Close()
	defer context.AfterFunc(c.rig.life, func() { _ = c.socket.Close() })()
	var err error
	for in := newReader(c.socket); err == nil; {
		err = c.answer(in)
	}
	if c.stream != nil {
		c.stream.close()
	}
	// Before the traffic, a client may come and go as it likes; after it, the bridge stops.
	if c.rig.running.Load() {
		c.rig.end(fmt.Errorf("a connection to the %s ended under traffic: %w", c.side, err))
	}
}

func (c *conn) answer(in *reader) error {
	if err := in.fill(); err != nil {
		return err
	}
	now := c.rig.now()
	for p, ok := in.next(); ok; p, ok = in.next() {
		if err := c.handle(p, now); err != nil {
			return errors.Join(err, c.flush())
		}
	}
	return c.flush()
}

func (c *conn) handle(p packet, now time.Duration) error {
	switch kind := p.kind(); kind {
	case packets.PUBLISH:
		if c.side != destination {
			return errors.New("a message was published to the source")
		}
		m, err := p.publish()
		if err != nil {
			return err
		}
		c.acknowledge(c.rig.arrive(m, now), now)
	case packets.PUBREL:
		c.acknowledge(receipt{kind: packets.PUBCOMP, packetID: p.ackedID()}, now)
	case packets.PUBACK, packets.PUBREC, packets.PUBCOMP:
		if c.stream == nil {
			return errors.New("an ack came before any message")
		}
		if kind == packets.PUBREC {
			writeAck(&c.replies, packets.PUBREL, p.ackedID())
		}
		return c.stream.acked(kind, p.ackedID())
	default:
		return c.control(p)
	}
	return nil
}

func (c *conn) acknowledge(r receipt, now time.Duration) {
	// A probe at QoS 0 is owed nothing, and must not take a place in the window.
	if c.delay != nil && r != (receipt{}) {
		c.delay.hold(r, now)
	} else {
		r.issue(&c.replies)
	}
}

func (c *conn) reply(p packets.Packet) {
	_, _ = p.WriteTo(&c.replies) // a buffer takes everything
}

func (c *conn) flush() error {
	_, err := c.replies.WriteTo(c.socket)
	return err
}
