package mqtt

import (
	"errors"
	"hash/maphash"
	"math"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/gammazero/deque"
)

// receipts acks inbound messages in the order of their arrival, as MQTT
// requires. It follows a broker session from one connection to the next, so a
// message that the broker sends again is recognised and not forwarded twice.
type receipts struct {
	seed maphash.Seed
	// due is signalled when the oldest receipt can be acked.
	due chan struct{}

	mu sync.Mutex
	// tryAcking writes the acks that are due, if the current connection can without waiting.
	tryAcking func() bool
	// queue holds what this connection has brought and we have not acked.
	queue deque.Deque[*receipt]
	// blocked is true once one is declined. Nothing after it can be acked, so nothing after it is kept.
	blocked bool
	// carried holds the same from earlier connections, by packet id, until it comes again.
	carried map[uint16]*receipt
	// unreleased holds QoS 2 messages that we have acked and the broker has not released.
	unreleased map[uint16]*receipt
}

// receipt stands for a message without keeping its payload in memory.
type receipt struct {
	book        *receipts
	fingerprint uint64
	packetID    uint16
	qos         byte
	state       receiptState
}

type receiptState byte

const (
	receiptPending receiptState = iota
	receiptSettled
	// receiptDeclined is never acked, and so neither is anything behind it, until a reconnect.
	receiptDeclined
)

func newReceipts(tryAcking func() bool) *receipts {
	return &receipts{
		seed: maphash.MakeSeed(), due: make(chan struct{}, 1), tryAcking: tryAcking,
		carried: map[uint16]*receipt{}, unreleased: map[uint16]*receipt{},
	}
}

// Settle implements dataplane.Settler.
func (r *receipt) Settle(err error) {
	b := r.book
	b.mu.Lock()
	if r.state = receiptSettled; err != nil {
		r.state, b.blocked = receiptDeclined, true
	}
	first := b.queue.Len() > 0 && b.queue.Front() == r
	// With nothing behind it there is no batch to wait for, and waking the writer costs more than the write.
	alone, tryAcking := b.queue.Len() == 1, b.tryAcking
	b.mu.Unlock()
	if first && (!alone || !tryAcking()) {
		notify(b.due)
	}
}

// resume starts on a new connection to the same broker session.
func (b *receipts) resume(tryAcking func() bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tryAcking = tryAcking
	for r := range b.queue.Iter() {
		b.carried[r.packetID] = r
	}
	b.queue.Clear()
	b.blocked = false
	for id, r := range b.unreleased {
		b.carried[id] = r
	}
	clear(b.unreleased)
}

// add queues a message's receipt, and reports whether the message is new to us.
func (b *receipts) add(p *inbound) (fresh bool, err error) {
	fingerprint := p.Checksum() ^ maphash.String(b.seed, p.Topic)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blocked {
		return false, nil
	}
	if b.queue.Len() >= math.MaxUint16 {
		return false, errors.New("the broker sent more unacknowledged messages than there are packet ids")
	}
	if len(b.carried) > 0 {
		known := b.carried[p.packetID]
		if delete(b.carried, p.packetID); !p.duplicate {
			clear(b.carried) // repeats come before anything new
		} else if known != nil && known.fingerprint == fingerprint && known.state != receiptDeclined {
			b.queue.PushBack(known)
			notify(b.due)
			return false, nil
		}
	}
	r := &receipt{book: b, fingerprint: fingerprint, packetID: p.packetID, qos: p.QoS}
	p.Settler = r
	b.queue.PushBack(r)
	return true, nil
}

// release ends a QoS 2 exchange, after which its packet id may mean another message.
func (b *receipts) release(id uint16) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.unreleased, id)
	delete(b.carried, id)
}

// appendAcks appends the acks that are due.
func (b *receipts) appendAcks(out []byte) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queue.Len() > 0 && b.queue.Front().state == receiptSettled {
		if r := b.queue.PopFront(); r.qos == 1 {
			out = appendAck(out, packets.PUBACK, r.packetID)
		} else {
			out = appendAck(out, packets.PUBREC, r.packetID)
			b.unreleased[r.packetID] = r
		}
	}
	return out
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
