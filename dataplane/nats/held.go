package nats

import (
	"sync"
	"time"
)

// The bodies of acks, from the JetStream protocol.
var (
	ackDone     = []byte("+ACK")
	ackProgress = []byte("+WPI")
)

// held tracks the messages that the routes have, and outlives a connection:
// an ack is an ordinary publish, which any connection can carry.
type held struct {
	due chan struct{}

	mu       sync.Mutex
	receipts map[place]*receipt
	settled  []string
	// reminder is how often the server is told that they are still in hand.
	reminder time.Duration
}

// place names a stored message. The time tells a stream from one remade under its name.
type place struct {
	consumer string
	sequence uint64
	stored   int64
}

type receipt struct {
	held  *held
	place place
	reply string
}

func newHeld() *held {
	return &held{due: make(chan struct{}, 1), receipts: map[place]*receipt{}, reminder: time.Minute}
}

func (h *held) wake() {
	select {
	case h.due <- struct{}{}:
	default:
	}
}

func (h *held) pace(ackWait time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reminder = min(h.reminder, ackWait/3)
	h.wake()
}

// add returns nil for a message that is already in hand.
func (h *held) add(at place, reply string) *receipt {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.receipts[at]; known != nil {
		known.reply = reply
		return nil
	}
	h.receipts[at] = &receipt{h, at, reply}
	return h.receipts[at]
}

func (h *held) count(consumer string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for at := range h.receipts {
		if at.consumer == consumer {
			n++
		}
	}
	return n
}

// Settle implements dataplane.Settler. A declined message comes again once the reminders stop.
func (r *receipt) Settle(err error) {
	h := r.held
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.receipts, r.place); err == nil {
		h.settled = append(h.settled, r.reply)
		h.wake()
	}
}

func (c *conn) acknowledge() {
	ticker, interval := time.NewTicker(time.Minute), time.Minute
	defer ticker.Stop()
	for {
		if wanted := c.sendAcks(); wanted != interval {
			interval = wanted
			ticker.Reset(interval)
		}
		select {
		case <-c.life.Done():
			return
		case <-c.held.due:
		case <-ticker.C:
			c.remind()
		}
	}
}

func (c *conn) sendAcks() (reminder time.Duration) {
	h := c.held
	h.mu.Lock()
	replies, reminder := h.settled, h.reminder
	h.settled = nil
	h.mu.Unlock()
	c.answer(replies, ackDone)
	return reminder
}

func (c *conn) remind() {
	h := c.held
	h.mu.Lock()
	replies := make([]string, 0, len(h.receipts))
	for _, r := range h.receipts {
		replies = append(replies, r.reply)
	}
	h.mu.Unlock()
	c.answer(replies, ackProgress)
}

func (c *conn) answer(replies []string, body []byte) {
	for _, reply := range replies {
		if err := c.client.Publish(reply, body); err != nil {
			c.fail(err)
			return
		}
	}
}
