package nats

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/dataplane"
)

const sendWindow = 1024

type conn struct {
	endpoint *endpoint
	client   *nats.Conn
	socket   net.Conn
	streams  jetstream.JetStream
	inlet    dataplane.Inlet
	lost     chan error

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	published chan publication
	held      *held

	// delivering is read-held around each use of inlet, which Close takes away.
	delivering sync.RWMutex

	mu      sync.Mutex
	pulls   map[string]jetstream.ConsumeContext
	stopped bool
}

func (e *endpoint) Connect(ctx context.Context, link dataplane.Link) (dataplane.Conn, error) {
	c := &conn{
		endpoint: e, inlet: link.Inlet, lost: make(chan error, 1),
		published: make(chan publication, sendWindow), held: newHeld(), pulls: map[string]jetstream.ConsumeContext{},
	}
	if previous, ok := link.Previous.(*conn); ok {
		c.held = previous.held
	}
	var err error
	c.client, c.socket, err = e.dial(ctx,
		nats.ClosedHandler(func(client *nats.Conn) {
			c.fail(cmp.Or(client.LastError(), errors.New("the server closed the connection")))
		}),
		// A forbidden publish is never answered; the server only complains on the side.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.fail(err) }))
	if err != nil {
		return nil, err
	}
	if c.streams, err = jetstream.New(c.client, jetstream.WithDefaultTimeout(e.Session.ConnectTimeout)); err != nil {
		c.client.Close()
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.workers.Go(c.collectAnswers)
	c.workers.Go(c.acknowledge)
	return c, nil
}

func (c *conn) fail(err error) {
	select {
	case c.lost <- markDenied(err):
	default:
	}
}

func (c *conn) Lost() <-chan error { return c.lost }

func (c *conn) Close(ctx context.Context, _ dataplane.Farewell) {
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	c.Drain()
	c.end()
	c.workers.Wait()
	if ctx.Err() == nil {
		c.sendAcks()
		_ = c.client.FlushWithContext(ctx) // failing only causes duplicates
	}
	c.streams.CleanupPublisher()
	c.client.Close()
	c.delivering.Lock()
	defer c.delivering.Unlock()
	c.inlet = nil
}
