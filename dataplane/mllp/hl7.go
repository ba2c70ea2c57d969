package mllp

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"

	"github.com/zeebo/xxh3"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// The fields of the MSH segment, by their numbers in the standard.
const (
	fieldSeparator       = 1
	encodingCharacters   = 2
	sendingApplication   = 3
	sendingFacility      = 4
	receivingApplication = 5
	receivingFacility    = 6
	timestamp            = 7
	messageType          = 9
	controlID            = 10
	processingID         = 11
	version              = 12
	acceptAckType        = 15
	characterSet         = 18
)

const (
	maxHeaderSize = 4096
	// topic is the same for all, so that order per topic holds across types of message.
	topic = "hl7"

	errNoHeader   rejection = "the message must start with an MSH segment"
	errLongHeader rejection = "the MSH segment is over 4096 bytes"
	errSeparators rejection = "MSH fields 1 and 2 must hold the separators"
	errNoType     rejection = "MSH field 9 must hold the message type"
	errNoID       rejection = "MSH field 10 must hold the control id"
)

// header is an MSH segment, indexed by field number.
type header [characterSet + 1]string

// parseHeader always gives a header that can be answered.
func parseHeader(text []byte) (h header, fault rejection) {
	h[fieldSeparator], h[encodingCharacters] = "|", `^~\&`
	text = bytes.TrimLeft(text, "\uFEFF\r\n\t ")
	text = text[:min(len(text), maxHeaderSize+1)]
	if end := bytes.IndexAny(text, "\r\n\v"); end >= 0 {
		text = text[:end]
	}
	segment, found := strings.CutPrefix(string(text), "MSH")
	if !found || segment == "" {
		return h, errNoHeader
	}
	separator := segment[:1]
	encoding, _, _ := strings.Cut(segment[1:], separator)
	unfit := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPunct(r) && !unicode.IsSymbol(r) }
	if encoding == "" || strings.ContainsFunc(separator+encoding, unfit) {
		return h, errSeparators
	}
	h[fieldSeparator] = separator
	for n, rest := encodingCharacters, segment[1:]; n < len(h); n++ {
		h[n], rest, _ = strings.Cut(rest, separator)
	}
	switch {
	case len(text) > maxHeaderSize:
		return h, errLongHeader
	case h[messageType] == "":
		return h, errNoType
	case h[controlID] == "":
		return h, errNoID
	}
	return h, ""
}

func (h *header) componentSeparator() string { return h[encodingCharacters][:1] }

// kind splits the message type, as ADT^A01^ADT_A01 into ADT and A01.
func (h *header) kind() (code, event string) {
	code, rest, _ := strings.Cut(h[messageType], h.componentSeparator())
	event, _, _ = strings.Cut(rest, h.componentSeparator())
	return code, event
}

// message has no ID: senders reuse control ids, and an outbox would drop the later message.
func (h *header) message(text []byte) dataplane.Message {
	code, event := h.kind()
	subject := code
	switch {
	case event == "":
	case h.componentSeparator() == "^":
		subject = h[messageType][:len(code)+1+len(event)]
	default:
		subject += "^" + event
	}
	fields := [...]dataplane.Header{
		{Name: "hl7.sending_application", Value: h[sendingApplication]},
		{Name: "hl7.sending_facility", Value: h[sendingFacility]},
		{Name: "hl7.receiving_application", Value: h[receivingApplication]},
		{Name: "hl7.receiving_facility", Value: h[receivingFacility]},
		{Name: "hl7.timestamp", Value: h[timestamp]},
		{Name: "hl7.message_type", Value: code},
		{Name: "hl7.trigger_event", Value: event},
		{Name: "hl7.control_id", Value: h[controlID]},
		{Name: "hl7.processing_id", Value: h[processingID]},
		{Name: "hl7.version", Value: h[version]},
		{Name: "hl7.character_set", Value: h[characterSet]},
	}
	headers := fields[:0]
	for _, field := range fields {
		if field.Value != "" {
			headers = append(headers, dataplane.Header{Name: field.Name, Value: printable(field.Value)})
		}
	}
	return dataplane.Message{Topic: topic, Subject: printable(subject), Payload: text, Headers: headers, ContentType: "x-application/hl7-v2+er7"}
}

// printable replaces control characters and bytes that are not UTF-8, which destinations refuse in a header.
func printable(value string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, value)
}

// key lets a message that is sent again while it is still held be delivered once.
func (h *header) key(text []byte) (key listener.Key) {
	binary.BigEndian.PutUint64(key[:], xxh3.Hash(text))
	copy(key[8:], h[controlID])
	return key
}
