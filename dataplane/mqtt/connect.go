package mqtt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// maxSendWindow caps the packet ids that publishes use; requests use those above.
const maxSendWindow = 4096

// limits are what the broker said in its CONNACK.
type limits struct {
	window          int
	maxPacket       int
	maxQoS          byte
	retain          bool
	subscriptionIDs bool
	sharing         bool
	wildcards       bool
	keepAlive       time.Duration
}

func (e *endpoint) Connect(ctx context.Context, link dataplane.Link) (dataplane.Conn, error) {
	previous, _ := link.Previous.(*conn)
	timeout := e.ConnectTimeout
	if previous != nil {
		timeout = e.ReconnectTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	b := e.brokers[int(e.attempts.Load())%len(e.brokers)]
	c, err := e.connect(ctx, b, link.Inlet, previous)
	if err != nil {
		e.attempts.Add(1)
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %s", timeout)
		} else if credentials.CertificateRefused(err) {
			err = fmt.Errorf("%w: %w", dataplane.ErrDenied, err)
		}
		return nil, fmt.Errorf("connect to %s: %w", b.address, err)
	}
	return c, nil
}

func (e *endpoint) dial(ctx context.Context, b broker) (net.Conn, error) {
	if !b.secure {
		return new(net.Dialer).DialContext(ctx, "tcp", b.address)
	}
	settings, err := e.TLS.Load()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: settings}).DialContext(ctx, "tcp", b.address)
}

func (e *endpoint) connect(ctx context.Context, b broker, inlet dataplane.Inlet, previous *conn) (*conn, error) {
	socket, err := e.dial(ctx, b)
	if err != nil {
		return nil, err
	}
	c := newConn(e, socket, inlet)
	interrupt := context.AfterFunc(ctx, func() { _ = socket.Close() })
	connack, err := c.handshake(e.connectPacket(previous == nil))
	if !interrupt() && err == nil {
		err = ctx.Err()
	}
	if err == nil {
		c.limits, err = e.limitsFrom(connack.Properties)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.start(connack.SessionPresent, previous)
	return c, nil
}

// connectPacket never states a Maximum Packet Size: brokers would discard larger messages in silence.
func (e *endpoint) connectPacket(first bool) *packets.Connect {
	p := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5,
		ClientID:   e.clientID,
		KeepAlive:  uint16(e.KeepAlive),
		CleanStart: !e.mode.Durable() || first && e.cleanStart(),
		Username:   e.Username, UsernameFlag: e.Username != "",
		Password: []byte(e.Password), PasswordFlag: e.Password != "",
		Properties: &packets.Properties{
			SessionExpiryInterval: new(e.sessionExpiry()),
			ReceiveMaximum:        new(uint16(e.ReceiveMaximum)),
		},
	}
	if w := e.Will; w != nil {
		p.WillFlag, p.WillProperties = true, &packets.Properties{}
		p.WillTopic, p.WillMessage, p.WillQOS, p.WillRetain = w.Topic, []byte(w.Payload), byte(w.QoS), w.Retain
	}
	return p
}

func (c *conn) handshake(connect *packets.Connect) (*packets.Connack, error) {
	request, err := encode(connect)
	if err != nil {
		return nil, err
	}
	if _, err := c.socket.Write(request); err != nil {
		return nil, err
	}
	kind, length, err := readHeader(c.reader)
	if err != nil {
		return nil, fmt.Errorf("no CONNACK: %w", err)
	}
	if kind>>4 != packets.CONNACK {
		return nil, errors.New("the answer is not MQTT: check the port, and whether it needs tls://")
	}
	if length == 2 {
		return nil, errors.New("the broker does not speak MQTT 5")
	}
	connack := &packets.Connack{Properties: &packets.Properties{}}
	if err := readControl(c.reader, length, connack); err != nil {
		return nil, err
	}
	switch code := connack.ReasonCode; {
	case code < reasonFailure:
		return connack, nil
	case deniesClient(code):
		return nil, fmt.Errorf("%w: %s", dataplane.ErrDenied, describe(code))
	default:
		return nil, fmt.Errorf("the broker refused the connection: %s", describe(code))
	}
}

func (e *endpoint) limitsFrom(p *packets.Properties) (limits, error) {
	if e.mode.Durable() && valueOr(p.SessionExpiryInterval, 1) == 0 {
		return limits{}, fmt.Errorf("%w: the broker does not keep sessions, so session_mode %s cannot work", dataplane.ErrDenied, e.mode)
	}
	return limits{
		window:          min(max(int(valueOr(p.ReceiveMaximum, maxSendWindow)), 1), maxSendWindow),
		maxPacket:       int(min(valueOr(p.MaximumPacketSize, maxRemainingLength), maxRemainingLength)),
		maxQoS:          valueOr(p.MaximumQOS, 2),
		retain:          valueOr(p.RetainAvailable, 1) == 1,
		subscriptionIDs: valueOr(p.SubIDAvailable, 1) == 1,
		sharing:         valueOr(p.SharedSubAvailable, 1) == 1,
		wildcards:       valueOr(p.WildcardSubAvailable, 1) == 1,
		keepAlive:       time.Duration(valueOr(p.ServerKeepAlive, uint16(e.KeepAlive))) * time.Second,
	}, nil
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
