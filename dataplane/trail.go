package dataplane

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// A trail is the header that stops loops. It holds a checksum of the payload, and
// for each route passed a mark of the route and one of the place and topic where
// it found the message. A message is dropped when it meets a route again, or is
// about to be sent back to where it was found.
//
// Marks are salted by cohort, since localhost is another broker at every site.
// The checksum voids a trail that an application has copied onto a new message.
const (
	checksumSize = 4
	markSize     = 8
	hopSize      = 2 * markSize
	maxHops      = 32
)

var (
	trailEncoding = base64.RawURLEncoding
	failTooFar    = &Failure{CategoryRejected, CodeLoop, fmt.Errorf("the message has crossed %d routes, and is probably in a loop", maxHops)}
)

// trail is a delivery's part in one.
type trail struct {
	// before holds the hops that the message came with.
	before []byte
	// route and found are the marks of this hop; route is zero when it adds none.
	route, found uint64
}

func markOf(salt, name string) uint64 {
	if name == "" {
		return 0
	}
	return xxh3.HashString(salt+"\x00"+name) | 1
}

func markAt(place uint64, topic string) uint64 { return place ^ xxh3.HashString(topic) }

func (t *trail) begin(r *route, a *Arrival) *Failure {
	m := &a.Message
	*t = trail{route: r.mark, found: markAt(r.sourcePlace, m.Topic)}
	if len(m.Headers) == 0 {
		return nil
	}
	text, _ := m.Header(HeaderTrail)
	raw, err := trailEncoding.DecodeString(text)
	if err != nil || len(raw)%hopSize != checksumSize || binary.BigEndian.Uint32(raw) != uint32(a.checksumOf(m.Payload)) {
		return nil
	}
	switch t.before = raw[checksumSize:]; {
	case t.has(0, r.mark):
		return failLooped
	case len(t.before) >= maxHops*hopSize:
		return failTooFar
	}
	return nil
}

func (t *trail) has(offset int, mark uint64) bool {
	for hop := range slices.Chunk(t.before, hopSize) {
		if binary.BigEndian.Uint64(hop[offset:]) == mark {
			return true
		}
	}
	return false
}

func (t *trail) visited(place uint64, topic string) bool {
	return len(t.before) > 0 && place != 0 && t.has(markSize, markAt(place, topic))
}

// AppendTrail appends the value that a transport with a Place must send as
// HeaderTrail, after the message's own headers. It appends nothing when there is none to send.
func (d *Dispatch) AppendTrail(b []byte) []byte {
	t := &d.delivery.trail
	if t.route == 0 || d.binding.place == 0 {
		return b
	}
	raw := make([]byte, 0, checksumSize+4*hopSize)
	raw = binary.BigEndian.AppendUint32(raw, uint32(d.delivery.arrival.checksumOf(d.Message.Payload)))
	raw = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(raw, t.before...), t.route), t.found)
	return trailEncoding.AppendEncode(b, raw)
}

// Checksum is a hash of the payload. A transport that needs one asks for it
// before Deliver, which spares the trail a second pass over the payload.
// It is no CRC, since all payloads that end with their own CRC have the same one.
func (a *Arrival) Checksum() uint64 {
	a.checksum, a.summed = a.checksumOf(a.Payload), true
	return a.checksum
}

func (a *Arrival) checksumOf(payload []byte) uint64 {
	if a.summed && len(payload) > 0 && len(payload) == len(a.Payload) && &payload[0] == &a.Payload[0] {
		return a.checksum
	}
	return xxh3.Hash(payload)
}
