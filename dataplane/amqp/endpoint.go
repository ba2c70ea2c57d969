// Package amqp is the transport for AMQP 0-9-1 brokers, such as RabbitMQ.
package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// maxShortString is the limit on names, keys and most properties.
const maxShortString = 255

// Transport returns the plugin.
func Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:     "amqp091",
			Aliases:  []string{"amqp.amqp091"},
			Summary:  "RabbitMQ and other AMQP 0-9-1 brokers, as source and destination.",
			Session:  func() config.Options { return new(SessionOptions) },
			Receiver: func() config.Options { return new(ReceiverOptions) },
			Sender:   func() config.Options { return new(SenderOptions) },
			Topic:    func() config.Options { return new(TopicOptions) },
		},
		Build: build,
	}
}

type endpoint struct {
	*SessionOptions
	spec dataplane.Spec
	uri  amqp.URI
	// address is the host and port, and place adds the virtual host.
	address, place string
}

func build(spec dataplane.Spec) (dataplane.Endpoint, error) {
	e := &endpoint{SessionOptions: spec.Session.Options.(*SessionOptions), spec: spec}
	e.uri, _ = amqp.ParseURI(e.Session.BrokerURL) // validated
	e.uri.Vhost = cmp.Or(e.Session.Vhost, e.uri.Vhost)
	e.address = net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port))
	e.place = "amqp " + e.address + " " + e.uri.Vhost
	_, _, err := e.security()
	return e, err
}

// security returns no TLS settings for a plain connection.
func (e *endpoint) security() (*amqp.PlainAuth, *tls.Config, error) {
	s := &e.Session
	set, err := e.CredentialsURI.Resolve(e.spec.CredentialsDir, credentials.Set{Username: s.Username, Password: s.Password, TLS: s.TLS})
	auth := &amqp.PlainAuth{Username: cmp.Or(set.Username, e.uri.Username), Password: cmp.Or(set.Password, e.uri.Password)}
	if err != nil || e.uri.Scheme != "amqps" && s.TLS == (credentials.TLS{}) {
		return auth, nil, err
	}
	settings, err := set.TLS.Load()
	return auth, settings, err
}

func (e *endpoint) Traits() dataplane.Traits {
	return dataplane.Traits{
		Identity: fmt.Sprintf("%s of %q at %s", e.spec.Session.ID, e.member(), e.place), Place: e.place,
		Retention: bindingPatience, Redelivers: true, Overflow: dataplane.OverflowWait,
	}
}

// member owns the session's bindings, so that one which reverts alone cannot unbind
// the others. It is empty for an exclusive session, whose bindings go with its lease.
func (e *endpoint) member() string {
	if e.spec.Session.Mode == config.Exclusive {
		return ""
	}
	return e.spec.MemberID
}

// queue is a subscription's settings.
type queue struct {
	ReceiverOptions
	Transient bool
}

func (e *endpoint) Subscriptions(r *config.Receiver) (subs []dataplane.Subscription, _ error) {
	options := r.Options.(*ReceiverOptions)
	if options.Receiver.Exclusive && e.spec.Clustered && e.spec.Session.Mode != config.Exclusive {
		return nil, errors.New("only one member could be the exclusive consumer: set the session's session_mode to exclusive")
	}
	topics := r.Topics
	if len(topics) == 0 {
		topics = []config.Topic{{Options: new(TopicOptions)}}
	}
	for _, topic := range topics {
		name := cmp.Or(options.Receiver.QueueName, topic.Topic)
		if name == "" || len(name) > maxShortString {
			return nil, errors.New("name the queue, in up to 255 bytes, by options.receiver.queue_name or by a topic")
		}
		at := slices.IndexFunc(subs, func(sub dataplane.Subscription) bool { return sub.Key == name })
		if at < 0 {
			byName := dataplane.Draw{Place: e.exchange(""), Addresses: dataplane.Literal(name)}
			at, subs = len(subs), append(subs, dataplane.Subscription{Key: name, QoS: 1, Draws: byName, Settings: &queue{ReceiverOptions: *options}})
		}
		b := &binding{*topic.Options.(*TopicOptions), name}
		if to := &b.Subscription; to.Name != "" {
			q := subs[at].Settings.(*queue)
			q.Transient, to.RoutingKey = q.Transient || !to.Durable, cmp.Or(to.RoutingKey, topic.Topic)
			if max(len(to.Name), len(to.RoutingKey)) > maxShortString {
				return nil, errors.New("a subscription's exchange and routing key may each have up to 255 bytes")
			}
			draws := dataplane.Draw{Place: e.exchange(to.Name), Addresses: to.keys()}
			subs = append(subs, dataplane.Subscription{Key: b.key(), QoS: 1, Draws: draws, Settings: b})
		}
	}
	return subs, nil
}

func (e *endpoint) exchange(name string) (place string) { return e.place + " exchange " + name }

func (e *endpoint) Target(s *config.Sender) (dataplane.Target, error) {
	options := s.Options.(*SenderOptions)
	return dataplane.Target{
		DefaultAddress: options.Sender.RoutingKey, Timeout: options.Sender.Timeout, Settings: options,
		Place: e.exchange(options.Sender.Exchange),
		CheckAddress: func(key string, _ bool) error {
			if len(key) > maxShortString {
				return fmt.Errorf("the routing key has %d bytes, and AMQP allows %d", len(key), maxShortString)
			}
			return nil
		},
	}, nil
}

// link is one connection to the broker.
type link struct {
	*amqp.Connection
	socket net.Conn
}

func (e *endpoint) dial(ctx context.Context) (link, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Session.ConnectTimeout)
	defer cancel()
	l, err := e.open(ctx)
	if err != nil {
		return link{}, fmt.Errorf("connect to %s: %w", e.address, classify(cmp.Or(ctx.Err(), err)))
	}
	return l, nil
}

func (e *endpoint) open(ctx context.Context) (link, error) {
	auth, security, err := e.security()
	if err != nil {
		return link{}, err
	}
	dial := new(net.Dialer).DialContext
	if security != nil {
		dial = (&tls.Dialer{Config: security}).DialContext
	}
	socket, err := dial(ctx, "tcp", e.address)
	if err != nil {
		return link{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	connection, err := amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{auth}, Vhost: e.uri.Vhost, Heartbeat: e.Session.Heartbeat, Locale: "en_US",
		Properties: amqp.Table{"connection_name": "cohort " + e.spec.MemberID},
	})
	if err != nil {
		_ = socket.Close()
	}
	return link{connection, socket}, err
}

// classify marks the errors that the runtime acts on.
func classify(err error) error {
	refusal, fromBroker := errors.AsType[*amqp.Error](err)
	switch {
	case credentials.CertificateRefused(err), fromBroker && (refusal.Code == amqp.AccessRefused || refusal.Code == amqp.NotFound || refusal.Code == amqp.NotAllowed):
		// As a Busy, so that a missing exchange or permission is not blamed on a message.
		return &dataplane.Busy{Err: fmt.Errorf("%w: %w", dataplane.ErrDenied, err)}
	case fromBroker && refusal.Code == amqp.ConnectionForced:
		return &dataplane.Busy{Err: err}
	}
	return err
}

// Probe implements dataplane.Prober.
func (e *endpoint) Probe(ctx context.Context) error {
	l, err := e.dial(ctx)
	if err == nil {
		l.close(ctx)
	}
	return err
}

func (l link) close(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { _ = l.socket.Close() })()
	_ = l.Close() // it may have failed already
	_ = l.socket.Close()
}
