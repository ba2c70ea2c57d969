// Package nats is the transport for NATS JetStream.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// Transport returns the plugin.
func Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:     "nats",
			Summary:  "NATS JetStream, as source and destination.",
			Session:  func() config.Options { return new(SessionOptions) },
			Receiver: func() config.Options { return new(ReceiverOptions) },
			Sender:   func() config.Options { return new(SenderOptions) },
		},
		Build: build,
	}
}

type endpoint struct {
	*SessionOptions
	spec dataplane.Spec
}

func build(spec dataplane.Spec) (dataplane.Endpoint, error) {
	e := &endpoint{spec.Session.Options.(*SessionOptions), spec}
	_, err := e.security()
	return e, err
}

func (e *endpoint) security() ([]nats.Option, error) {
	s := &e.Session
	set, err := e.CredentialsURI.Resolve(e.spec.CredentialsDir, credentials.Set{Username: s.Username, Password: s.Password, TLS: s.TLS})
	if err != nil {
		return nil, err
	}
	options := []nats.Option{nats.UserInfo(set.Username, set.Password), nats.Token(s.Token)}
	if s.CredsFile != "" {
		if _, err := os.Stat(s.CredsFile); err != nil {
			return nil, err
		}
		options = append(options, nats.UserCredentials(s.CredsFile))
	}
	if s.secure() {
		settings, err := set.TLS.Load()
		return append(options, nats.Secure(settings)), err
	}
	return options, nil
}

func (e *endpoint) Traits() dataplane.Traits {
	return dataplane.Traits{
		Identity: e.spec.Session.ID + " at " + e.Session.BrokerURL, Place: "nats " + e.Session.BrokerURL,
		Redelivers: true, Overflow: dataplane.OverflowWait,
	}
}

// consumer is a subscription's settings.
type consumer struct {
	ReceiverOptions
	Name, Subject string
}

// Subscriptions gives each topic a durable consumer of its own. Editing one
// consumer's filters would move its place past messages that a revert then needs.
func (e *endpoint) Subscriptions(r *config.Receiver) ([]dataplane.Subscription, error) {
	options := r.Options.(*ReceiverOptions)
	// Two bridges that shared a consumer would each get only a part of the stream.
	prefix := cmp.Or(options.Receiver.Consumer, fmt.Sprintf("%s-%07x", r.ID, dataplane.TagOf(e.spec.BridgeID)))
	if strings.ContainsAny(prefix, notInNames) {
		return nil, errors.New("this id cannot name a consumer: set options.receiver.consumer")
	}
	topics := r.Topics
	if len(topics) == 0 {
		topics = []config.Topic{{Topic: ">"}}
	}
	subs := make([]dataplane.Subscription, len(topics))
	for i, topic := range topics {
		filter, err := parseFilter(topic.Topic)
		if err != nil {
			return nil, fmt.Errorf("filter %q: %w", topic.Topic, err)
		}
		c := &consumer{*options, fmt.Sprintf("%s-%07x", prefix, dataplane.TagOf(topic.Topic)), topic.Topic}
		subs[i] = dataplane.Subscription{Key: options.Receiver.Stream + "/" + c.Name, QoS: 1, Filter: filter, Settings: c}
	}
	return subs, nil
}

func (e *endpoint) Target(s *config.Sender) (dataplane.Target, error) {
	sender := s.Options.(*SenderOptions).Sender
	return dataplane.Target{DefaultAddress: sender.DefaultSubject, Timeout: sender.Timeout, CheckAddress: checkSubject}, nil
}

// dialer lets a context end a connection's setup, which the library has no way to do.
type dialer struct {
	ctx    context.Context
	socket net.Conn
	stop   func() bool
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(d.ctx, network, address)
	if err == nil {
		d.socket, d.stop = socket, context.AfterFunc(d.ctx, func() { _ = socket.Close() })
	}
	return socket, err
}

func (e *endpoint) dial(ctx context.Context, more ...nats.Option) (*nats.Conn, net.Conn, error) {
	options, err := e.security()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.Session.ConnectTimeout)
	defer cancel()
	d := &dialer{ctx: ctx}
	options = append(options, nats.Name("cohort "+e.spec.MemberID), nats.NoReconnect(), nats.SetCustomDialer(d), nats.SkipHostLookup(),
		nats.Timeout(e.Session.ConnectTimeout), nats.PingInterval(e.Session.PingInterval))
	client, err := nats.Connect(e.Session.BrokerURL, append(options, more...)...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect to %s: %w", e.Session.BrokerURL, markDenied(err))
	}
	d.stop()
	return client, d.socket, nil
}

func markDenied(err error) error {
	if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked) ||
		errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, jetstream.ErrStreamNotFound) || credentials.CertificateRefused(err) {
		return fmt.Errorf("%w: %w", dataplane.ErrDenied, err)
	}
	return err
}

// Probe implements dataplane.Prober.
func (e *endpoint) Probe(ctx context.Context) error {
	client, _, err := e.dial(ctx)
	if err == nil {
		client.Close()
	}
	return err
}
