package dataplane

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// messageFormat is the version of the stored form of a message.
const messageFormat = 1

const (
	flagRetain = 1 << iota
	flagText
	flagProcessed
)

// AppendMessage appends the stored form of m, which DecodeMessage reads.
func AppendMessage(b []byte, m *Message) []byte {
	var flags byte
	if m.Retain {
		flags |= flagRetain
	}
	if m.Text {
		flags |= flagText
	}
	if m.Processed {
		flags |= flagProcessed
	}
	var expires uint64
	if !m.Expires.IsZero() {
		expires = uint64(max(m.Expires.UnixMilli(), 1))
	}
	b = append(b, messageFormat, flags, m.QoS)
	b = binary.AppendUvarint(b, expires)
	for _, field := range [...]string{m.ID, m.Topic, m.Subject, m.ContentType, m.ResponseTopic} {
		b = appendField(b, field)
	}
	b = appendField(b, m.Correlation)
	b = binary.AppendUvarint(b, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		b = appendField(appendField(b, h.Name), h.Value)
	}
	return append(b, m.Payload...)
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

var errDamagedMessage = errors.New("stored message is damaged")

// DecodeMessage reads the stored form of a message. The result shares memory with b.
func DecodeMessage(b []byte) (Message, error) {
	if len(b) > 0 && b[0] > messageFormat {
		return Message{}, fmt.Errorf("stored message has format %d and this release reads up to %d: upgrade cohort", b[0], messageFormat)
	}
	if len(b) < 3 || b[0] == 0 {
		return Message{}, errDamagedMessage
	}
	m := Message{Retain: b[1]&flagRetain != 0, Text: b[1]&flagText != 0, Processed: b[1]&flagProcessed != 0, QoS: b[2]}
	r := fieldReader{rest: b[3:]}
	if expires := r.number(); expires != 0 {
		m.Expires = time.UnixMilli(int64(expires))
	}
	for _, field := range [...]*string{&m.ID, &m.Topic, &m.Subject, &m.ContentType, &m.ResponseTopic} {
		*field = string(r.field())
	}
	m.Correlation = r.field()
	for n := r.number(); n > 0 && !r.damaged; n-- {
		m.Headers = append(m.Headers, Header{string(r.field()), string(r.field())})
	}
	if r.damaged {
		return Message{}, errDamagedMessage
	}
	m.Payload = r.rest
	return m, nil
}

type fieldReader struct {
	rest    []byte
	damaged bool
}

func (r *fieldReader) number() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *fieldReader) field() []byte {
	size := r.number()
	if size > uint64(len(r.rest)) {
		r.damaged = true
	}
	if r.damaged || size == 0 {
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}
