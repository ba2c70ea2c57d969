package amqp

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/gammazero/deque"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

const sendWindow = 1024

var errNacked = errors.New("the broker did not take the message, as when a queue is full")

type publisher struct {
	channel  *amqp.Channel
	declared map[string]bool

	sentMu sync.Mutex
	// sent awaits confirms, which the library puts in order.
	sent deque.Deque[*publication]
}

type publication struct {
	dispatch *dataplane.Dispatch
	exchange string
	content  amqp.Publishing
	returned error
}

func (c *conn) startPublisher() (err error) {
	if c.channel, err = c.publishing.Channel(); err != nil {
		return err
	}
	if err := c.channel.Confirm(false); err != nil {
		return err
	}
	c.declared = map[string]bool{}
	c.watch(c.channel)
	// A return is not buffered, so it is seen before the confirm that follows it.
	returns, confirms := c.channel.NotifyReturn(make(chan amqp.Return)), c.channel.NotifyPublish(make(chan amqp.Confirmation, sendWindow))
	c.workers.Go(func() {
		for {
			select {
			case r, open := <-returns:
				if !open {
					return
				}
				c.onReturn(r)
			case confirm, open := <-confirms:
				if !open {
					return
				}
				c.onConfirm(confirm)
			}
		}
	})
	return nil
}

// onReturn finds the message by its content, since a return carries no tag.
// Among identical messages, it does not matter which is blamed.
func (c *conn) onReturn(r amqp.Return) {
	c.sentMu.Lock()
	defer c.sentMu.Unlock()
	var best *publication
	for p := range c.sent.Iter() {
		if p.returned == nil && p.mayBe(&r) && (best == nil || len(p.content.Headers) > len(best.content.Headers)) {
			if best = p; len(p.content.Headers) == len(r.Headers) {
				break
			}
		}
	}
	if best != nil {
		best.returned = dataplane.Rejected(dataplane.CodeInvalidAddress,
			fmt.Errorf("no queue takes key %q of exchange %q (%s)", r.RoutingKey, r.Exchange, r.ReplyText))
	}
}

// mayBe allows for headers that the broker adds.
func (p *publication) mayBe(r *amqp.Return) bool {
	m := &p.content
	if p.exchange != r.Exchange || p.dispatch.Address != r.RoutingKey || m.MessageId != r.MessageId ||
		m.CorrelationId != r.CorrelationId || m.ReplyTo != r.ReplyTo || m.ContentType != r.ContentType {
		return false
	}
	for name, value := range m.Headers {
		if r.Headers[name] != value {
			return false
		}
	}
	return bytes.Equal(m.Body, r.Body)
}

func (c *conn) onConfirm(confirm amqp.Confirmation) {
	c.sentMu.Lock()
	p := c.sent.PopFront()
	c.sentMu.Unlock()
	if !confirm.Ack {
		p.dispatch.Done(errNacked)
		return
	}
	p.dispatch.Done(p.returned)
}

func (c *conn) SendWindow() int { return sendWindow }

func (c *conn) Send(batch []*dataplane.Dispatch) error {
	for _, d := range batch {
		options := d.Settings().(*SenderOptions)
		m, err := encode(d, options)
		if err != nil {
			d.Done(dataplane.Rejected(dataplane.CodeInvalidPayload, err))
			continue
		}
		if x := options.Publisher; x != nil && x.Name != "" && !c.declared[x.Name] {
			if err := x.ensure(c.publishing); err != nil {
				return c.explain(err)
			}
			c.declared[x.Name] = true
		}
		c.sentMu.Lock()
		c.sent.PushBack(&publication{dispatch: d, exchange: options.Sender.Exchange, content: m})
		c.sentMu.Unlock()
		if err := c.channel.Publish(options.Sender.Exchange, d.Address, options.Sender.Mandatory, false, m); err != nil {
			return c.explain(err)
		}
	}
	return nil
}
