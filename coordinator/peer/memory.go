package peer

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
)

// Memory is a network of members inside one process, with faults on demand.
// It works under testing/synctest when it is created inside the bubble.
type Memory struct {
	mu      sync.Mutex
	members map[string]*channels
	// blocked holds, for each cut direction, a channel closed when it heals.
	blocked map[direction]chan struct{}
	wires   map[*wire]struct{}
	cohorts map[string]func() string
}

type direction struct{ from, to string }

type wire struct {
	direction
	drop context.CancelFunc
}

// NewMemory returns a network with no members and no faults.
func NewMemory() *Memory {
	return &Memory{
		members: map[string]*channels{}, blocked: map[direction]chan struct{}{},
		wires: map[*wire]struct{}{}, cohorts: map[string]func() string{},
	}
}

// Join attaches a member. Closing the result is a crash as the others see it;
// joining again is the restart.
func (m *Memory) Join(id string) Network {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.members[id]; old != nil {
		old.end()
	}
	m.members[id] = newChannels(id)
	delete(m.cohorts, id)
	return memoryMember{m.members[id], m}
}

// Identify is Config.CohortID for a member, until it joins again.
func (m *Memory) Identify(id string, cohortID func() string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cohorts[id] = cohortID
}

// Block holds back all bytes from one member to another, with no error. As
// with TCP, a new connection needs both directions.
func (m *Memory) Block(from, to string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d := (direction{from, to}); m.blocked[d] == nil {
		m.blocked[d] = make(chan struct{})
	}
}

// Partition blocks both directions between a member and each of the others.
func (m *Memory) Partition(member string, others ...string) {
	for _, other := range others {
		m.Block(member, other)
		m.Block(other, member)
	}
}

// Heal lifts every block. Bytes that were held back arrive late.
func (m *Memory) Heal() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, healed := range m.blocked {
		close(healed)
	}
	clear(m.blocked)
}

// Drop ends every connection between two members, and loses the bytes in them.
func (m *Memory) Drop(a, b string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.wires {
		if w.direction == (direction{a, b}) || w.direction == (direction{b, a}) {
			w.drop()
		}
	}
}

// passable waits until a direction is open, and is false if ctx ends first.
func (m *Memory) passable(ctx context.Context, d direction) bool {
	m.mu.Lock()
	healed := m.blocked[d]
	m.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// connect returns the two ends of a connection that obeys the faults.
func (m *Memory) connect(from, to *channels) (dialler, acceptor net.Conn) {
	life, drop := context.WithCancel(from.life)
	forget := context.AfterFunc(to.life, drop)
	w := &wire{direction{from.id, to.id}, drop}
	m.mu.Lock()
	m.wires[w] = struct{}{}
	m.mu.Unlock()

	dialler, near := net.Pipe()
	acceptor, far := net.Pipe()
	context.AfterFunc(life, func() {
		forget()
		_, _ = near.Close(), far.Close()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.wires, w)
	})
	relay := func(dst io.Writer, src io.Reader, d direction) {
		defer drop()
		buffer := make([]byte, 8<<10)
		for {
			n, err := src.Read(buffer)
			if !m.passable(life, d) || err != nil {
				return
			}
			if _, err := dst.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
	go relay(far, near, w.direction)
	go relay(near, far, direction{to.id, from.id})
	return dialler, acceptor
}

type memoryMember struct {
	*channels
	network *Memory
}

func (n memoryMember) Dial(ctx context.Context, member, channel string) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	failure := func(err error) error { return fmt.Errorf("dial %q: %w", member, err) }
	m := n.network
	member = strings.TrimPrefix(member, addressPrefix) // Here an address is an id.
	if n.life.Err() != nil {
		return Conn{}, failure(net.ErrClosed)
	}
	if !m.passable(ctx, direction{n.id, member}) || !m.passable(ctx, direction{member, n.id}) {
		return Conn{}, failure(ctx.Err())
	}
	m.mu.Lock()
	target, callers, targets := m.members[member], m.cohorts[n.id], m.cohorts[member]
	m.mu.Unlock()
	if target == nil || target.life.Err() != nil {
		return Conn{}, failure(syscall.ECONNREFUSED)
	}
	if callers != nil && targets != nil {
		if err := admitCohort(channel, targets(), callers()); err != nil {
			return Conn{}, failure(err)
		}
	}
	listener := target.listener(channel)
	if listener == nil {
		return Conn{}, failure(ErrNoChannel)
	}
	ours, theirs := m.connect(n.channels, target)
	if err := listener.deliver(ctx, Conn{Conn: theirs, Member: n.id}); err != nil {
		_ = ours.Close()
		return Conn{}, failure(err)
	}
	return Conn{Conn: ours, Member: member}, nil
}
