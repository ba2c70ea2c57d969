package amqp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane/amqp"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
)

func TestRingThroughAnExchangeAndMQTT311IsRefused(t *testing.T) {
	const ring = `
bridge: {id: ring}
sessions:
  - {id: old, transport: mqtt, session_mode: persistent, options: {session: {broker_url: "tcp://127.0.0.1:1", client_id: c, protocol_version: v3.1.1}}}
  - {id: rabbit, transport: amqp091, options: {session: {broker_url: "amqp://127.0.0.1:2/"}}}
receivers:
  - {id: old, session_id: old, topics: [{topic: "up/#", qos: 1}]}
  - {id: rabbit, session_id: rabbit, topics: [{topic: jobs, options: {subscription: {%s}}}]}
senders: [{id: old, session_id: old}, {id: rabbit, session_id: rabbit, options: {sender: {exchange: %q}}}]
bindings: [{id: old, sender_id: old, address: up/jobs}, {id: rabbit, sender_id: rabbit, address: %q}]
routes: [{id: there, receiver_id: old, bindings: [rabbit]}, {id: back, receiver_id: rabbit, bindings: [old]}]
`
	bridge := planetest.New(t, amqp.Transport(), mqtt.Transport())
	for _, c := range []struct {
		subscription, exchange, key string
		loops                       bool
	}{
		{"", "", "jobs", true},
		{"", "", "{match.rest}", true},
		{"", "", "other", false},
		{"", "events", "jobs", false},
		{"exchange: events, routing_key: a.*", "events", "a.*", true},
		{"exchange: events, routing_key: a.*", "events", "a.b", false},
		{"exchange: events, exchange_type: topic, routing_key: a.*", "events", "a.b", true},
		{"exchange: events, exchange_type: topic, routing_key: a.*", "events", "b.{match.rest}", false},
		{"exchange: events, exchange_type: topic, routing_key: a.#.z", "events", "a.b.c.z", true},
		{"exchange: events, exchange_type: fanout", "events", "any", true},
		{"exchange: events, exchange_type: fanout", "others", "any", false},
	} {
		_, err := bridge.Build(fmt.Sprintf(ring, c.subscription, c.exchange, c.key))
		if (err != nil) != c.loops || err != nil && !strings.Contains(err.Error(), "could go round") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
