package mqtt

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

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
	socket, err := e.dial(ctx, b)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	connect := e.connectPacket(true)
	connect.ClientID, connect.CleanStart = "probe"+rand.Text()[:16], true
	connect.WillFlag, connect.WillQOS, connect.WillRetain = false, 0, false
	connect.Properties = &packets.Properties{}
	switch _, err := newConn(e, socket, nil).handshake(connect); {
	case errors.Is(err, dataplane.ErrDenied):
		return nil // a broker may admit only the client ids that it knows
	case err != nil:
		return err
	}
	_, _ = new(packets.Disconnect{Properties: &packets.Properties{}}).WriteTo(socket) // only a courtesy
	return nil
}
