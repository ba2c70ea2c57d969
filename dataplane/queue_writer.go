package dataplane

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	appendRecords = 8192
	appendBytes   = 1 << 20
	// fullPause is the wait before a full queue is tried again.
	fullPause = 20 * time.Millisecond
)

var errNoOutbox = errors.New("this bridge has no outbox")

// queueWriter is the destination that stores messages in one queue of the outbox.
type queueWriter struct {
	outboxSide
	store Outbox
	queue string
}

func (*queueWriter) Traits() Traits { return Traits{} }

func (w *queueWriter) Connect(context.Context, Link) (Conn, error) {
	if w.store == nil {
		return nil, errNoOutbox
	}
	c := &writerConn{queueWriter: w}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

type writerConn struct {
	*queueWriter
	life    context.Context
	end     context.CancelFunc
	buffer  []byte
	records []Record
}

func (*writerConn) SendWindow() int { return appendRecords }

// Send has one append under way at a time, which keeps the order; what arrives meanwhile is the next batch.
func (c *writerConn) Send(batch []*Dispatch) error {
	for len(batch) > 0 {
		c.buffer, c.records = c.buffer[:0], c.records[:0]
		for _, d := range batch {
			start := len(c.buffer)
			c.buffer = appendRecord(c.buffer, d)
			if c.records = append(c.records, Record{d.Message.ID, c.buffer[start:]}); len(c.buffer) >= appendBytes {
				break
			}
		}
		taken, err := c.store.Append(c.life, c.queue, batch[0].delivery.lane.route.spec.Limits, c.records)
		for _, d := range batch[:taken] {
			d.Done(nil)
		}
		if batch = batch[taken:]; errors.Is(err, ErrRecordTooLarge) {
			batch[0].Done(Rejected(CodeTooLarge, err))
			batch = batch[1:]
		} else if err != nil {
			outage := &Busy{Err: fmt.Errorf("store in the outbox: %w", err)}
			if errors.Is(err, ErrOutboxFull) {
				outage.RetryAfter = fullPause
			}
			for _, d := range batch {
				d.Done(outage)
			}
			break
		}
	}
	return nil
}

func (*writerConn) Subscribe(context.Context, []Subscription) []error { return nil }
func (*writerConn) Unsubscribe(context.Context, []string) error       { return nil }
func (*writerConn) Lost() <-chan error                                { return nil }
func (c *writerConn) Close(context.Context, Farewell)                 { c.end() }
