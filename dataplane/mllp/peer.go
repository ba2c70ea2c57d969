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
	// readBy is the deadline for the next read.
	readBy time.Time
}

// dismiss ends the connection, once it has answered any message in hand.
func (p *peer) dismiss() {
	p.dismissed.Store(true)
	_ = p.socket.SetReadDeadline(time.Now()) // fails only on a closed socket
}

func (p *peer) Read(b []byte) (int, error) {
	// In this order, so that no dismissal is overwritten unseen.
	if err := p.socket.SetReadDeadline(p.readBy); err != nil || p.dismissed.Load() {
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
	p.readBy = time.Time{}
	if idle := p.server.options.Load().IdleTimeout; idle > 0 {
		p.readBy = time.Now().Add(idle)
	}
	claim := p.server.door.Claim()
	defer claim.Release()
	var text []byte
	err := awaitFrame(frames)
	options := p.server.options.Load()
	if err == nil {
		p.readBy = time.Now().Add(options.ReadTimeout)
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
	if p.socket.SetWriteDeadline(now.Add(options.ReadTimeout)) != nil {
		return false
	}
	_, err = p.stream.Write(h.acknowledgement(fault, now))
	tooOld := options.MaxConnectionAge > 0 && now.Sub(connectedAt) > options.MaxConnectionAge
	return err == nil && !tooOld && fault != errUnframed && fault != errBadEnd
}
