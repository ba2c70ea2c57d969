package mqtt

import (
	"errors"
	"fmt"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

// writeChunk is how much is gathered for one write. A larger payload is written from where it lies.
const writeChunk = 256 << 10

// sender is the state of a connection's publishes.
type sender struct {
	// Only send uses these. unacked are the QoS 0 messages in buffer.
	buffer, properties []byte
	unacked            []*dataplane.Dispatch
	// mayHaveStale is true until a resumed session's unfinished QoS 2 exchanges have been released.
	mayHaveStale bool

	slotsMu sync.Mutex
	// slots[i] is the publish with packet id i+1. They are used in rotation from cursor.
	slots  []slot
	cursor int
}

type slot struct {
	dispatch *dataplane.Dispatch
	// awaiting is the type of the packet that comes next.
	awaiting byte
}

func (c *conn) SendWindow() int { return c.limits.window }

func (c *conn) Send(batch []*dataplane.Dispatch) error { return c.send(batch, c.write) }

// TrySend implements dataplane.TrySender.
func (c *conn) TrySend(batch []*dataplane.Dispatch) bool {
	return c.tryWriting(func() error { return c.send(batch, c.writeLocked) })
}

type writeFunc func(parts ...[]byte) error

func (c *conn) send(batch []*dataplane.Dispatch, write writeFunc) error {
	for _, d := range batch {
		p, err := c.prepare(d)
		if err != nil {
			d.Done(err)
			continue
		}
		var id uint16
		if p.qos == 0 {
			c.unacked = append(c.unacked, d)
		} else {
			id = c.takeSlot(d, p.qos)
		}
		c.buffer = p.appendHead(c.buffer, id)
		if len(c.buffer)+len(p.payload) <= writeChunk {
			c.buffer = append(c.buffer, p.payload...)
		} else if err := c.flush(p.payload, write); err != nil {
			return err
		}
	}
	return c.flush(nil, write)
}

func (c *conn) flush(tail []byte, write writeFunc) error {
	if err := write(c.buffer, tail); err != nil {
		return err
	}
	for _, d := range c.unacked {
		d.Done(nil)
	}
	clear(c.unacked)
	c.buffer, c.unacked = c.buffer[:0], c.unacked[:0]
	return nil
}

// prepare holds a message to the limits that the broker stated, since it would hang up on one that broke them.
func (c *conn) prepare(d *dataplane.Dispatch) (outbound, error) {
	settings := &d.Settings().(*SenderOptions).Sender
	p := outbound{
		topic: d.Address, payload: d.Message.Payload, bare: c.endpoint.is311(),
		qos: min(byte(settings.QoS), c.limits.maxQoS), retain: valueOr(settings.Retain, d.Message.Retain),
	}
	var err error
	if !p.bare {
		p.properties, err = packProperties(d.Message)
		c.properties = appendTrail(append(c.properties[:0], p.properties...), d)
		p.properties = c.properties
	}
	switch {
	case err != nil:
		return p, dataplane.Rejected(dataplane.CodeInvalidPayload, err)
	case p.qos == 0 && settings.QoS > 0:
		return p, dataplane.Rejected(dataplane.CodeUnsupported, errors.New("the broker takes only QoS 0, which can lose messages: set the sender's qos to 0 to accept that"))
	case p.retain && !c.limits.retain:
		return p, dataplane.Rejected(dataplane.CodeUnsupported, errors.New("the broker does not retain messages: set the sender's retain to false"))
	case p.size() > c.limits.maxPacket:
		return p, dataplane.Rejected(dataplane.CodeTooLarge, fmt.Errorf("the packet has %d bytes and the broker takes at most %d", p.size(), c.limits.maxPacket))
	}
	return p, nil
}

// takeSlot always finds one, since the runtime keeps within SendWindow.
func (c *conn) takeSlot(d *dataplane.Dispatch, qos byte) (id uint16) {
	c.slotsMu.Lock()
	defer c.slotsMu.Unlock()
	awaiting := packets.PUBACK
	if qos == 2 {
		awaiting = packets.PUBREC
		c.releaseStale()
	}
	for c.slots[c.cursor].dispatch != nil {
		c.cursor = (c.cursor + 1) % len(c.slots)
	}
	c.slots[c.cursor], id = slot{d, awaiting}, uint16(c.cursor+1)
	c.cursor = (c.cursor + 1) % len(c.slots)
	return id
}

// releaseStale finishes whatever QoS 2 exchanges an earlier connection left,
// oldest first. The broker would take a new message under one of their ids
// for a repeat, and discard it.
func (c *conn) releaseStale() {
	if !c.mayHaveStale {
		return
	}
	c.mayHaveStale = false
	for i := range c.slots {
		c.buffer = appendAck(c.buffer, packets.PUBREL, uint16((c.cursor+i)%len(c.slots)+1))
	}
}

func (c *conn) onPublishAck(packetType byte, id uint16, reason byte) error {
	c.slotsMu.Lock()
	if id == 0 || int(id) > len(c.slots) || c.slots[id-1].awaiting != packetType {
		c.slotsMu.Unlock()
		return nil // an answer to releaseStale, or to an earlier connection
	}
	s := &c.slots[id-1]
	if packetType == packets.PUBREC && reason < reasonFailure {
		s.awaiting = packets.PUBCOMP
		c.slotsMu.Unlock()
		return c.queueAck(packets.PUBREL, id)
	}
	d := s.dispatch
	*s = slot{}
	c.slotsMu.Unlock()
	d.Done(publishError(reason, d.Settings().(*SenderOptions).Sender.ThrottleRetryAfter))
	return nil
}
