// Package proxy is a TCP relay on loopback that can be made to misbehave.
package proxy

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Faults say how a proxy misbehaves. The zero value relays everything at once.
type Faults struct {
	// Refuse closes every connection, old and new.
	Refuse bool
	// MuteClient and MuteServer stop what that side sends, as a dead link would:
	// the connection stays open, and the data arrives once the fault is lifted.
	MuteClient, MuteServer bool
	// Delay is added in each direction.
	Delay time.Duration
	// DropAcks has an MQTT proxy discard the broker's PUBACKs.
	DropAcks bool
	// DropPublishes has an MQTT proxy discard the client's PUBLISH packets, so they are never acked.
	DropPublishes bool
	// DropSubscribes does the same with SUBSCRIBE packets.
	DropSubscribes bool
}

// Blackhole mutes both sides.
var Blackhole = Faults{MuteClient: true, MuteServer: true}

// Proxy relays to one address.
type Proxy struct {
	// Addr is where it listens.
	Addr string

	target   string
	mqtt     bool
	listener net.Listener
	relays   sync.WaitGroup

	swallowed atomic.Int64

	mu       sync.Mutex
	changed  sync.Cond
	faults   Faults
	links    map[*link]bool
	connects map[string]int
	closed   bool
}

type link struct{ client, server net.Conn }

// Start relays bytes to a target.
func Start(target string) (*Proxy, error) { return start(target, false) }

// StartMQTT relays unencrypted MQTT packets to a broker.
func StartMQTT(target string) (*Proxy, error) { return start(target, true) }

func start(target string, mqtt bool) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Addr: listener.Addr().String(), target: target, mqtt: mqtt, listener: listener,
		links: map[*link]bool{}, connects: map[string]int{},
	}
	p.changed.L = &p.mu
	p.relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.relays.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// URL is the proxy's address as a config names a broker.
func (p *Proxy) URL() string { return "tcp://" + p.Addr }

// Set replaces the faults.
func (p *Proxy) Set(faults Faults) {
	p.mu.Lock()
	p.faults = faults
	p.changed.Broadcast()
	p.mu.Unlock()
	if faults.Refuse {
		p.Cut()
	}
}

// Heal lifts every fault.
func (p *Proxy) Heal() { p.Set(Faults{}) }

// Cut closes the open connections, losing what they had on the way.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		p.drop(l)
	}
}

// Connects counts the CONNECT packets of a client id that an MQTT proxy has passed on.
func (p *Proxy) Connects(clientID string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connects[clientID]
}

// Swallowed counts the PUBLISH packets that DropPublishes has discarded.
func (p *Proxy) Swallowed() int64 { return p.swallowed.Load() }

// Open counts the open connections.
func (p *Proxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close()
	p.Cut()
	p.relays.Wait()
}

func (p *Proxy) drop(l *link) {
	_, _ = l.client.Close(), l.server.Close()
	delete(p.links, l)
	p.changed.Broadcast()
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client, server}
	p.mu.Lock()
	if p.links[l] = true; p.closed || p.faults.Refuse {
		p.drop(l)
	}
	p.mu.Unlock()
	p.relays.Go(func() { p.relay(l, server, client) })
	p.relay(l, client, server)
}

type chunk struct {
	data []byte
	read time.Time
}

// relay reads ahead of its writes, so that a delay does not cut throughput.
func (p *Proxy) relay(l *link, from, to net.Conn) {
	chunks := make(chan chunk, 1024)
	p.relays.Go(func() {
		defer close(chunks)
		reader := bufio.NewReaderSize(from, 32<<10)
		for data, err := p.next(reader); err == nil; data, err = p.next(reader) {
			chunks <- chunk{data, time.Now()}
		}
	})
	fromClient := from == l.client
	for c := range chunks {
		faults, open := p.awaitPassage(l, fromClient)
		if !open || p.mqtt && !p.inspect(c.data, fromClient, faults) {
			continue
		}
		time.Sleep(time.Until(c.read.Add(faults.Delay)))
		_, _ = to.Write(c.data) // the other direction notices a dead side
	}
	p.awaitPassage(l, fromClient) // a muted side's hang-up does not get through either
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(l)
}

func (p *Proxy) next(r *bufio.Reader) ([]byte, error) {
	if p.mqtt {
		return readPacket(r)
	}
	if _, err := r.Peek(1); err != nil {
		return nil, err
	}
	data := make([]byte, r.Buffered())
	_, err := r.Read(data)
	return data, err
}

func (p *Proxy) awaitPassage(l *link, fromClient bool) (_ Faults, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.links[l] && (fromClient && p.faults.MuteClient || !fromClient && p.faults.MuteServer) {
		p.changed.Wait()
	}
	return p.faults, p.links[l]
}
