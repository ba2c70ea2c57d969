package virtual

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

// hazard is a fault of the messages that one member sends.
type hazard struct {
	from string
	// barredTo loses every call to a member, though calls from it still work.
	barredTo string
	// lossOneIn, unless zero, loses that share of messages without a trace.
	lossOneIn int
	delay     time.Duration
}

// link is a process's network, with latency, hazards and freezes on top of the
// partitions of peer.Memory.
type link struct {
	peer.Network
	p *process
}

func (l link) Dial(ctx context.Context, member, channel string) (peer.Conn, error) {
	conn, err := l.Network.Dial(ctx, member, channel)
	if err == nil {
		conn.Conn = wire{conn.Conn, l.p, conn.Member}
	}
	return conn, err
}

// wire is the dialler's end of a connection. It carries calls out and replies
// back, so it can apply the faults of both members.
type wire struct {
	net.Conn
	from *process
	to   string
}

// Write loses a whole call or none of it, since a call is written at once.
func (w wire) Write(call []byte) (int, error) {
	if !w.from.world.carry(w.from.id, w.to, true) {
		return len(call), nil
	}
	return w.Conn.Write(call)
}

// Read loses the rest of the connection with a reply, as TCP leaves no gaps.
func (w wire) Read(buffer []byte) (int, error) {
	n, err := w.Conn.Read(buffer)
	if err == nil && !w.from.world.carry(w.to, w.from.id, false) {
		for n = 0; err == nil; {
			_, err = w.Conn.Read(buffer)
		}
	}
	return n, err
}

// carry takes as long as a message does, and reports whether it arrives.
func (w *world) carry(from, to string, isCall bool) bool {
	w.mu.Lock()
	delay, lost := w.noise.upTo(w.latency), false
	for _, h := range w.hazards {
		if h.from == from {
			delay += w.noise.upTo(h.delay)
			lost = lost || isCall && h.barredTo == to || h.lossOneIn > 0 && w.noise.oneIn(h.lossOneIn)
		}
	}
	sender, receiver := w.up[from], w.up[to]
	w.mu.Unlock()

	sender.awaitThaw()
	time.Sleep(delay)
	receiver.awaitThaw()
	return !lost
}

func (w *world) endanger(h *hazard) (undo func()) {
	w.locked(func() { w.hazards = append(w.hazards, h) })
	return func() {
		w.locked(func() { w.hazards = slices.DeleteFunc(w.hazards, func(other *hazard) bool { return other == h }) })
	}
}
