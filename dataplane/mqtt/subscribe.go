package mqtt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

// requestsAtOnce bounds the subscribes that await an answer.
const requestsAtOnce = 256

// requests matches SUBACK and UNSUBACK to those who wait for them.
type requests struct {
	mu      sync.Mutex
	issued  int
	waiting map[uint16]chan []byte
}

type request struct {
	reasons chan []byte
	err     error
}

// ask queues the packet that build makes for a fresh id.
func (c *conn) ask(build func(id uint16) packets.Packet) request {
	r := &c.requests
	r.mu.Lock()
	defer r.mu.Unlock()
	id := uint16(maxSendWindow + 1 + r.issued%(math.MaxUint16-maxSendWindow))
	r.issued++
	packet, err := c.encode(build(id))
	if err != nil {
		return request{err: err}
	}
	if r.waiting == nil {
		r.waiting = map[uint16]chan []byte{}
	}
	r.waiting[id] = make(chan []byte, 1)
	c.queue(packet)
	return request{reasons: r.waiting[id]}
}

// await returns the reason code of a request about one filter.
func (c *conn) await(ctx context.Context, r request) (byte, error) {
	if r.err != nil {
		return 0, r.err
	}
	select {
	case reasons := <-r.reasons:
		if len(reasons) != 1 {
			return 0, errMalformed
		}
		if reasons[0] >= reasonFailure {
			return 0, refusal(reasons[0])
		}
		return reasons[0], nil
	case <-c.readerDone:
		return 0, c.cause
	case <-ctx.Done():
		return 0, fmt.Errorf("no answer from the broker: %w", ctx.Err())
	}
}

func refusal(code byte) error {
	if code == reasonPacketIDInUse || code == reasonServerBusy {
		return errors.New(describe(code))
	}
	return fmt.Errorf("%w: %s", dataplane.ErrDenied, describe(code))
}

// onAnswer reads a SUBACK or an UNSUBACK, which have one layout.
func (c *conn) onAnswer(length int) error {
	answer := &packets.Suback{Properties: &packets.Properties{}}
	if err := c.readControl(length, answer); err != nil {
		return err
	}
	r := &c.requests
	r.mu.Lock()
	defer r.mu.Unlock()
	if waiter := r.waiting[answer.PacketID]; waiter != nil {
		waiter <- answer.Reasons
		delete(r.waiting, answer.PacketID)
	}
	return nil
}

// Subscribe uses a packet for each filter, since the subscription identifier belongs to the packet.
func (c *conn) Subscribe(ctx context.Context, subs []dataplane.Subscription) []error {
	results := make([]error, 0, len(subs))
	for chunk := range slices.Chunk(subs, requestsAtOnce) {
		ctx, cancel := context.WithTimeout(ctx, c.endpoint.ReconcileTimeout)
		asked := make([]request, len(chunk))
		for i, sub := range chunk {
			asked[i] = c.subscribe(sub)
		}
		for i, sub := range chunk {
			granted, err := c.await(ctx, asked[i])
			if err == nil && granted == 0 && sub.QoS > 0 {
				err = fmt.Errorf("%w: the broker granted only QoS 0, which can lose messages", dataplane.ErrDenied)
			}
			if err == nil && c.endpoint.is311() {
				c.grants.add(sub)
			}
			results = append(results, err)
		}
		cancel()
	}
	return results
}

func (c *conn) subscribe(sub dataplane.Subscription) request {
	if c.grants.has(sub) {
		known := request{reasons: make(chan []byte, 1)}
		known.reasons <- []byte{sub.QoS}
		return known
	}
	c.grants.forget(sub.Key)
	f := sub.Filter.(*filter)
	if levels, rest := f.Wildcards(); f.shared && !c.limits.sharing || (levels > 0 || rest) && !c.limits.wildcards {
		return request{err: fmt.Errorf("%w: the broker supports no such filter", dataplane.ErrDenied)}
	}
	return c.ask(func(id uint16) packets.Packet {
		p := &packets.Subscribe{PacketID: id, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{
			Topic: sub.Key, QoS: sub.QoS, NoLocal: c.endpoint.NoLocal && !f.shared,
			RetainAsPublished: true, RetainHandling: packets.RetainSendOnSubscribeIfNew,
		}}}
		if c.limits.subscriptionIDs {
			p.Properties.SubscriptionIdentifier = new(int(dataplane.TagOf(sub.Key)))
		}
		return p
	})
}

func (c *conn) Unsubscribe(ctx context.Context, keys []string) error {
	ctx, cancel := context.WithTimeout(ctx, c.endpoint.ReconcileTimeout)
	defer cancel()
	var failure error
	for chunk := range slices.Chunk(keys, requestsAtOnce) {
		asked := make([]request, len(chunk))
		for i, key := range chunk {
			c.grants.forget(key)
			asked[i] = c.ask(func(id uint16) packets.Packet {
				return &packets.Unsubscribe{PacketID: id, Topics: []string{key}, Properties: &packets.Properties{}}
			})
		}
		for _, r := range asked {
			if _, err := c.await(ctx, r); errors.Is(err, dataplane.ErrDenied) {
				failure = err
			} else if err != nil {
				return err
			}
		}
	}
	return failure
}
