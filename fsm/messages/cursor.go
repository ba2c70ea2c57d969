package messages

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
)

// ErrBadCursor refuses a cursor that no page gave.
var ErrBadCursor = errors.New("the cursor is not the next of any page")

const positionBytes = timeBytes + 8

// Cursor continues a listing on any member, whatever is deleted meanwhile. It
// leaves out what was stored after the first page, so every listing ends.
type Cursor string

func newCursor(addedBy uint64, position []byte) Cursor {
	return Cursor(base64.RawURLEncoding.EncodeToString(append(numberKey(addedBy), position...)))
}

// Resume narrows the filter to what follows the page that gave the cursor.
func (f Filter) Resume(c Cursor) (Filter, error) {
	raw, err := base64.RawURLEncoding.DecodeString(string(c))
	if err != nil || len(raw) != 8+positionBytes {
		return f, ErrBadCursor
	}
	f.AddedBy, f.from = binary.BigEndian.Uint64(raw), string(raw[8:])
	return f, nil
}

// Count returns how many entries match. It reads their keys alone.
func (m *Machine) Count(filter Filter) (count int64, err error) {
	err = m.readDLQ(func(q *dlq) error {
		if filter == (Filter{}) {
			count = q.Count
			return nil
		}
		for range q.positions(filter) {
			count++
		}
		return nil
	})
	return count, err
}
