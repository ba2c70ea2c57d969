package dataplane

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Message is what a route carries. Several routes may share its slices, so
// whoever changes one replaces it rather than writing into it.
type Message struct {
	// ID is set only when the producer gave one on purpose.
	ID string
	// Topic is where the source found the message.
	Topic string
	// Subject is set only when the message carries one; see SubjectOrTopic.
	Subject string
	Payload []byte
	// Headers keep their order, and a name may repeat.
	Headers       []Header
	ContentType   string
	ResponseTopic string
	Correlation   []byte
	// Expires is zero for a message that does not.
	Expires time.Time
	QoS     byte
	Retain  bool
	// Text says that the producer marked the payload as UTF-8.
	Text bool
	// Processed says that the message has been through its route's processors, as one from the outbox has.
	Processed bool
}

// Header is one name and value.
type Header struct{ Name, Value string }

// ReservedPrefix starts the headers that belong to bridges, in any letter case.
const ReservedPrefix = "x-bridge."

// HeaderMessageID carries a message's ID where a protocol has no field for one.
const HeaderMessageID = "mqtt.message-id"

// Reserved headers.
const (
	// HeaderCorrelationID follows a message across bridges.
	HeaderCorrelationID = ReservedPrefix + "correlation-id"
	// HeaderTrail records where a message has been; see Dispatch.AppendTrail.
	HeaderTrail = ReservedPrefix + "trail"
	// HeaderPossibleDuplicate marks a message from the outbox that may have been sent before.
	HeaderPossibleDuplicate = ReservedPrefix + "possible-duplicate"
)

// trustedHeaders are the reserved ones that trust_bridge_headers lets through.
var trustedHeaders = []string{
	"correlation-id", "causation-id", "idempotency-key", "dedup-id", "ordering-key", "tenant-id",
	"forwarded-from", "forwarded-hop", "possible-duplicate",
}

// SubjectOrTopic is the subject that routes match on.
func (m *Message) SubjectOrTopic() string { return cmp.Or(m.Subject, m.Topic) }

// Header returns the last value under a name. The names mqtt.topic, mqtt.qos,
// mqtt.retained and mqtt.response-topic read the message's own fields, so a
// producer cannot forge them.
func (m *Message) Header(name string) (string, bool) {
	switch name {
	case "mqtt.topic":
		return m.Topic, m.Topic != ""
	case "mqtt.qos":
		return strconv.Itoa(int(m.QoS)), true
	case "mqtt.retained":
		return strconv.FormatBool(m.Retain), true
	case "mqtt.response-topic":
		return m.ResponseTopic, m.ResponseTopic != ""
	}
	for _, h := range slices.Backward(m.Headers) {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Without returns m, or a copy of it that lacks the headers for which drop is true.
func (m *Message) Without(drop func(Header) bool) *Message {
	if !slices.ContainsFunc(m.Headers, drop) {
		return m
	}
	stripped := *m
	stripped.Headers = slices.DeleteFunc(slices.Clone(m.Headers), drop)
	return &stripped
}

// with returns a copy of m that ends with a header, unless it has that one already.
func (m *Message) with(h Header) *Message {
	if slices.Contains(m.Headers, h) {
		return m
	}
	marked := *m
	marked.Headers = append(slices.Clip(m.Headers), h)
	return &marked
}

func isInternal(h Header) bool {
	return isReserved(h) && !slices.Contains(trustedHeaders, strings.ToLower(h.Name[len(ReservedPrefix):]))
}

func isReserved(h Header) bool {
	return len(h.Name) >= len(ReservedPrefix) && strings.EqualFold(h.Name[:len(ReservedPrefix)], ReservedPrefix)
}

// footprint is about what holding the message costs, its bookkeeping included.
func (m *Message) footprint() int {
	const bookkeeping, perHeader = 640, 32
	size := bookkeeping + len(m.Topic) + len(m.Payload) + len(m.ContentType) + len(m.ResponseTopic) + len(m.Correlation)
	for _, h := range m.Headers {
		size += perHeader + len(h.Name) + len(h.Value)
	}
	return size
}
