package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

const (
	// A connection that brings large messages gets the wide buffer, so that a read still makes a batch.
	readBufferSize, wideBufferSize = 32 << 10, 256 << 10
	largeMessage                   = readBufferSize / 32
	// lingerTime is how long we read on after our last write. Closing with data
	// unread resets the connection, which can discard our acks or the broker's reason.
	lingerTime = 250 * time.Millisecond
)

// conn is one connection. One goroutine reads, one writes acks and other small
// packets, and Send writes publishes; each write carries all that is waiting.
// Under light load, whichever goroutine has an ack or a publish writes it: see tryWriting.
type conn struct {
	endpoint   *endpoint
	broker     broker
	socket     stream
	reader     *bufio.Reader
	inlet      dataplane.Inlet
	limits     limits
	leaseToken uint64

	// batch holds what has been read since the socket was; only the reader uses it.
	batch    []*dataplane.Arrival
	receipts *receipts
	sender
	requests requests
	grants   grants

	// writeMu orders whole writes, and guards the two fields below.
	writeMu sync.Mutex
	acks    []byte
	// mute is true once the writer has ended, after which the receipts may be another connection's.
	mute bool
	// controlMu guards control, the packets waiting to be written after the acks.
	controlMu sync.Mutex
	control   []byte

	failOnce sync.Once
	cause    error
	lost     chan error
	// readerDone and writerDone close when those goroutines end; closing stops the writer.
	readerDone, writerDone, closing chan struct{}
}

func newConn(e *endpoint, b broker, socket stream) *conn {
	c := &conn{
		endpoint: e, broker: b, socket: socket, lost: make(chan error, 1),
		readerDone: make(chan struct{}), writerDone: make(chan struct{}), closing: make(chan struct{}),
	}
	c.reader = bufio.NewReaderSize(socketReader{c}, readBufferSize)
	return c
}

func (c *conn) start(resumed bool, previous *conn) {
	c.receipts = newReceipts(c.tryAcking)
	c.slots, c.mayHaveStale = make([]slot, c.limits.window), resumed
	if resumed && previous != nil {
		c.receipts, c.cursor = previous.receipts, previous.cursor%len(c.slots)
		c.receipts.resume(c.tryAcking)
	}
	go func() {
		defer close(c.readerDone)
		err := c.read()
		c.deliver()
		_ = c.fail(err)
	}()
	go c.writeControl()
}

// socketReader hands the batch over whenever the buffer runs dry, so messages are batched but never delayed.
type socketReader struct{ *conn }

func (r socketReader) Read(p []byte) (int, error) {
	r.deliver()
	if keepAlive := r.limits.keepAlive; keepAlive > 0 {
		if err := r.socket.SetReadDeadline(time.Now().Add(keepAlive * 3 / 2)); err != nil {
			return 0, err
		}
	}
	return r.socket.Read(p)
}

func (c *conn) deliver() {
	if len(c.batch) > 0 {
		c.inlet.Deliver(c.batch...)
		c.batch = c.batch[:0]
	}
}

func (c *conn) read() error {
	for {
		kind, length, err := readHeader(c.reader)
		if err != nil {
			return err
		}
		switch packetType := kind >> 4; packetType {
		case packets.PUBLISH:
			err = c.onPublish(kind, length)
		case packets.PUBACK, packets.PUBREC, packets.PUBREL, packets.PUBCOMP:
			err = c.onAck(packetType, length)
		case packets.SUBACK, packets.UNSUBACK:
			c.deliver() // whoever waits for this counts on having seen what came before
			err = c.onAnswer(length)
		case packets.PINGRESP:
			_, err = c.reader.Discard(length)
		case packets.DISCONNECT:
			var reason byte
			if length > 0 {
				reason, _ = c.reader.ReadByte()
			}
			err = disconnectError(reason)
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) onPublish(kind byte, length int) error {
	if length > largeMessage && c.reader.Size() < wideBufferSize {
		unread, _ := c.reader.Peek(c.reader.Buffered())
		c.reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(unread), socketReader{c}), wideBufferSize)
	}
	p, err := readPublish(c.reader, kind, length, c.endpoint.MaxPayloadBytes, c.endpoint.is311())
	fresh := err == nil
	if fresh && p.QoS > 0 {
		fresh, err = c.receipts.add(p)
	}
	if fresh {
		if c.endpoint.MessageID == idContentHash {
			p.ID = contentHash(&p.Message)
		}
		c.batch = append(c.batch, &p.Arrival)
	}
	return err
}

func (c *conn) onAck(packetType byte, length int) error {
	id, reason, err := readAck(c.reader, length)
	if err != nil {
		return err
	}
	if packetType == packets.PUBREL {
		c.receipts.release(id)
		return c.queueAck(packets.PUBCOMP, id)
	}
	return c.onPublishAck(packetType, id, reason)
}

// fail ends the connection, and returns the first cause given.
func (c *conn) fail(err error) error {
	c.failOnce.Do(func() {
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			err = errors.New("the broker closed the connection")
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = fmt.Errorf("the broker was silent for longer than the keep-alive of %s", c.limits.keepAlive)
		}
		c.cause = err
		c.lost <- err
		// A deadline in the past keeps a TLS close from waiting on a dead peer.
		_ = c.socket.SetWriteDeadline(time.Unix(1, 0))
		_ = c.socket.Close()
	})
	return c.cause
}

func (c *conn) Lost() <-chan error { return c.lost }

func (c *conn) Close(ctx context.Context, farewell dataplane.Farewell) {
	if ctx.Err() == nil {
		goodbye := &packets.Disconnect{Properties: &packets.Properties{}}
		if farewell == dataplane.EndSession {
			goodbye.Properties.SessionExpiryInterval = new(uint32(0))
		}
		close(c.closing)
		stop := context.AfterFunc(ctx, func() { _ = c.fail(ctx.Err()) })
		<-c.writerDone
		if packet, err := c.encode(goodbye); err == nil && c.write(packet) == nil {
			c.linger(ctx)
			if farewell == dataplane.EndSession && c.endpoint.is311() && c.endpoint.mode.Durable() {
				// 3.1.1 has no other way to end a session. One that stays has no subscriptions left.
				_ = c.endpoint.visit(ctx, c.broker, c.endpoint.clientID, nil)
			}
		}
		stop()
	}
	_ = c.fail(net.ErrClosed)
	<-c.readerDone
	<-c.writerDone
}
