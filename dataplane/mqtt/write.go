package mqtt

import (
	"context"
	"errors"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

func (c *conn) queueAck(packetType byte, id uint16) error {
	var packet [4]byte
	if c.queue(appendAck(packet[:0], packetType, id)) > 4*maxControlPacket {
		return errors.New("the broker sends without reading our answers")
	}
	return nil
}

// queue adds a packet for the writer, and returns how many bytes are waiting.
func (c *conn) queue(packet []byte) int {
	c.controlMu.Lock()
	defer c.controlMu.Unlock()
	if len(c.control) == 0 {
		notify(c.receipts.due)
	}
	c.control = append(c.control, packet...)
	return len(c.control)
}

func (c *conn) writeControl() {
	defer func() {
		c.writeMu.Lock()
		c.mute = true
		c.writeMu.Unlock()
		close(c.writerDone)
	}()
	var ping <-chan time.Time
	if c.limits.keepAlive > 0 {
		ticker := time.NewTicker(c.limits.keepAlive / 2)
		defer ticker.Stop()
		ping = ticker.C
	}
	for closing := false; !closing; {
		select {
		case <-c.receipts.due:
		case <-ping:
			c.queue([]byte{packets.PINGREQ << 4, 0})
		case <-c.closing:
			closing = true
		case <-c.readerDone:
			return // acks not written stay in the book, for the next connection
		}
		if c.writing(c.writeDue) != nil {
			return
		}
	}
}

func (c *conn) tryAcking() bool { return c.tryWriting(c.writeDue) }

// writeDue puts acks first, so a request is a barrier for every ack that was due when it was made.
func (c *conn) writeDue() error {
	c.controlMu.Lock()
	c.acks = append(c.receipts.appendAcks(c.acks[:0]), c.control...)
	c.control = c.control[:0]
	c.controlMu.Unlock()
	return c.writeLocked(c.acks)
}

func (c *conn) write(parts ...[]byte) error {
	return c.writing(func() error { return c.writeLocked(parts...) })
}

// writing runs work, which calls writeLocked, in its turn.
func (c *conn) writing(work func() error) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if err := work(); err != nil {
		return c.failWrite(err)
	}
	return nil
}

func (c *conn) writeLocked(parts ...[]byte) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := c.socket.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// tryWriting is writing for a caller that must not wait, and reports whether it ran work.
func (c *conn) tryWriting(work func() error) bool {
	if !c.writeMu.TryLock() {
		return false
	}
	defer c.writeMu.Unlock()
	return !c.mute && c.socket.tcp.WithoutWaiting(func() {
		if err := work(); err != nil {
			go func() { _ = c.failWrite(err) }() // the caller may be our reader
		}
	})
}

// failWrite gives the reader time to find a better cause.
func (c *conn) failWrite(err error) error {
	c.linger(context.Background())
	return c.fail(err)
}

func (c *conn) linger(ctx context.Context) {
	timer := time.NewTimer(lingerTime)
	defer timer.Stop()
	select {
	case <-c.readerDone:
	case <-timer.C:
	case <-ctx.Done():
	}
}
