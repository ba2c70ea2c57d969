package amqp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

// bindingPatience is how long a member keeps trying to reach a broker that has only bindings to remove.
const bindingPatience = 24 * time.Hour

// bindingKeyFormat holds all that it takes to unbind, since after a restart only the key is known.
const bindingKeyFormat = "%q bound to %q by %q"

// binding is a subscription of its own, which brings no messages, so that it
// follows trials, reverts and restarts as a filter does.
type binding struct {
	TopicOptions
	Queue string
}

func (b *binding) key() string {
	return fmt.Sprintf(bindingKeyFormat, b.Queue, b.Subscription.Name, b.Subscription.RoutingKey)
}

func parseBinding(key string) (b binding, ok bool) {
	_, err := fmt.Sscanf(key, bindingKeyFormat, &b.Queue, &b.Subscription.Name, &b.Subscription.RoutingKey)
	return b, err == nil
}

// Inheritable implements dataplane.Bequeather: a binding's mark names no session.
func (*endpoint) Inheritable(key string) (queue string, ok bool) {
	b, isBinding := parseBinding(key)
	return b.Queue, isBinding
}

// mark tells our bindings from those of others. Arguments are part of a binding's
// identity, and a queue gets a message once however many of its bindings match.
func (e *endpoint) mark() amqp.Table {
	return amqp.Table{"x-cohort-bridge": e.spec.BridgeID, "x-cohort-member": e.member()}
}

func (c *conn) bind(ctx context.Context, b *binding) error {
	l, err := c.consumingLink(ctx)
	if err != nil {
		return err
	}
	if err := b.Subscription.ensure(l); err != nil {
		return err
	}
	return onChannel(l, func(ch *amqp.Channel) error {
		return ch.QueueBind(b.Queue, b.Subscription.RoutingKey, b.Subscription.Name, false, c.endpoint.mark())
	})
}

func (c *conn) unbind(ctx context.Context, b binding) error {
	l, err := c.consumingLink(ctx)
	if err != nil {
		return err
	}
	return onChannel(l, func(ch *amqp.Channel) error {
		return ch.QueueUnbind(b.Queue, b.Subscription.RoutingKey, b.Subscription.Name, c.endpoint.mark())
	})
}

// keys matches at least the routing keys that the binding takes.
func (b QueueBinding) keys() *dataplane.Pattern {
	text := "#"
	switch b.Type {
	case amqp.ExchangeDirect:
		return dataplane.Literal(b.RoutingKey)
	case amqp.ExchangeTopic:
		// A Pattern ends at its first #, and has no literal * or #.
		words := strings.Split(b.RoutingKey, ".")
		if end := slices.IndexFunc(words, func(w string) bool { return w != "*" && strings.ContainsAny(w, "*#") }); end >= 0 {
			words = append(words[:end], "#")
		}
		text = strings.Join(words, ".")
	}
	pattern, _ := dataplane.ParsePattern(text, ".", "*", "#") // made valid above
	return pattern
}
