package mqtt

import "context"

// Probe implements dataplane.Prober. It sends no CONNECT, which would evict the session's owner.
func (e *endpoint) Probe(ctx context.Context) error {
	socket, err := e.dial(ctx, e.brokers[0])
	if err != nil {
		return err
	}
	return socket.Close()
}
