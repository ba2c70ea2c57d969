package mllp

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// lingering is how long a closing connection is read, since unread bytes cause a reset that can destroy the last ACK.
const lingering = 250 * time.Millisecond

// peer is one sender's connection. It has one message in hand at a time, which keeps their order.
type peer struct {
	server    *server
	socket    net.Conn
	dismissed atomic.Bool

	// stream is the socket, or TLS over it.
	stream net.Conn
	// readLimit, unless zero, bounds a run of reads. It starts with the first, since most runs need none.
	readLimit       time.Duration
	reading         bool
	readBy, writeBy listener.Deadline
	acknowledger
}

// dismiss ends the connection, once it has answered any message in hand.
func (p *peer) dismiss() {
	p.dismissed.Store(true)
	_ = p.socket.SetReadDeadline(time.Now()) // fails only on a closed socket
}

func (p *peer) limitReads(limit time.Duration) { p.readLimit, p.reading = limit, false }

func (p *peer) startReading() error {
	if p.reading {
		return nil
	}
	p.reading = true
	var due time.Time
	if p.readLimit > 0 {
		due = time.Now().Add(p.readLimit)
	}
	if !p.readBy.Move(due, p.readLimit) {
		return nil
	}
	return p.socket.SetReadDeadline(p.readBy.At)
}

func (p *peer) Read(b []byte) (int, error) {
	// In this order, so that no dismissal is overwritten unseen.
	if p.startReading() != nil || p.dismissed.Load() {
		return 0, dataplane.ErrStopping
	}
	return p.stream.Read(b)
}

func (p *peer) serve() {
	defer p.socket.Close()
	began := time.Now()
	if p.handshake(p.server.options.Load()) != nil {
		return
	}
	defer p.hangUp()
	frames := bufio.NewReaderSize(p, 32<<10)
	for open := true; open; {
		open = p.exchange(frames, began)
	}
}

func (p *peer) handshake(options *ReceiverOptions) error {
	p.stream = p.socket
	security, err := options.TLS.load()
	if security == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), options.ReadTimeout)
	defer cancel()
	secured := tls.Server(p.socket, security)
	p.stream = secured
	return secured.HandshakeContext(ctx)
}

func (p *peer) hangUp() {
	if half, ok := p.stream.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil && p.socket.SetReadDeadline(time.Now().Add(lingering)) == nil {
		_, _ = io.Copy(io.Discard, p.socket)
	}
}

// exchange takes one message and answers it, and reports whether the connection may bring another.
// Only a fault of the message gets a negative ACK, which senders take as final. Otherwise it gets none, and is sent again.
func (p *peer) exchange(frames *bufio.Reader, connectedAt time.Time) bool {
	p.limitReads(p.server.options.Load().IdleTimeout)
	claim := p.server.door.Claim()
	defer claim.Release()
	var text []byte
	err := awaitFrame(frames)
	options := p.server.options.Load()
	if err == nil {
		p.limitReads(options.ReadTimeout)
		text, err = readFrame(frames, options.MaxMessageSize, &claim)
	}
	fault, unreadable := errors.AsType[rejection](err)
	if err != nil && !unreadable || p.dismissed.Load() {
		return false
	}
	h, headerFault := parseHeader(text)
	if fault == "" {
		fault = headerFault
	}
	if fault == "" && p.server.door.Offer(context.Background(), h.message(text), h.key(text), options.MaxDispatchDuration) != nil {
		return false
	}
	now := time.Now()
	if p.writeBy.Move(now.Add(options.ReadTimeout), options.ReadTimeout) && p.socket.SetWriteDeadline(p.writeBy.At) != nil {
		return false
	}
	_, err = p.stream.Write(p.acknowledge(&h, fault, now))
	tooOld := options.MaxConnectionAge > 0 && now.Sub(connectedAt) > options.MaxConnectionAge
	return err == nil && !tooOld && fault != errUnframed && fault != errBadEnd
}
