package nats

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const (
	pullMessages = 512
	// pullBytes must be over the largest message that a server can be set to allow.
	pullBytes = 65 << 20
)

func (c *conn) Subscribe(ctx context.Context, subs []dataplane.Subscription) []error {
	results := make([]error, len(subs))
	for i, sub := range subs {
		results[i] = markDenied(c.subscribe(ctx, sub.Key, sub.Settings.(*consumer)))
	}
	return results
}

func (c *conn) subscribe(ctx context.Context, key string, settings *consumer) error {
	r := settings.Receiver
	wanted := jetstream.ConsumerConfig{
		Durable: settings.Name, AckPolicy: jetstream.AckExplicitPolicy, AckWait: r.AckWait, MaxAckPending: r.MaxAckPending,
	}
	if settings.Subject != ">" {
		wanted.FilterSubject = settings.Subject
	}
	if r.Start == "new" {
		wanted.DeliverPolicy = jetstream.DeliverNewPolicy
	}
	request, cancel := context.WithTimeout(ctx, c.endpoint.Session.ConnectTimeout)
	defer cancel()
	// The server refuses to change where a consumer started.
	if existing, err := c.streams.Consumer(request, r.Stream, settings.Name); err == nil {
		wanted.DeliverPolicy = existing.CachedInfo().Config.DeliverPolicy
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	durable, err := c.streams.CreateOrUpdateConsumer(request, r.Stream, wanted)
	if err != nil {
		return err
	}
	c.held.pace(r.AckWait)
	if err := c.awaitRedelivery(ctx, key, durable); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopPull(key)
	via := []uint32{dataplane.TagOf(key)}
	consuming, err := durable.Consume(func(m jetstream.Msg) { c.receive(key, via, m) },
		jetstream.PullMaxMessagesWithBytesLimit(pullMessages, pullBytes), jetstream.PullExpiry(10*time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			if errors.Is(err, jetstream.ErrConsumerDeleted) || errors.Is(err, jetstream.ErrNoHeartbeat) || errors.Is(err, jetstream.ErrBadRequest) {
				c.fail(fmt.Errorf("consumer %s: %w", key, err))
			}
		}))
	if err == nil {
		c.pulls[key] = consuming
	}
	return err
}

// awaitRedelivery keeps the order after a crash or a lost connection: the
// server would send new messages until the unacked ones time out.
func (c *conn) awaitRedelivery(ctx context.Context, key string, durable jetstream.Consumer) error {
	spec, info := c.endpoint.spec, durable.CachedInfo()
	if shared := spec.Clustered && spec.Session.Mode != config.Exclusive; shared || info.NumAckPending <= c.held.count(key) {
		return nil
	}
	if err := pause(ctx, info.Config.AckWait); err != nil {
		return err
	}
	// A server that was stalled has yet to run its timers, so the margin counts from when it answers.
	request, cancel := context.WithTimeout(ctx, c.endpoint.Session.ConnectTimeout)
	defer cancel()
	if _, err := durable.Info(request); err != nil {
		return err
	}
	return pause(ctx, info.Config.AckWait/10)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) stopPull(key string) {
	if p := c.pulls[key]; p != nil {
		p.Stop()
		delete(c.pulls, key)
	}
}

// Unsubscribe leaves the consumer on the server, where it keeps its place: other members may still be using it.
func (c *conn) Unsubscribe(_ context.Context, keys []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		c.stopPull(key)
	}
	return nil
}

// Drain implements dataplane.Drainer.
func (c *conn) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	for key := range c.pulls {
		c.stopPull(key)
	}
}

func (c *conn) receive(key string, via []uint32, m jetstream.Msg) {
	meta, err := m.Metadata()
	if err != nil {
		c.fail(err)
		return
	}
	receipt := c.held.add(place{key, meta.Sequence.Stream, meta.Timestamp.UnixNano()}, m.Reply())
	if receipt == nil {
		return
	}
	a := &dataplane.Arrival{Message: dataplane.Message{Topic: m.Subject(), Payload: m.Data(), QoS: 1}, Via: via, Settler: receipt}
	if headers := m.Headers(); len(headers) > 0 {
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			for _, value := range headers[name] {
				readHeader(&a.Message, name, value)
			}
		}
	}
	c.delivering.RLock()
	defer c.delivering.RUnlock()
	if c.inlet == nil {
		receipt.Settle(dataplane.ErrStopping)
		return
	}
	c.inlet.Deliver(a)
}

func readHeader(m *dataplane.Message, name, value string) {
	switch {
	case name == jetstream.MsgIDHeader:
		m.ID = value
		if escaped, ours := strings.CutSuffix(value, idSeparator+m.Topic); ours {
			if id, err := url.PathUnescape(escaped); err == nil {
				m.ID = id
			}
		}
	case name == headerContentType:
		m.ContentType = value
	case !isServers(name):
		m.Headers = append(m.Headers, dataplane.Header{Name: name, Value: value})
	}
}
