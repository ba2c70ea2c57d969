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
	err := e.visit(ctx, b, "probe"+rand.Text()[:16])
	if errors.Is(err, dataplane.ErrDenied) {
		return nil // a broker may admit only the client ids that it knows
	}
	return err
}

// visit starts a clean session, which wipes any other of that client id, and leaves at once.
func (e *endpoint) visit(ctx context.Context, b broker, clientID string) error {
	c, _, err := e.open(ctx, b, func(p *packets.Connect) {
		p.ClientID, p.CleanStart, p.Properties = clientID, true, &packets.Properties{}
		p.WillFlag, p.WillQOS, p.WillRetain = false, 0, false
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
