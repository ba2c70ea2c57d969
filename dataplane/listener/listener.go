// Package listener has what the transports that listen share: a port that
// stays bound while its settings change, and a door that answers a producer
// only once its message is settled.
package listener

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

const (
	// handover is how long a listener, and a message, wait for the session's next connection.
	handover = 2 * time.Second
	// acceptPause is the wait after a failure to accept, such as for want of file descriptors.
	acceptPause = 50 * time.Millisecond
)

// Listen binds an address. Its failure dooms a trial, and the listener's Accept fails only once it is closed.
func Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", dataplane.ErrDenied, err)
	}
	return persistent{l}, nil
}

type persistent struct{ net.Listener }

func (l persistent) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return socket, err
		}
		time.Sleep(acceptPause)
	}
}

// Service is what outlives a session's connections: a port or a path, and its clients.
type Service interface {
	// Drain turns producers away. It must not block, and may be repeated.
	Drain()
	// Release ends the service, answering its clients until the context ends.
	Release(context.Context)
}

// Tenure is one connection's hold on a service. Unless the session is stopping,
// closing it leaves the service running for the next connection to inherit.
type Tenure[S Service] struct {
	Service S

	draining atomic.Bool
	release  *time.Timer
}

// Drain implements dataplane.Drainer.
func (t *Tenure[S]) Drain() {
	t.draining.Store(true)
	t.Service.Drain()
}

// Lost implements dataplane.Conn: a bound port cannot be lost.
func (*Tenure[S]) Lost() <-chan error { return nil }

// Close implements dataplane.Conn.
func (t *Tenure[S]) Close(ctx context.Context, _ dataplane.Farewell) {
	if t.draining.Load() {
		t.Service.Release(ctx)
		return
	}
	t.release = time.AfterFunc(handover, func() {
		ctx, cancel := context.WithTimeout(context.Background(), handover)
		defer cancel()
		t.Service.Release(ctx)
	})
}

func (t *Tenure[S]) bequeath() (S, bool) { return t.Service, t.release != nil && t.release.Stop() }

// Inherit takes over the service of a link's previous connection, if that is still running.
func Inherit[S Service](link dataplane.Link) (service S, running bool) {
	if previous, ok := link.Previous.(interface{ bequeath() (S, bool) }); ok {
		return previous.bequeath()
	}
	return service, false
}
