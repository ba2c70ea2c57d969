package messages

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"
)

// MaxPage is the most entries that one List returns.
const MaxPage = 10_000

// maxPageBytes ends a page early when its entries have very large details.
const maxPageBytes = 32 << 20

// ErrNotFound means that the DLQ has no entry with that id.
var ErrNotFound = errors.New("no such dead letter")

// Filter selects entries. A zero field selects all.
type Filter struct {
	RouteID  string
	Category string
	// Since is inclusive and Before is exclusive.
	Since, Before time.Time
	// AddedBy leaves out what was stored after Summary.Added had this value.
	AddedBy uint64
	// from is the position at which a cursor resumes.
	from string
}

// Page is a run of entries, oldest first, without their messages.
type Page struct {
	Entries []Entry
	// More is whether other entries match after these.
	More bool
	// Next continues with them; see Filter.Resume.
	Next Cursor
}

// positions walks the matching entries, oldest first, by their keys alone.
func (q *dlq) positions(f Filter) iter.Seq[[]byte] {
	cursor, prefix := q.records.Cursor(), []byte(nil)
	if f.RouteID != "" || f.Category != "" {
		cursor, prefix = q.index.Cursor(), selector(f.RouteID, f.Category)
	}
	start, end := prefix, timeKey(f.Before)
	if !f.Since.IsZero() {
		start = slices.Concat(prefix, timeKey(f.Since))
	}
	if resumed := append(slices.Clip(prefix), f.from...); bytes.Compare(resumed, start) > 0 {
		start = resumed
	}
	return func(yield func([]byte) bool) {
		for key, _ := cursor.Seek(start); key != nil && bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			position := key[len(prefix):]
			if !f.Before.IsZero() && bytes.Compare(position, end) >= 0 {
				return
			}
			if f.AddedBy != 0 && binary.BigEndian.Uint64(position[timeBytes:]) > f.AddedBy {
				continue
			}
			if !yield(position) {
				return
			}
		}
	}
}

func (m *Machine) readDLQ(read func(*dlq) error) error {
	return m.view(func(tx *bbolt.Tx) error {
		q, err := openDLQ(tx)
		if err != nil {
			return err
		}
		return read(q)
	})
}

// Summary gives the size of this member's copy of the DLQ.
func (m *Machine) Summary() (summary Summary, err error) {
	err = m.readDLQ(func(q *dlq) error {
		summary = q.Summary
		return nil
	})
	return summary, err
}

// HasRoom reports whether adding an entry of this id and size would succeed.
func (m *Machine) HasRoom(id string, size, limit int64) (room bool, err error) {
	err = m.readDLQ(func(q *dlq) error {
		room = q.Bytes+size <= limit || q.knows(id)
		return nil
	})
	return room, err
}

// Get returns one entry with its message.
func (m *Machine) Get(id string) (entry Entry, err error) {
	err = m.readDLQ(func(q *dlq) error {
		position := q.ids.Get([]byte(id))
		if position == nil {
			return ErrNotFound
		}
		entry, err = decodeRecord(q.records.Get(position))
		entry.Message = append(entry.Message, q.messages.Get(position)...)
		return err
	})
	return entry, err
}

// List skips offset matching entries and returns up to limit of the next.
func (m *Machine) List(filter Filter, offset, limit int) (page Page, err error) {
	if offset < 0 || limit < 1 || limit > MaxPage {
		return Page{}, fmt.Errorf("a page needs an offset of 0 or more and a limit of 1 to %d", MaxPage)
	}
	err = m.readDLQ(func(q *dlq) error {
		size := 0
		for position := range q.positions(filter) {
			if offset--; offset >= 0 {
				continue
			}
			if page.More = len(page.Entries) == limit || size > maxPageBytes; page.More {
				page.Next = newCursor(cmp.Or(filter.AddedBy, q.Added), position)
				break
			}
			record := q.records.Get(position)
			entry, err := decodeRecord(record)
			if err != nil {
				return err
			}
			size += len(record)
			page.Entries = append(page.Entries, entry)
		}
		return nil
	})
	return page, err
}
