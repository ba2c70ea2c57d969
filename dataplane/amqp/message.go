package amqp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

// maxHeaderBytes keeps the headers within the one frame that they must fit.
const maxHeaderBytes = 100 << 10

// steers reports whether the broker would route by a header.
func steers(name string) bool { return name == "CC" || name == "BCC" }

func encode(d *dataplane.Dispatch, options *SenderOptions) (amqp.Publishing, error) {
	m := d.Message
	p := amqp.Publishing{
		Body: m.Payload, MessageId: m.ID, ContentType: m.ContentType, ReplyTo: m.ResponseTopic, CorrelationId: string(m.Correlation),
		DeliveryMode: amqp.Persistent, Headers: make(amqp.Table, len(m.Headers)+1),
	}
	if mode := options.Sender.DeliveryMode; mode == "transient" || mode == "1" {
		p.DeliveryMode = amqp.Transient
	}
	if !m.Expires.IsZero() {
		p.Expiration = strconv.FormatInt(min(max(time.Until(m.Expires).Milliseconds(), 1), 1<<32-1), 10)
	}
	longest, total := max(len(p.MessageId), len(p.ContentType), len(p.ReplyTo), len(p.CorrelationId)), 0
	for _, h := range m.Headers {
		longest, total = max(longest, len(h.Name)), total+len(h.Name)+len(h.Value)+6
		if !steers(h.Name) {
			p.Headers[h.Name] = h.Value
		}
	}
	if trail := d.AppendTrail(nil); len(trail) > 0 {
		p.Headers[dataplane.HeaderTrail] = string(trail)
	}
	if longest > maxShortString || total > maxHeaderBytes {
		return p, errors.New("AMQP allows 255 bytes for a property or a header's name, and 100 KiB for all headers")
	}
	return p, nil
}

func decode(d *amqp.Delivery) dataplane.Message {
	m := dataplane.Message{
		ID: d.MessageId, Topic: d.RoutingKey, Payload: d.Body, QoS: 1,
		ContentType: d.ContentType, ResponseTopic: d.ReplyTo, Correlation: []byte(d.CorrelationId),
	}
	if ms, err := strconv.ParseUint(d.Expiration, 10, 32); err == nil && ms > 0 {
		m.Expires = time.Now().Add(time.Duration(ms) * time.Millisecond)
	}
	if len(d.Headers) == 0 {
		return m
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		var text string
		switch value := d.Headers[name].(type) {
		case string:
			text = value
		case []byte:
			text = string(value)
		case amqp.Table, []any:
			encoded, _ := json.Marshal(value) // only a NaN fails, and is then left empty
			text = string(encoded)
		default:
			text = fmt.Sprint(value)
		}
		m.Headers = append(m.Headers, dataplane.Header{Name: name, Value: text})
	}
	return m
}
