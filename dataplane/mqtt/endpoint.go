// Package mqtt is the transport for MQTT 5 and 3.1.1.
//
// It uses paho's packet codec under its own small client. paho's client cannot
// pipeline publishes in order or ack promptly by hand, and its PUBLISH decoder
// allocates any length that a peer claims and keeps only the last of several
// subscription identifiers.
package mqtt

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

const (
	defaultSessionExpiry  = 86400
	defaultReceiveMaximum = 1024
)

// processNonce is drawn once, so that staging a config again does not change a client id.
var processNonce = fmt.Sprintf("%08x", rand.Uint32())

// Transport returns the plugin.
func Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:    "mqtt",
			Aliases: []string{"mqtt.paho"},
			Summary: "MQTT brokers, as source and destination.",
			Session: func() config.Options { return new(SessionOptions) },
			Sender:  func() config.Options { return new(SenderOptions) },
			Topic:   func() config.Options { return new(TopicOptions) },
		},
		Build: build,
	}
}

type endpoint struct {
	*Connection
	clientID string
	brokers  []broker
	mode     config.SessionMode
	// split is true when every member runs this session, so each must take only its share.
	split          bool
	credentialsURI credentials.URI
	credentialsDir string
	// attempts picks the next broker.
	attempts atomic.Uint32
}

func build(spec dataplane.Spec) (dataplane.Endpoint, error) {
	if spec.Session == nil {
		return nil, errors.New("MQTT needs a session: set session_id")
	}
	options := spec.Session.Options.(*SessionOptions)
	e := &endpoint{Connection: &options.Session, mode: spec.Session.Mode, credentialsURI: options.CredentialsURI, credentialsDir: spec.CredentialsDir}
	e.clientID, e.split = e.ClientID, spec.Clustered && e.mode != config.Exclusive
	switch e.ClientIDSuffix {
	case suffixHostname:
		e.clientID += "-" + spec.MemberID
	case suffixNonce:
		e.clientID += "-" + processNonce
	case suffixNone:
		if e.split {
			return nil, errors.New("every member would connect with the same client id and evict the others: set client_id_suffix: hostname")
		}
	}
	for _, text := range e.urls() {
		b, err := parseBroker(text)
		if err != nil {
			return nil, err
		}
		login, err := e.login(b)
		if err != nil {
			return nil, err
		}
		if _, err := login.TLS.Load(); err != nil {
			return nil, err
		}
		e.brokers = append(e.brokers, b)
	}
	return e, nil
}

func (e *endpoint) sessionExpiry() uint32 {
	if !e.mode.Durable() {
		return 0
	}
	return cmp.Or(uint32(e.SessionExpiryInterval), defaultSessionExpiry)
}

func (e *endpoint) cleanStart() bool { return e.mode == config.Persistent && e.CleanStart }

func (e *endpoint) Traits() dataplane.Traits {
	addresses := make([]string, len(e.brokers))
	for i, b := range e.brokers {
		addresses[i] = b.String()
	}
	t := dataplane.Traits{
		Identity:          e.clientID + " at " + strings.Join(addresses, ","),
		Place:             "mqtt " + strings.Join(addresses, ","),
		Claim:             e.clientID,
		Retention:         time.Duration(e.sessionExpiry()) * time.Second,
		Redelivers:        e.mode.Durable() && !e.cleanStart(),
		Overflow:          dataplane.OverflowWait,
		ReceiveWindow:     e.window(e.ReceiveMaximum, defaultReceiveMaximum),
		Headerless:        e.is311(),
		MemoryBudget:      e.MemoryBudget,
		ReconnectDelay:    e.ReconnectDelay,
		ReconnectMaxDelay: e.ReconnectMaxDelay,
	}
	if e.mode.Durable() {
		t.Overflow = dataplane.OverflowRefetch
	}
	return t
}

func (e *endpoint) Subscriptions(r *config.Receiver) ([]dataplane.Subscription, error) {
	if len(r.Topics) == 0 {
		return nil, errors.New("an MQTT receiver needs at least one entry in topics")
	}
	subs := make([]dataplane.Subscription, len(r.Topics))
	for i, topic := range r.Topics {
		f, err := parseFilter(topic.Topic)
		if err != nil {
			return nil, fmt.Errorf("filter %q: %w", topic.Topic, err)
		}
		if e.split && !f.shared {
			return nil, fmt.Errorf("every member would get each message of %q: write it as %q, or make the session exclusive",
				topic.Topic, sharePrefix+"cohort/"+topic.Topic)
		}
		subs[i] = dataplane.Subscription{Key: topic.Topic, QoS: byte(topic.QoS), Filter: f}
	}
	return subs, nil
}

func (e *endpoint) Target(s *config.Sender) (dataplane.Target, error) {
	options := s.Options.(*SenderOptions)
	return dataplane.Target{
		DefaultAddress: options.Sender.DefaultTopic,
		Timeout:        options.Sender.Timeout,
		CheckAddress:   checkTopic,
		Settings:       options,
	}, nil
}
