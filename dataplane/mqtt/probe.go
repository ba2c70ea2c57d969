package mqtt

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

var errEvicted = errors.New("another connection has taken the session")

// Probe implements dataplane.Prober. An open port proves nothing, since a load
// balancer accepts connections for a broker that it cannot reach.
func (e *endpoint) Probe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(e.brokers))
	for _, b := range e.brokers {
		go func() { results <- e.probe(ctx, b) }()
	}
	var err error
	for range e.brokers {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// probe connects under a client id of its own, so as not to evict the session's owner.
func (e *endpoint) probe(ctx context.Context, b broker) error {
	err := e.visit(ctx, b, "probe"+rand.Text()[:16], nil)
	if errors.Is(err, dataplane.ErrDenied) {
		return nil // a broker may admit only the client ids that it knows
	}
	return err
}

// HasSession implements dataplane.Inspector. The brokers of a session are one cluster, so any will do.
func (e *endpoint) HasSession(ctx context.Context) (present bool, err error) {
	for _, b := range e.brokers {
		if present, err = e.inspect(ctx, b); err == nil {
			break
		}
	}
	return present, err
}

// inspect has to resume the session, or start one: MQTT has no way to ask.
func (e *endpoint) inspect(ctx context.Context, b broker) (present bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, e.ReconnectTimeout)
	defer cancel()
	c, connack, err := e.open(ctx, b, func(p *packets.Connect) error {
		p.Properties.ReceiveMaximum = new(uint16(1))
		p.WillFlag, p.WillQOS, p.WillRetain = false, 0, false
		return nil
	})
	if err != nil {
		return false, err
	}
	defer c.socket.Close()
	if connack.SessionPresent {
		return true, nil
	}
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	if e.is311() {
		if err = e.visit(ctx, b, e.clientID, c); errors.Is(err, errEvicted) && ctx.Err() == nil {
			return true, nil
		}
		return false, err
	}
	goodbye, err := c.encode(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(0))}})
	if err != nil {
		return false, err
	}
	if _, err = c.socket.Write(goodbye); err == nil {
		_, _ = c.reader.ReadByte() // the broker hangs up once it has dropped the session
	}
	return false, err
}

// visit starts a clean session, which wipes any other of that client id, and leaves at once.
// Given a holder, it does so only if that connection still has the session once the dial is over.
func (e *endpoint) visit(ctx context.Context, b broker, clientID string, holder *conn) error {
	c, _, err := e.open(ctx, b, func(p *packets.Connect) error {
		if holder != nil && !holder.answersPing() {
			return errEvicted
		}
		p.ClientID, p.CleanStart, p.Properties = clientID, true, &packets.Properties{}
		p.WillFlag, p.WillQOS, p.WillRetain = false, 0, false
		return nil
	})
	if err != nil {
		return err
	}
	defer c.socket.Close()
	if goodbye, err := c.encode(&packets.Disconnect{Properties: &packets.Properties{}}); err == nil {
		_, _ = c.socket.Write(goodbye) // only a courtesy
	}
	return nil
}

// answersPing is for a connection on which nothing runs.
func (c *conn) answersPing() bool {
	_, err := c.socket.Write([]byte{packets.PINGREQ << 4, 0})
	for err == nil {
		kind, length, failure := readHeader(c.reader)
		if failure != nil || kind>>4 == packets.PINGRESP {
			return failure == nil
		}
		_, err = c.reader.Discard(length)
	}
	return false
}
