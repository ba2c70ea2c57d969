package mqtt

import (
	"cmp"
	"context"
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
	c, err := e.connect(ctx, b, link, previous)
	if err != nil {
		e.attempts.Add(1)
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %s", timeout)
		} else if credentials.CertificateRefused(err) {
			err = fmt.Errorf("%w: %w", dataplane.ErrDenied, err)
		} else if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
			err = dial.Err // without the address a second time
		}
		return nil, fmt.Errorf("connect to %s: %w", b, err)
	}
	return c, nil
}

func (e *endpoint) connect(ctx context.Context, b broker, link dataplane.Link, previous *conn) (*conn, error) {
	// A failed attempt voids the grants. It may have made the broker start an
	// empty session, or the broker may be restarting from an older state.
	// So does a new lease, since another member has had the session.
	var granted map[string]byte
	if previous != nil && previous.leaseToken == link.Token {
		granted = previous.grants.take()
	}
	c, connack, err := e.open(ctx, b, func(p *packets.Connect) error {
		p.CleanStart = !e.mode.Durable() || previous == nil && e.cleanStart()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if c.limits, err = e.limitsFrom(connack.Properties); err != nil {
		_ = c.socket.Close()
		return nil, err
	}
	if c.inlet, c.leaseToken = link.Inlet, link.Token; connack.SessionPresent && e.is311() {
		c.grants.qos = granted
	}
	c.start(connack.SessionPresent, previous)
	return c, nil
}

// open returns a connection that the broker has accepted, and on which nothing runs yet.
// It calls adjust just before it sends the CONNECT, and sends none if that fails.
func (e *endpoint) open(ctx context.Context, b broker, adjust func(*packets.Connect) error) (*conn, *packets.Connack, error) {
	login, err := e.login(b)
	if err != nil {
		return nil, nil, err
	}
	socket, err := b.dial(ctx, login.TLS)
	if err != nil {
		return nil, nil, err
	}
	c, request := newConn(e, b, socket), e.connectPacket(login)
	if err := adjust(request); err != nil {
		_ = socket.Close()
		return nil, nil, err
	}
	interrupt := context.AfterFunc(ctx, func() { _ = socket.Close() })
	connack, err := c.handshake(request)
	if !interrupt() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
	}
	return c, connack, err
}

// connectPacket never states a Maximum Packet Size: brokers would discard larger messages in silence.
func (e *endpoint) connectPacket(login credentials.Set) *packets.Connect {
	p := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5,
		ClientID:  e.clientID,
		KeepAlive: uint16(e.KeepAlive),
		Username:  login.Username, UsernameFlag: login.Username != "",
		Password: []byte(login.Password), PasswordFlag: login.Password != "",
		Properties: &packets.Properties{
			SessionExpiryInterval: new(e.sessionExpiry()),
			ReceiveMaximum:        new(uint16(e.window(e.ReceiveMaximum, defaultReceiveMaximum))),
		},
	}
	if w := e.Will; w != nil {
		p.WillFlag, p.WillProperties = true, &packets.Properties{}
		p.WillTopic, p.WillMessage, p.WillQOS, p.WillRetain = w.Topic, []byte(w.Payload), byte(w.QoS), w.Retain
	}
	return p
}

func (c *conn) handshake(connect *packets.Connect) (*packets.Connack, error) {
	request, err := c.encode(connect)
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
	if length == 2 && !c.endpoint.is311() {
		return nil, errors.New("the broker does not speak MQTT 5: set protocol_version: v3.1.1")
	}
	connack := &packets.Connack{Properties: &packets.Properties{}}
	if err := c.readControl(length, connack); err != nil {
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
		window:          min(max(int(valueOr(p.ReceiveMaximum, maxSendWindow)), 1), e.window(e.SendMaximum, maxSendWindow)),
		maxPacket:       int(min(valueOr(p.MaximumPacketSize, maxRemainingLength), uint32(cmp.Or(e.MaxSendBytes, maxRemainingLength)))),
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
