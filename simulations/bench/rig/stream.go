package rig

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// batchBytes ends a write, so that the bridge can start on a large window before all of it is encoded.
const batchBytes = 64 << 10

// stream is the numbered traffic of one connection to the source. Its routes take turns.
// Each member of a shared subscription has a stream, since order holds only within a share.
type stream struct {
	conn  *conn
	index int
	// proven is set once a probe has crossed the bridge.
	proven atomic.Bool
	// room is raised when another message may fit.
	room signal

	mu    sync.Mutex
	feeds []feed
	// inFlight holds the number of the message that has each packet id, or 0.
	inFlight []uint64
	freeIDs  []uint16
	ledger   ledger
}

type subscription struct {
	qos        byte
	identifier *int
}

// feed is a route that a subscription matches.
type feed struct {
	filter string
	route  int
	header publishHeader
}

func (r *Rig) newStream(c *conn, window int) *stream {
	s := &stream{conn: c, room: newSignal(), inFlight: make([]uint64, window+1)}
	s.ledger.routes = make([]routeRecord, r.load.Routes)
	for id := range window {
		s.freeIDs = append(s.freeIDs, uint16(id+1))
	}
	r.streamsMu.Lock()
	defer r.streamsMu.Unlock()
	streams := *r.streams.Load()
	s.index = len(streams)
	r.streams.Store(new(append(slices.Clip(streams), s)))
	return s
}

func (s *stream) subscribe(filter string, sub subscription) {
	s.unsubscribe([]string{filter})
	load := s.conn.rig.load
	s.mu.Lock()
	defer s.mu.Unlock()
	for route := range load.Routes {
		if name := topic(s.conn.root, route); matches(filter, name) {
			s.feeds = append(s.feeds, feed{filter, route, newPublishHeader(name, min(load.QoS, sub.qos), sub.identifier)})
		}
	}
	s.room.raise()
}

func (s *stream) unsubscribe(filters []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds = slices.DeleteFunc(s.feeds, func(f feed) bool { return slices.Contains(filters, f.filter) })
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds = nil
}

func (s *stream) routeCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.feeds)
}

// probe sends a message that nothing counts, at QoS 0 since the path may not be whole yet.
func (s *stream) probe() {
	var out []byte
	s.mu.Lock()
	if len(s.feeds) > 0 {
		f := s.feeds[0]
		f.header.qos = 0
		out = s.appendMessage(nil, &f, 0, label{number: probeNumber})
	}
	s.mu.Unlock()
	_, _ = s.conn.socket.Write(out) // the reader reports a broken connection
}

func (s *stream) appendMessage(out []byte, f *feed, packetID uint16, l label) []byte {
	rig := s.conn.rig
	l.stream, l.route = s.index, f.route
	return rig.payloads.append(f.header.append(out, packetID, rig.load.Size), l)
}

// pace deals a steady rate to the streams in turn. With no rate, each takes what it has room for.
type pace struct {
	start             time.Duration
	rate, turn, turns int
}

// due is when a stream that has sent so many may send the next.
func (p pace) due(sent int64) time.Duration {
	if p.rate == 0 {
		return 0
	}
	return p.start + time.Duration(sent*int64(p.turns)+int64(p.turn))*time.Second/time.Duration(p.rate)
}

func (s *stream) send(p pace) {
	rig, timer := s.conn.rig, time.NewTimer(0)
	var out []byte
	for rig.sending.Err() == nil {
		var pause time.Duration
		if out, pause = s.appendBatch(out[:0], p); len(out) > 0 {
			if _, err := s.conn.socket.Write(out); err != nil {
				return // the reader reports it
			}
			continue
		}
		room := s.room
		if pause > 0 {
			timer.Reset(pause)
			room = nil
		}
		select {
		case <-room:
		case <-timer.C:
		case <-rig.sending.Done():
		}
	}
}

// appendBatch appends what may be sent now. If the pace ended it, pause is the time until the next message.
func (s *stream) appendBatch(out []byte, p pace) (_ []byte, pause time.Duration) {
	rig := s.conn.rig
	s.mu.Lock()
	defer s.mu.Unlock()
	if rig.sending.Err() != nil {
		return out, 0 // checked under the lock, so that Drain's tally has every message
	}
	now := rig.now()
	for len(out) < batchBytes && len(s.feeds) > 0 && len(s.freeIDs) > 0 && s.ledger.backlog() < rig.load.Backlog {
		if pause = p.due(s.ledger.Sent) - now; pause > 0 {
			return out, pause
		}
		f := &s.feeds[s.ledger.Sent%int64(len(s.feeds))]
		number := s.ledger.send(f.header.qos)
		var id uint16
		if f.header.qos > 0 {
			last := len(s.freeIDs) - 1
			id, s.freeIDs = s.freeIDs[last], s.freeIDs[:last]
			s.inFlight[id] = number
		}
		out = s.appendMessage(out, f, id, label{number: number, sentAt: now})
	}
	return out, 0
}

// acked takes the bridge's PUBACK, PUBREC or PUBCOMP.
func (s *stream) acked(kind byte, id uint16) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if int(id) >= len(s.inFlight) || s.inFlight[id] == 0 {
		return fmt.Errorf("packet %d was acknowledged, but is not in flight", id)
	}
	// PUBREC already frees a broker to forget the message; PUBCOMP frees only its id.
	if kind != packets.PUBCOMP {
		s.ledger.ack(s.inFlight[id])
	}
	if kind != packets.PUBREC {
		s.inFlight[id] = 0
		if s.freeIDs = append(s.freeIDs, id); len(s.freeIDs) == 1 {
			s.room.raise()
		}
	}
	return nil
}

// arrived reports false for a message that was never sent.
func (s *stream) arrived(l label, now time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.arrive(l, now, s.conn.rig.measuring.Load())
}

func (s *stream) accepted(number uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger.backlog() >= s.conn.rig.load.Backlog {
		s.room.raise()
	}
	s.ledger.accept(number)
}
