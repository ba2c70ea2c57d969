package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gammazero/deque"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

// consumer is one queue's channel. Its tags mean nothing on any other, so
// what is unacked when it closes comes again.
type consumer struct {
	channel   *amqp.Channel
	tag       string
	cancelled atomic.Bool
	due       chan struct{}
	reading   sync.WaitGroup

	// acking keeps the acks that are written in order.
	acking sync.Mutex
	mu     sync.Mutex
	open   deque.Deque[*receipt]
}

type receipt struct {
	consumer *consumer
	tag      uint64
	settled  bool
}

// Settle implements dataplane.Settler.
func (r *receipt) Settle(err error) {
	k := r.consumer
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.settled = err == nil; k.open.Front() == r {
		select {
		case k.due <- struct{}{}:
		default:
		}
	}
}

// sendAcks acks the settled run at the head with one frame.
func (k *consumer) sendAcks() {
	k.acking.Lock()
	defer k.acking.Unlock()
	var through uint64
	k.mu.Lock()
	for k.open.Len() > 0 && k.open.Front().settled {
		through = k.open.PopFront().tag
	}
	k.mu.Unlock()
	if through > 0 {
		_ = k.channel.Ack(through, true) // the channel's watcher reports a failure
	}
}

func (k *consumer) finish() {
	k.cancelled.Store(true)
	k.sendAcks()
	_ = k.channel.Close() // its answer shows that the acks have arrived
}

func (c *conn) snapshot() []*consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.consumers))
}

func (c *conn) Subscribe(ctx context.Context, subs []dataplane.Subscription) []error {
	results := make([]error, len(subs))
	for i, sub := range subs {
		if q, isQueue := sub.Settings.(*queue); isQueue {
			results[i] = classify(c.subscribe(ctx, sub.Key, q))
		}
	}
	// Bindings come second, whatever their place in the list, since their queues may have been missing.
	for i, sub := range subs {
		if b, isBinding := sub.Settings.(*binding); isBinding {
			results[i] = classify(c.bind(ctx, b))
		}
	}
	return results
}

func (c *conn) consumingLink(ctx context.Context) (link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return link{}, amqp.ErrClosed
	}
	var err error
	if c.consuming.Connection == nil || c.consuming.IsClosed() {
		c.consuming, err = c.endpoint.dial(ctx)
	}
	return c.consuming, err
}

func (c *conn) subscribe(ctx context.Context, name string, q *queue) error {
	l, err := c.consumingLink(ctx)
	if err != nil {
		return err
	}
	if err := q.ensure(l, name); err != nil {
		return err
	}
	c.mu.Lock()
	k := c.consumers[name]
	c.mu.Unlock()
	if k == nil || k.channel.IsClosed() {
		k = &consumer{due: make(chan struct{}, 1)}
		if k.channel, err = l.Channel(); err != nil {
			return err
		}
	} else if err := k.cancel(); err != nil {
		return err
	}
	if err := k.channel.Qos(q.Receiver.PrefetchCount, 0, false); err != nil {
		return err
	}
	k.tag = cmp.Or(q.Receiver.ConsumerTag, "cohort-"+c.endpoint.spec.MemberID)
	deliveries, err := k.channel.Consume(name, k.tag, false, q.Receiver.Exclusive, false, false, nil)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return amqp.ErrClosed
	}
	if c.consumers[name] != k {
		c.consumers[name] = k
		c.watch(k.channel)
		c.workers.Go(func() { c.acknowledge(k) })
	}
	k.cancelled.Store(false)
	k.reading.Add(1)
	c.workers.Go(func() { c.read(k, name, deliveries) })
	return nil
}

func (q *queue) ensure(l link, name string) error {
	return ensure(l,
		func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclarePassive(name, !q.Transient, false, false, false, nil)
			return err
		},
		func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(name, !q.Transient, false, false, false, nil)
			return err
		})
}

func (c *conn) read(k *consumer, name string, deliveries <-chan amqp.Delivery) {
	defer k.reading.Done()
	via := []uint32{dataplane.TagOf(name)}
	for d := range deliveries {
		r := &receipt{consumer: k, tag: d.DeliveryTag}
		k.mu.Lock()
		k.open.PushBack(r)
		k.mu.Unlock()
		c.inlet.Deliver(&dataplane.Arrival{Message: decode(&d), Via: via, Settler: r})
	}
	if !k.cancelled.Load() && !k.channel.IsClosed() {
		c.fail(fmt.Errorf("the broker cancelled the consumer of queue %q", name))
	}
}

func (c *conn) acknowledge(k *consumer) {
	for {
		select {
		case <-k.due:
			k.sendAcks()
		case <-c.closing:
			return
		}
	}
}

// cancel returns once all that the broker had sent has been handed over, since an ack covers every earlier tag.
func (k *consumer) cancel() error {
	if k.cancelled.Swap(true) {
		return nil
	}
	err := k.channel.Cancel(k.tag, false)
	k.reading.Wait()
	return err
}

// Unsubscribe leaves a queue, which may hold messages or be somebody else's.
func (c *conn) Unsubscribe(ctx context.Context, keys []string) (denied error) {
	for _, key := range keys {
		c.mu.Lock()
		k := c.consumers[key]
		c.mu.Unlock()
		var err error
		if k != nil {
			err = k.cancel()
		} else if b, isBinding := parseBinding(key); isBinding {
			err = classify(c.unbind(ctx, b))
		}
		if errors.Is(err, dataplane.ErrDenied) {
			denied = err // the runtime does not ask again, so the rest must be done now
		} else if err != nil {
			return err
		}
	}
	return denied
}
