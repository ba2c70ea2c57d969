package http

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

const (
	// maxBacklog is how many bytes a client may fall behind. Clients share chunks, so it bounds them all.
	maxBacklog = 8 << 20
	// lossyPatience is the wait for a full buffer when loss is accepted. With none, any burst would cut off healthy clients.
	lossyPatience = 2 * time.Second
)

var errTooManyClients = errors.New("this member has max_clients clients")

// stream serves a sender's path. A client gets every event from when it joins until it leaves, with no gap.
type stream struct {
	unmount func(context.Context)

	mu sync.Mutex
	// progress is signalled when a client has written or left.
	progress sync.Cond
	settings *sender
	// clients are those that get new events.
	clients  map[*client]bool
	released bool
}

// chunk is some events, encoded once for every client.
type chunk struct {
	text   []byte
	events int
	// awaited counts the clients that have yet to try it.
	awaited int
	written bool
}

// client is guarded by stream.mu.
type client struct {
	key   digest
	wake  chan struct{}
	queue []*chunk
	// events and bytes measure the queue.
	events, bytes int
}

func (c *client) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func newStream() *stream {
	s := &stream{clients: map[*client]bool{}}
	s.progress.L = &s.mu
	return s
}

func (s *stream) use(e *sender) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = e
	for c := range s.clients {
		c.signal()
	}
}

// Drain keeps the clients, since the messages in hand need them.
func (*stream) Drain() {}

func (s *stream) Release(ctx context.Context) {
	s.mu.Lock()
	s.released = true
	for c := range s.clients {
		s.dismiss(c)
	}
	s.mu.Unlock()
	s.unmount(ctx)
}

// dismiss has a client's response end after what is queued for it.
func (s *stream) dismiss(c *client) {
	delete(s.clients, c)
	c.signal()
	s.progress.Signal()
}

func (s *stream) hasClients() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.clients) > 0
}

// publish queues a chunk for every client, and reports whether it was written to any.
func (s *stream) publish(ctx context.Context, next *chunk) bool {
	defer context.AfterFunc(ctx, s.wake)()
	began := time.Now()
	defer time.AfterFunc(lossyPatience, s.wake).Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		if !s.settings.key.admits(c.key) {
			s.dismiss(c)
		}
		for s.clients[c] && (c.events >= s.settings.ClientBufferSize || c.bytes >= maxBacklog) {
			switch {
			case ctx.Err() != nil:
				return false
			case s.settings.AcceptLoss && time.Since(began) >= lossyPatience:
				s.dismiss(c)
			default:
				s.progress.Wait() // for at most write_timeout
			}
		}
	}
	for c := range s.clients {
		c.queue, c.events, c.bytes = append(c.queue, next), c.events+next.events, c.bytes+len(next.text)
		next.awaited++
		c.signal()
	}
	for !next.written && next.awaited > 0 && ctx.Err() == nil {
		s.progress.Wait()
	}
	return next.written
}

func (s *stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Signal()
}

func (s *stream) join(c *client) (admitted bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.settings.key.admits(c.key):
		return false, nil
	case s.released:
		return false, dataplane.ErrStopping
	case len(s.clients) >= s.settings.MaxClients:
		return false, errTooManyClients
	}
	s.clients[c] = true
	return true, nil
}

func (s *stream) leave(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismiss(c)
	for _, unwritten := range c.queue {
		unwritten.awaited--
	}
}

// advance notes the chunk that a client has written, if any, and gives the next, if any.
func (s *stream) advance(c *client, r *http.Request, written *chunk) (next *chunk, settings *sender, dismissed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if written != nil {
		c.queue[0] = nil
		c.queue, c.events, c.bytes = c.queue[1:], c.events-written.events, c.bytes-len(written.text)
		written.written = true
		s.progress.Signal()
	}
	if s.clients[c] && (s.settings.tooOld(r) || !s.settings.key.admits(c.key)) {
		s.dismiss(c)
	}
	if len(c.queue) > 0 {
		next = c.queue[0]
	}
	return next, s.settings, !s.clients[c]
}

var heartbeat = []byte(": heartbeat\n\n")

func (s *stream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &client{key: presentedKey(r), wake: make(chan struct{}, 1)}
	if admitted, err := s.join(c); err != nil {
		turnAway(w, err)
		return
	} else if !admitted {
		refuseKey(w)
		return
	}
	defer s.leave(c)
	h := w.Header()
	h.Set("Content-Type", "text/event-stream")
	h.Set("Cache-Control", "no-cache")
	h.Set("Connection", "close")     // so that a client whose stream ends can reach another member
	h.Set("X-Accel-Buffering", "no") // or nginx holds events back
	control := http.NewResponseController(w)
	next, settings, dismissed := s.advance(c, r, nil)
	write := func(text []byte) bool {
		if r.Context().Err() != nil || control.SetWriteDeadline(time.Now().Add(settings.WriteTimeout)) != nil {
			return false
		}
		_, err := w.Write(text)
		return err == nil && control.Flush() == nil
	}
	defer func() { write(nil) }() // renews the deadline, for the end of the response
	for alive := write(nil); alive; next, settings, dismissed = s.advance(c, r, next) {
		switch {
		case next != nil:
			if !write(next.text) {
				return
			}
		case dismissed:
			return
		default:
			select {
			case <-c.wake:
			case <-r.Context().Done():
				return
			case <-time.After(settings.HeartbeatInterval):
				alive = write(heartbeat)
			}
		}
	}
}
