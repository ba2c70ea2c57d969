package rig

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/eclipse/paho.golang/packets"
)

// Publishes and acks are coded here without allocating. The rig shares no code
// with the bridge's codec, so that one mistake cannot pass on both sides.

var errMalformed = errors.New("a malformed packet arrived")

// reader splits a connection into packets, in place.
type reader struct {
	from           io.Reader
	buffer, unread []byte
}

func newReader(from io.Reader) *reader { return &reader{from: from, buffer: make([]byte, 4<<10)} }

// fill reads once. It overwrites the packets that next has returned.
func (r *reader) fill() error {
	kept := copy(r.buffer, r.unread)
	n, err := r.from.Read(r.buffer[kept:])
	r.unread = r.buffer[:kept+n]
	const ample = 256 << 10
	if full := len(r.unread) == len(r.buffer); full && (len(r.buffer) < ample || kept > n) {
		r.buffer = make([]byte, 2*len(r.buffer))
	}
	if n > 0 {
		return nil // the next read repeats any error
	}
	return err
}

// next returns the next packet, if all of it has been read.
func (r *reader) next() (_ packet, ok bool) {
	if len(r.unread) < 2 {
		return packet{}, false
	}
	length, n := binary.Uvarint(r.unread[1:])
	if n <= 0 || length > uint64(len(r.unread)-1-n) {
		return packet{}, false
	}
	whole := r.unread[:1+n+int(length)]
	r.unread = r.unread[len(whole):]
	return packet{whole, whole[1+n:]}, true
}

type packet struct{ whole, body []byte }

func (p packet) kind() byte { return p.whole[0] >> 4 }

func (p packet) decode() (packets.Packet, error) {
	decoded, err := packets.ReadPacket(bytes.NewReader(p.whole))
	if err != nil {
		return nil, err
	}
	return decoded.Content, nil
}

// ackedID is 0, which no message has, if the packet is too short.
func (p packet) ackedID() uint16 {
	if len(p.body) < 2 {
		return 0
	}
	return binary.BigEndian.Uint16(p.body)
}

type publish struct {
	qos            byte
	packetID       uint16
	topic, payload []byte
}

// publish skips the properties: a bridge may add its own.
func (p packet) publish() (m publish, err error) {
	if len(p.body) < 2 {
		return m, errMalformed
	}
	m.qos = p.whole[0] >> 1 & 3
	topicEnd := 2 + int(binary.BigEndian.Uint16(p.body))
	propertiesAt := topicEnd + packetIDBytes(m.qos)
	if len(p.body) < propertiesAt {
		return m, errMalformed
	}
	if m.topic = p.body[2:topicEnd]; m.qos > 0 {
		m.packetID = binary.BigEndian.Uint16(p.body[topicEnd:])
	}
	rest := p.body[propertiesAt:]
	length, n := binary.Uvarint(rest)
	if n <= 0 || length > uint64(len(rest)-n) {
		return m, errMalformed
	}
	m.payload = rest[n+int(length):]
	return m, nil
}

func packetIDBytes(qos byte) int { return 2 * int(min(qos, 1)) }

// publishHeader is what precedes the payload, with the parts that never change already encoded.
type publishHeader struct {
	qos               byte
	topic, properties []byte
}

func newPublishHeader(topic string, qos byte, subscriptionID *int) publishHeader {
	var properties []byte
	if subscriptionID != nil {
		properties = binary.AppendUvarint([]byte{packets.PropSubscriptionIdentifier}, uint64(*subscriptionID))
	}
	return publishHeader{
		qos:        qos,
		topic:      append(binary.BigEndian.AppendUint16(nil, uint16(len(topic))), topic...),
		properties: append(binary.AppendUvarint(nil, uint64(len(properties))), properties...),
	}
}

func (h *publishHeader) append(out []byte, packetID uint16, payloadSize int) []byte {
	length := len(h.topic) + packetIDBytes(h.qos) + len(h.properties) + payloadSize
	out = binary.AppendUvarint(append(out, packets.PUBLISH<<4|h.qos<<1), uint64(length))
	if out = append(out, h.topic...); h.qos > 0 {
		out = binary.BigEndian.AppendUint16(out, packetID)
	}
	return append(out, h.properties...)
}

func writeAck(out *bytes.Buffer, kind byte, packetID uint16) {
	first := kind << 4
	if kind == packets.PUBREL {
		first |= 2
	}
	out.Write([]byte{first, 2, byte(packetID >> 8), byte(packetID)})
}
