package mqtt

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

// User properties that carry a message's id and subject, as GoBridge names them.
const (
	propertyID      = dataplane.HeaderMessageID
	propertySubject = "gobridge.subject"
)

const (
	flagRetain    = 0x01
	flagDuplicate = 0x08
	// headroom is what a topic and properties may add to the largest payload.
	headroom = 256 << 10
	// keptOfOversize is how much of a message over the limit is read, for its dead letter.
	keptOfOversize = 8 << 20
)

// inbound is a PUBLISH from the broker.
type inbound struct {
	dataplane.Arrival
	packetID  uint16
	duplicate bool
	firstTag  [1]uint32
}

// readPublish holds a bounded part of the packet, whatever length it claims.
// A bare one, of MQTT 3.1.1, has no place for properties.
func readPublish(r *bufio.Reader, kind byte, length, maxPayload int, bare bool) (*inbound, error) {
	body, err := readBody(r, min(length, max(maxPayload, keptOfOversize)+headroom))
	if err != nil {
		return nil, err
	}
	cut, err := r.Discard(length - len(body))
	if err != nil {
		return nil, err
	}
	p := &inbound{duplicate: kind&flagDuplicate != 0}
	p.QoS, p.Retain = kind>>1&3, kind&flagRetain != 0
	p.BestEffort = p.QoS == 0
	fields := cursor{rest: body}
	p.Topic = string(fields.sized())
	if p.QoS > 0 {
		p.packetID = binary.BigEndian.Uint16(fields.take(2))
	}
	var size int
	if !bare {
		size = fields.varint()
	}
	if fields.short || p.QoS > 2 || p.Topic == "" { // we allow no topic aliases
		return nil, errMalformed
	}
	if size > len(fields.rest) && cut > 0 {
		p.FullSize = length
		return p, nil
	}
	if size > len(fields.rest) || !p.readProperties(cursor{rest: fields.take(size)}) {
		return nil, errMalformed
	}
	p.Payload = fields.rest
	if full := len(p.Payload) + cut; full > maxPayload || cut > 0 {
		p.FullSize = full
	}
	return p, nil
}

func (p *inbound) readProperties(fields cursor) (ok bool) {
	p.Via = p.firstTag[:0]
	for len(fields.rest) > 0 && !fields.short {
		switch fields.take(1)[0] {
		case packets.PropSubscriptionIdentifier:
			p.Via = append(p.Via, uint32(fields.varint()))
		case packets.PropPayloadFormat:
			p.Text = fields.take(1)[0] == 1
		case packets.PropMessageExpiry:
			seconds := max(binary.BigEndian.Uint32(fields.take(4)), 1)
			p.Expires = time.Now().Add(time.Duration(seconds) * time.Second)
		case packets.PropContentType:
			p.ContentType = string(fields.sized())
		case packets.PropResponseTopic:
			p.ResponseTopic = string(fields.sized())
		case packets.PropCorrelationData:
			p.Correlation = fields.sized()
		case packets.PropUser:
			p.addHeader(dataplane.Header{Name: string(fields.sized()), Value: string(fields.sized())})
		default:
			return false
		}
	}
	return !fields.short
}

func (p *inbound) addHeader(h dataplane.Header) {
	p.Headers = append(p.Headers, h)
	switch h.Name {
	case propertyID:
		p.ID = h.Value
	case propertySubject:
		p.Subject = h.Value
	}
}

// cursor reads fields. Past the end it yields zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.short = nil, true
		return make([]byte, n)
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) sized() []byte { return c.take(int(binary.BigEndian.Uint16(c.take(2)))) }

func (c *cursor) varint() int {
	value, n := binary.Uvarint(c.rest)
	if n <= 0 || value > maxRemainingLength {
		c.rest, c.short = nil, true
		return 0
	}
	c.rest = c.rest[n:]
	return int(value)
}

// outbound is a PUBLISH to be written.
type outbound struct {
	topic      string
	properties []byte
	payload    []byte
	qos        byte
	retain     bool
	bare       bool
}

func (p *outbound) remainingLength() int {
	length := 2 + len(p.topic) + len(p.payload)
	if !p.bare {
		length += varintSize(len(p.properties)) + len(p.properties)
	}
	if p.qos > 0 {
		length += 2
	}
	return length
}

func (p *outbound) size() int {
	length := p.remainingLength()
	return 1 + varintSize(length) + length
}

// appendHead appends all but the payload.
func (p *outbound) appendHead(b []byte, id uint16) []byte {
	kind := packets.PUBLISH<<4 | p.qos<<1
	if p.retain {
		kind |= flagRetain
	}
	b = binary.AppendUvarint(append(b, kind), uint64(p.remainingLength()))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(p.topic))), p.topic...)
	if p.qos > 0 {
		b = binary.BigEndian.AppendUint16(b, id)
	}
	if p.bare {
		return b
	}
	return append(binary.AppendUvarint(b, uint64(len(p.properties))), p.properties...)
}

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

// packProperties checks what paho would cut short or a broker hang up on.
func packProperties(m *dataplane.Message) ([]byte, error) {
	if len(m.Headers)+len(m.ID)+len(m.Subject)+len(m.ContentType)+len(m.ResponseTopic)+len(m.Correlation) == 0 &&
		!m.Text && m.Expires.IsZero() {
		return nil, nil
	}
	p := packets.Properties{ContentType: m.ContentType, ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation}
	if m.Text {
		p.PayloadFormat = new(byte(1))
	}
	if !m.Expires.IsZero() {
		p.MessageExpiry = new(uint32(min(max(math.Ceil(time.Until(m.Expires).Seconds()), 1), math.MaxUint32)))
	}
	p.User = make([]packets.User, len(m.Headers), len(m.Headers)+2)
	for i, h := range m.Headers {
		p.User[i] = packets.User{Key: h.Name, Value: h.Value}
	}
	for _, own := range [...]packets.User{{Key: propertyID, Value: m.ID}, {Key: propertySubject, Value: m.Subject}} {
		if own.Value != "" && !slices.Contains(p.User, own) {
			p.User = append(p.User, own)
		}
	}
	for _, u := range p.User {
		if err := cmp.Or(checkText(u.Key), checkText(u.Value)); err != nil {
			return nil, fmt.Errorf("header %.64q cannot be a user property: %w", u.Key, err)
		}
	}
	if err := cmp.Or(checkText(m.ContentType), checkText(m.ResponseTopic)); err != nil {
		return nil, fmt.Errorf("the content type or response topic cannot be sent: %w", err)
	}
	if len(m.Correlation) > math.MaxUint16 {
		return nil, fmt.Errorf("the correlation data has %d bytes, and MQTT allows %d", len(m.Correlation), math.MaxUint16)
	}
	return p.Pack(packets.PUBLISH)
}

// appendTrail adds the loop trail as a last user property, with no allocation since nearly every message has one.
func appendTrail(properties []byte, d *dataplane.Dispatch) []byte {
	b := binary.BigEndian.AppendUint16(append(properties, packets.PropUser), uint16(len(dataplane.HeaderTrail)))
	b = append(append(b, dataplane.HeaderTrail...), 0, 0)
	start := len(b)
	if b = d.AppendTrail(b); len(b) == start {
		return properties
	}
	binary.BigEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	return b
}
