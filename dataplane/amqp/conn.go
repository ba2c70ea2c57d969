package amqp

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

// conn publishes and consumes on separate links: a broker that is short of
// memory stops reading from publishers, and must still hear the acks that free it.
type conn struct {
	endpoint *endpoint
	inlet    dataplane.Inlet
	lost     chan error
	closing  chan struct{}
	workers  sync.WaitGroup

	publishing link
	publisher

	// mu guards the rest. The consuming link is made with the first subscription.
	mu        sync.Mutex
	consuming link
	consumers map[string]*consumer
	closed    bool
}

func (e *endpoint) Connect(ctx context.Context, l dataplane.Link) (dataplane.Conn, error) {
	c := &conn{endpoint: e, inlet: l.Inlet, lost: make(chan error, 1), closing: make(chan struct{}), consumers: map[string]*consumer{}}
	var err error
	if c.publishing, err = e.dial(ctx); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.publishing.socket.Close() })()
	if err := c.startPublisher(); err != nil {
		c.publishing.close(ctx)
		return nil, err
	}
	return c, nil
}

// watch reports a channel that the broker closes, by itself or with its connection.
func (c *conn) watch(channel *amqp.Channel) {
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	c.workers.Go(func() {
		if err := <-closed; err != nil {
			c.fail(err)
		}
	})
}

func (c *conn) fail(err error) {
	select {
	case c.lost <- classify(err):
	default:
	}
}

// explain waits for the broker's reason when the library says only that a channel is closed.
func (c *conn) explain(err error) error {
	if errors.Is(err, amqp.ErrClosed) {
		<-c.closing
		return nil
	}
	return classify(err)
}

func (c *conn) Lost() <-chan error { return c.lost }

func (c *conn) Close(ctx context.Context, _ dataplane.Farewell) {
	close(c.closing)
	c.mu.Lock()
	c.closed = true
	consuming := c.consuming
	c.mu.Unlock()
	if consuming.Connection != nil {
		stop := context.AfterFunc(ctx, func() { _ = consuming.socket.Close() })
		for _, k := range c.snapshot() {
			k.finish()
		}
		stop()
		consuming.close(ctx)
	}
	c.publishing.close(ctx)
	c.workers.Wait()
}

// ensure declares something only if it is missing, since declaring it with other settings would be refused.
func ensure(l link, check, declare func(*amqp.Channel) error) error {
	err := onChannel(l, check)
	if missing, ok := errors.AsType[*amqp.Error](err); ok && missing.Code == amqp.NotFound {
		return onChannel(l, declare)
	}
	return err
}

func onChannel(l link, do func(*amqp.Channel) error) error {
	channel, err := l.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return do(channel)
}

func (x Exchange) ensure(l link) error {
	return ensure(l,
		func(ch *amqp.Channel) error {
			return ch.ExchangeDeclarePassive(x.Name, x.Type, x.Durable, false, false, false, nil)
		},
		func(ch *amqp.Channel) error {
			return ch.ExchangeDeclare(x.Name, x.Type, x.Durable, false, false, false, nil)
		})
}
