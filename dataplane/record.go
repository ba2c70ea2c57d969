package dataplane

import (
	"encoding/binary"
	"fmt"
)

// recordFormat is the version of an outbox record: what the message's filter
// captured, in case the route's filters have changed by the time it is sent, and then the message.
const recordFormat = 1

var possibleDuplicate = Header{HeaderPossibleDuplicate, "true"}

func appendRecord(b []byte, d *Dispatch) []byte {
	m, filter := *d.Message, d.delivery.filter
	m.Processed = true
	var room [64]byte
	if trail := d.AppendTrail(room[:0]); len(trail) > 0 {
		m.Headers = append(m.Headers[:len(m.Headers):len(m.Headers)], Header{HeaderTrail, string(trail)})
	}
	captured := room[:0]
	if filter != nil {
		levels, rest := filter.Wildcards()
		var hasRest byte
		if rest {
			hasRest = 1
		}
		captured = binary.AppendUvarint(append(captured, hasRest), uint64(levels))
		for n := range levels + 1 {
			captured = appendField(captured, filter.Capture(m.Topic, n))
		}
	}
	return AppendMessage(appendField(append(b, recordFormat), captured), &m)
}

func decodeRecord(data []byte) (Message, storedCaptures, error) {
	if len(data) == 0 {
		return Message{}, nil, errDamagedMessage
	}
	if data[0] > recordFormat {
		return Message{}, nil, fmt.Errorf("outbox record has format %d and this release reads up to %d: upgrade cohort", data[0], recordFormat)
	}
	r := fieldReader{rest: data[1:]}
	captured := r.field()
	if r.damaged {
		return Message{}, nil, errDamagedMessage
	}
	m, err := DecodeMessage(r.rest)
	return m, captured, err
}

// storedCaptures is a Filter that only remembers what it matched.
type storedCaptures []byte

func (*storedCaptures) Match(string) bool { return true }

func (c *storedCaptures) Wildcards() (levels int, rest bool) {
	if len(*c) == 0 {
		return 0, false
	}
	r := fieldReader{rest: (*c)[1:]}
	return int(r.number()), (*c)[0] == 1
}

func (c *storedCaptures) Capture(_ string, n int) string {
	if len(*c) == 0 {
		return ""
	}
	r := fieldReader{rest: (*c)[1:]}
	r.number()
	for range n {
		r.field()
	}
	return string(r.field())
}
