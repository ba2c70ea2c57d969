package messages

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Limits on one entry.
const (
	MaxIDBytes      = 256
	MaxMessageBytes = 12 << 20
	// MaxRecordBytes bounds all of an entry but its Message.
	MaxRecordBytes = 1 << 20
)

// Entry is a dead letter.
type Entry struct {
	// ID names one failure, not one message: an id that was deleted a short
	// while ago is taken for a late retry, and is not stored again.
	ID            string
	RouteID       string
	BindingID     string
	SessionID     string
	SourceID      string
	CorrelationID string
	Subject       string
	Reason        string
	Category      string
	ErrorCode     string
	LastError     string
	RedriveMode   string
	ExtraInfo     map[string]string
	FailedAt      time.Time
	Attempts      int
	// PayloadSize is the size of the payload as it arrived.
	PayloadSize int64
	// Truncated is whether Message holds only the start of the payload.
	Truncated bool
	// Message is the data plane's encoding of topic, headers and payload.
	// Listings leave it out.
	Message []byte
}

// texts lists the text fields in their stored order.
func (e *Entry) texts() []*string {
	return []*string{
		&e.ID, &e.RouteID, &e.BindingID, &e.SessionID, &e.SourceID, &e.CorrelationID,
		&e.Subject, &e.Reason, &e.Category, &e.ErrorCode, &e.LastError, &e.RedriveMode,
	}
}

// Encoded is an entry that has been checked and is ready to be stored.
type Encoded struct{ record, message []byte }

// Size is what the entry counts for against the DLQ's limit.
func (e Encoded) Size() int64 { return int64(len(e.record) + len(e.message)) }

// Encode checks the entry's limits. The result shares its Message.
func (e Entry) Encode() (Encoded, error) {
	var record []byte
	for _, text := range e.texts() {
		record = appendField(record, *text)
	}
	var truncated int64
	if e.Truncated {
		truncated = 1
	}
	for _, number := range []int64{e.FailedAt.Unix(), int64(e.FailedAt.Nanosecond()), int64(e.Attempts), e.PayloadSize, truncated} {
		record = binary.AppendUvarint(record, uint64(number))
	}
	for _, key := range slices.Sorted(maps.Keys(e.ExtraInfo)) {
		record = appendField(appendField(record, key), e.ExtraInfo[key])
	}
	switch {
	case !validID(e.ID):
		return Encoded{}, fmt.Errorf("a dead letter needs an id of 1 to %d bytes", MaxIDBytes)
	case len(record) > MaxRecordBytes:
		return Encoded{}, fmt.Errorf("dead letter %q has %d bytes of details; the limit is %d", e.ID, len(record), MaxRecordBytes)
	case len(e.Message) > MaxMessageBytes:
		return Encoded{}, fmt.Errorf("dead letter %q has a message of %d bytes; the limit is %d", e.ID, len(e.Message), MaxMessageBytes)
	}
	return Encoded{record, e.Message}, nil
}

func validID(id string) bool { return id != "" && len(id) <= MaxIDBytes }

func decodeRecord(record []byte) (Entry, error) {
	var e Entry
	d := decoder{rest: record}
	for _, text := range e.texts() {
		*text = d.text()
	}
	e.FailedAt = time.Unix(int64(d.number()), int64(d.number())).UTC()
	e.Attempts, e.PayloadSize, e.Truncated = int(d.number()), int64(d.number()), d.number() != 0
	for d.more() {
		if e.ExtraInfo == nil {
			e.ExtraInfo = map[string]string{}
		}
		key := d.text()
		e.ExtraInfo[key] = d.text()
	}
	if !validID(e.ID) {
		d.fail()
	}
	return e, d.err
}
