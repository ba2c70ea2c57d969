package dataplane_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// peer is a scripted broker in memory, for orders of events that sockets cannot be made to give.
// As a source it keeps each message until it is acked; as a destination it records what it accepts.
type peer struct {
	mu       sync.Mutex
	conn     *peerConn
	dialErr  error
	connects int
	ended    bool
	filters  map[string]bool

	queue []*peerMessage
	// answer decides each send. Nil accepts them all.
	answer   func(*dataplane.Dispatch) error
	accepted []accepted
	// onAck runs for each message that the bridge acks.
	onAck func(n int)
}

type accepted struct {
	address string
	n       int
}

type peerMessage struct {
	peer  *peer
	topic string
	n     int
	size  int
	// on is the connection that has been given it.
	on *peerConn
}

const peerWindow = 64

// errSilence, from answer, leaves a send unanswered.
var errSilence = errors.New("silence")

func (p *peer) publish(topic string, from, to, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for n := from; n < to; n++ {
		p.queue = append(p.queue, &peerMessage{peer: p, topic: topic, n: n, size: size})
	}
	p.nudge()
}

func (p *peer) nudge() {
	if p.conn != nil {
		select {
		case p.conn.wake <- struct{}{}:
		default:
		}
	}
}

// fail drops the connection, and has later dials fail with err until it is nil again.
func (p *peer) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dialErr = err; err != nil {
		p.hangUp(err)
	}
}

func (p *peer) hangUp(err error) {
	if p.conn != nil {
		p.conn.lost <- err
		p.conn = nil
	}
}

func (p *peer) setAnswer(answer func(*dataplane.Dispatch) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answer = answer
}

func locked[T any](p *peer, read func() T) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return read()
}

func (p *peer) got() []accepted {
	return locked(p, func() []accepted { return slices.Clone(p.accepted) })
}
func (p *peer) unacked() int   { return locked(p, func() int { return len(p.queue) }) }
func (p *peer) dials() int     { return locked(p, func() int { return p.connects }) }
func (p *peer) wasEnded() bool { return locked(p, func() bool { return p.ended }) }

func (p *peer) subscribed(filter string) bool {
	return locked(p, func() bool { return p.filters[filter] })
}

type peerReceipt struct {
	*peerMessage
	conn *peerConn
}

func (r peerReceipt) Settle(err error) {
	p := r.peer
	p.mu.Lock()
	current := err == nil && p.conn == r.conn
	if current {
		p.queue = slices.DeleteFunc(p.queue, func(m *peerMessage) bool { return m == r.peerMessage })
		p.nudge()
	}
	onAck := p.onAck
	p.mu.Unlock()
	if current && onAck != nil {
		onAck(r.n)
	}
}

type peerConn struct {
	peer    *peer
	lost    chan error
	wake    chan struct{}
	sends   chan *dataplane.Dispatch
	closing chan struct{}
	workers sync.WaitGroup
}

func (c *peerConn) feed(inlet dataplane.Inlet) {
	for {
		var batch []*dataplane.Arrival
		c.peer.mu.Lock()
		for _, m := range c.peer.queue[:min(len(c.peer.queue), peerWindow)] {
			if m.on != c && c.peer.conn == c {
				m.on = c
				payload := append([]byte(strconv.Itoa(m.n)), make([]byte, m.size)...)
				batch = append(batch, &dataplane.Arrival{
					Message: dataplane.Message{Topic: m.topic, Payload: payload, QoS: 1},
					Via:     []uint32{dataplane.TagOf(m.topic)}, Settler: peerReceipt{m, c},
				})
			}
		}
		c.peer.mu.Unlock()
		inlet.Deliver(batch...)
		select {
		case <-c.wake:
		case <-c.closing:
			return
		}
	}
}

func (c *peerConn) answerSends() {
	for {
		select {
		case d := <-c.sends:
			if err := c.peer.take(c, d); !errors.Is(err, errSilence) {
				d.Done(err)
			}
		case <-c.closing:
			return
		}
	}
}

func (p *peer) take(c *peerConn, d *dataplane.Dispatch) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != c {
		return errSilence
	}
	if p.answer != nil {
		err = p.answer(d)
	}
	if err == nil {
		p.accepted = append(p.accepted, accepted{d.Address, numberOf(d.Message)})
	}
	return err
}

func numberOf(m *dataplane.Message) (n int) {
	for _, digit := range m.Payload {
		if digit == 0 {
			break
		}
		n = 10*n + int(digit-'0')
	}
	return n
}

func (c *peerConn) Subscribe(_ context.Context, subs []dataplane.Subscription) []error {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	results := make([]error, len(subs))
	for i, sub := range subs {
		if c.peer.filters[sub.Key] = sub.Key != "forbidden"; sub.Key == "forbidden" {
			results[i] = dataplane.ErrDenied
		}
	}
	return results
}

func (c *peerConn) Unsubscribe(_ context.Context, keys []string) error {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	for _, key := range keys {
		delete(c.peer.filters, key)
	}
	return nil
}

func (c *peerConn) SendWindow() int    { return cap(c.sends) }
func (c *peerConn) Lost() <-chan error { return c.lost }

func (c *peerConn) Send(batch []*dataplane.Dispatch) error {
	for _, d := range batch {
		c.sends <- d
	}
	return nil
}

func (c *peerConn) Close(_ context.Context, farewell dataplane.Farewell) {
	close(c.closing)
	c.workers.Wait()
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	if c.peer.conn == c {
		c.peer.conn, c.peer.ended = nil, farewell == dataplane.EndSession
	}
}

// peers is the transport "peer".
type peers struct {
	mu     sync.Mutex
	byName map[string]*peer
}

func (ps *peers) named(name string) *peer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byName[name] == nil {
		ps.byName[name] = &peer{filters: map[string]bool{}}
	}
	return ps.byName[name]
}

type peerOptions struct {
	Peer     string `yaml:"peer" doc:"The peer's name."`
	Password string `yaml:"password" doc:"Anything but wrong."`
	Budget   int    `yaml:"budget" doc:"The memory budget."`
}

func (*peerOptions) Validate(*config.Checker) {}

func (ps *peers) transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{Name: "peer", Session: func() config.Options { return new(peerOptions) }},
		Build: func(spec dataplane.Spec) (dataplane.Endpoint, error) {
			options := spec.Session.Options.(*peerOptions)
			return peerEndpoint{options, ps.named(options.Peer)}, nil
		},
	}
}

type peerEndpoint struct {
	*peerOptions
	peer *peer
}

func (e peerEndpoint) Traits() dataplane.Traits {
	return dataplane.Traits{
		Identity: e.Peer, Retention: time.Hour, Redelivers: true, Overflow: dataplane.OverflowRefetch,
		ReceiveWindow: peerWindow, MemoryBudget: e.Budget,
		ReconnectDelay: time.Millisecond, ReconnectMaxDelay: 10 * time.Millisecond,
	}
}

// exactly matches one topic.
type exactly string

func (f exactly) Match(topic string) bool  { return string(f) == topic }
func (exactly) Wildcards() (int, bool)     { return 0, false }
func (exactly) Capture(string, int) string { return "" }

func (peerEndpoint) Subscriptions(r *config.Receiver) (subs []dataplane.Subscription, _ error) {
	for _, topic := range r.Topics {
		subs = append(subs, dataplane.Subscription{Key: topic.Topic, QoS: 1, Filter: exactly(topic.Topic)})
	}
	return subs, nil
}

func (peerEndpoint) Target(*config.Sender) (dataplane.Target, error) { return dataplane.Target{}, nil }

func (e peerEndpoint) Connect(_ context.Context, link dataplane.Link) (dataplane.Conn, error) {
	p := e.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Password == "wrong" {
		return nil, fmt.Errorf("%w: bad password", dataplane.ErrDenied)
	}
	if p.dialErr != nil {
		return nil, p.dialErr
	}
	c := &peerConn{
		peer: p, lost: make(chan error, 1), wake: make(chan struct{}, 1),
		sends: make(chan *dataplane.Dispatch, 8), closing: make(chan struct{}),
	}
	p.conn, p.ended = c, false
	p.connects++
	c.workers.Go(func() { c.feed(link.Inlet) })
	c.workers.Go(c.answerSends)
	return c, nil
}
