package mllp

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// finishPatience is how long messages in hand may take when the port must move to another host.
const finishPatience = time.Second

// server is a bound port and its connections.
type server struct {
	socket  net.Listener
	door    *listener.Door
	options atomic.Pointer[ReceiverOptions]
	// done is closed once the port and every connection are.
	done chan struct{}

	mu       sync.Mutex
	peers    map[*peer]bool
	draining bool
}

func serve(socket net.Listener, options *ReceiverOptions) *server {
	s := &server{socket: socket, door: listener.NewDoor(), done: make(chan struct{}), peers: map[*peer]bool{}}
	s.options.Store(options)
	go func() {
		defer close(s.done)
		var serving sync.WaitGroup
		defer serving.Wait()
		for {
			accepted, err := socket.Accept()
			if err != nil {
				return
			}
			p := &peer{server: s, socket: accepted}
			if !s.admit(p) {
				_ = accepted.Close()
				continue
			}
			serving.Go(func() {
				defer s.forget(p)
				p.serve()
			})
		}
	}()
	return s
}

func (s *server) admit(p *peer) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining || len(s.peers) >= s.options.Load().MaxConnections {
		return false
	}
	s.peers[p] = true
	return true
}

func (s *server) forget(p *peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.peers, p)
}

func (s *server) eachPeer(do func(*peer)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.peers {
		do(p)
	}
}

// use keeps the connections, unless they were let in under other certificates.
func (s *server) use(options *ReceiverOptions) {
	if s.options.Swap(options).TLS != options.TLS {
		s.eachPeer((*peer).dismiss)
	}
}

func (s *server) Drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	_ = s.socket.Close() // fails only when repeated
	s.eachPeer((*peer).dismiss)
}

func (s *server) Release(ctx context.Context) {
	s.Drain()
	s.door.Abandon()
	defer context.AfterFunc(ctx, func() { s.eachPeer(func(p *peer) { _ = p.socket.Close() }) })()
	<-s.done
}

// finish releases a server that has not been drained.
func (s *server) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, finishPatience)
	defer cancel()
	s.Drain()
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	s.Release(ctx)
}
