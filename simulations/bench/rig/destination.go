package rig

import (
	"bytes"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/gammazero/deque"
)

// receipt is an ack that the destination owes.
type receipt struct {
	// kind is the packet's type, or 0 at QoS 0.
	kind     byte
	packetID uint16
	// stream is nil unless the receipt is for one of the numbered messages.
	stream *stream
	number uint64
}

var ackOfQoS = [4]byte{1: packets.PUBACK, 2: packets.PUBREC}

// arrive checks a message and enters it in its stream's ledger.
func (r *Rig) arrive(m publish, now time.Duration) receipt {
	owed := receipt{kind: ackOfQoS[m.qos], packetID: m.packetID}
	streams := *r.streams.Load()
	l, intact := r.payloads.verify(m.payload)
	switch {
	case !intact || l.stream >= len(streams) || l.route >= r.load.Routes || string(m.topic) != r.arrivalTopics[l.route]:
		r.corrupt.Add(1)
	case l.number == probeNumber:
		streams[l.stream].proven.Store(true)
	case m.qos != r.load.QoS || !streams[l.stream].arrived(l, now):
		r.corrupt.Add(1)
	default:
		owed.stream, owed.number = streams[l.stream], l.number
	}
	return owed
}

// issue records the ack before it can be read, so that a bridge that waits for it never seems early.
func (r receipt) issue(out *bytes.Buffer) {
	if r.stream != nil {
		r.stream.accepted(r.number)
	}
	if r.kind != 0 {
		writeAck(out, r.kind, r.packetID)
	}
}

// delayLine issues a connection's receipts one round trip late.
type delayLine struct {
	conn *conn
	wake signal

	mu   sync.Mutex
	held deque.Deque[heldReceipt]
}

type heldReceipt struct {
	receipt
	due time.Duration
}

func newDelayLine(c *conn) *delayLine {
	d := &delayLine{conn: c, wake: newSignal()}
	d.held.SetBaseCap(c.rig.load.Backlog)
	return d
}

func (d *delayLine) hold(r receipt, now time.Duration) {
	rig := d.conn.rig
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.kind != 0 && d.held.Len() >= rig.load.Window {
		rig.overruns.Add(1)
	}
	if d.held.PushBack(heldReceipt{r, now + rig.load.RoundTrip}); d.held.Len() == 1 {
		d.wake.raise()
	}
}

func (d *delayLine) run() {
	rig, timer := d.conn.rig, time.NewTimer(0)
	var out bytes.Buffer
	for {
		select {
		case <-timer.C:
		case <-d.wake:
		case <-rig.life.Done():
			return
		}
		now := rig.now()
		d.mu.Lock()
		for d.held.Len() > 0 && d.held.Front().due <= now {
			d.held.PopFront().issue(&out)
		}
		if d.held.Len() > 0 {
			timer.Reset(d.held.Front().due - now)
		}
		d.mu.Unlock()
		if _, err := out.WriteTo(d.conn.socket); err != nil {
			return // the reader reports it
		}
	}
}

// signal wakes one goroutine; several raises count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
