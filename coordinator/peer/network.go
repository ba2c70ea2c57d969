// Package peer connects the members of a cohort: named channels on one
// mutually authenticated port, and typed calls over them.
package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// Network is one member's access to the others. Members are named by id; how
// an id becomes an address is the implementation's business.
type Network interface {
	// ID is the id of this member.
	ID() string
	// Dial connects to a channel of another member. The context bounds the
	// dial, not the connection.
	Dial(ctx context.Context, member, channel string) (Conn, error)
	// Listen claims a channel until the listener is closed.
	Listen(channel string) (*Listener, error)
	// Close ends every listener and connection.
	Close() error
}

// Lobby is the one channel that is open to members of another cohort, or of none.
const Lobby = "member"

// admitCohort judges a caller by the two cohort ids, which are empty for none.
func admitCohort(channel, ours, theirs string) error {
	switch {
	case channel == Lobby || ours == theirs:
		return nil
	case ours == "":
		return ErrNoChannel
	}
	return ErrOtherCohort
}

// addressPrefix cannot start a member id, which has no equals sign.
const addressPrefix = "="

// At stands for whichever member listens at an address, wherever an id is expected.
func At(address string) string { return addressPrefix + address }

// Conn is a connection to an authenticated member.
type Conn struct {
	net.Conn
	// Member is the id of the other end.
	Member string
}

var (
	// ErrUnknownMember means that no address is known for a member.
	ErrUnknownMember = errors.New("no address is known for the member")
	// ErrNoChannel means that the member is up but does not serve the channel,
	// as happens while it starts and stops.
	ErrNoChannel = errors.New("the member is not serving this channel")
)

// Listener yields the connections that arrive on one channel.
type Listener struct {
	arrivals chan Conn
	closed   <-chan struct{}
	release  func()
}

// Accept waits for a connection. Its only error is net.ErrClosed.
func (l *Listener) Accept() (Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.closed:
		return Conn{}, net.ErrClosed
	}
}

// Close frees the channel. Accepted connections stay open.
func (l *Listener) Close() { l.release() }

func (l *Listener) deliver(ctx context.Context, conn Conn) error {
	select {
	case l.arrivals <- conn:
		return nil
	case <-l.closed:
		return ErrNoChannel
	case <-ctx.Done():
		return ctx.Err()
	}
}

// channels is the listening half of every Network.
type channels struct {
	id string
	// life ends when the network is closed.
	life context.Context
	end  context.CancelFunc

	mu        sync.Mutex
	listeners map[string]*Listener
}

func newChannels(id string) *channels {
	life, end := context.WithCancel(context.Background())
	return &channels{id: id, life: life, end: end, listeners: map[string]*Listener{}}
}

func (c *channels) ID() string { return c.id }

func (c *channels) Listen(channel string) (*Listener, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, net.ErrClosed
	}
	if c.listeners[channel] != nil {
		return nil, fmt.Errorf("peer channel %q already has a listener", channel)
	}
	open, release := context.WithCancel(c.life)
	l := &Listener{arrivals: make(chan Conn), release: sync.OnceFunc(func() {
		release()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.listeners, channel)
	}), closed: open.Done()}
	c.listeners[channel] = l
	return l, nil
}

func (c *channels) listener(channel string) *Listener {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listeners[channel]
}

func (c *channels) Close() error {
	c.end()
	return nil
}

// Standalone returns the network of a cohort of one. It opens no port.
func Standalone(id string) Network { return standalone{newChannels(id)} }

type standalone struct{ *channels }

func (standalone) Dial(_ context.Context, member, _ string) (Conn, error) {
	return Conn{}, fmt.Errorf("dial %q from a standalone bridge: %w", member, ErrUnknownMember)
}
