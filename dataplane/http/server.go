package http

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// settling is how long after a path comes or goes that others may be about to.
// Until then an unknown path waits, since a producer takes a 404 as final.
const settling = 500 * time.Millisecond

type route struct{ method, path string }

// place is where an endpoint is served.
type place struct {
	servers *servers
	spec    dataplane.Spec
	route
}

func (p place) String() string { return p.method + " " + p.spec.TransportAddr + p.path }

// servers keeps each address bound for as long as it has a path.
type servers struct {
	mu        sync.RWMutex
	byAddress map[string]*server
}

type server struct {
	http.Server
	servers *servers
	socket  net.Listener
	// stopped is closed once the port is free.
	stopped chan struct{}

	// servers.mu guards these.
	handlers  map[route]http.Handler
	changedAt time.Time
}

// mount serves a handler until unmount is called.
func (p place) mount(handler http.Handler) (unmount func(context.Context), err error) {
	all, address := p.servers, p.spec.TransportAddr
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byAddress[address]
	if s == nil {
		if s, err = all.start(address, p.spec.TransportTLS); err != nil {
			return nil, err
		}
		all.byAddress[address] = s
	}
	s.handlers[p.route], s.changedAt = handler, time.Now()
	return func(ctx context.Context) {
		all.mu.Lock()
		last := false
		if s.handlers[p.route] == handler {
			delete(s.handlers, p.route)
			s.changedAt, last = time.Now(), len(s.handlers) == 0
		}
		if last {
			delete(all.byAddress, address)
			_ = s.socket.Close() // under the lock, so that the next mount finds the port free
		}
		all.mu.Unlock()
		if last {
			<-s.stopped
			_ = s.Shutdown(ctx) // Close cuts off whoever is left
			_ = s.Close()
		}
	}, nil
}

type acceptedAtKey struct{}

func (all *servers) start(address string, security *tls.Config) (*server, error) {
	socket, err := listener.Listen(address)
	if err != nil {
		return nil, err
	}
	if security != nil {
		socket = tls.NewListener(socket, security)
	}
	s := &server{servers: all, socket: socket, stopped: make(chan struct{}), handlers: map[route]http.Handler{}}
	s.Server = http.Server{
		Handler: s, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // or any stranger could fill the log with failed handshakes
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, acceptedAtKey{}, time.Now())
		},
	}
	listener.DropUnusedOnShutdown(&s.Server)
	go func() {
		defer close(s.stopped)
		_ = s.Serve(socket) // ends only when the socket is closed
	}()
	return s, nil
}

// tooOld reports whether a request's connection has passed max_connection_age.
func (a *Access) tooOld(r *http.Request) bool {
	return a.MaxConnectionAge > 0 && time.Since(r.Context().Value(acceptedAtKey{}).(time.Time)) > a.MaxConnectionAge
}

func (s *server) find(method, path string) (handler http.Handler, changedAt time.Time) {
	s.servers.mu.RLock()
	defer s.servers.mu.RUnlock()
	return s.handlers[route{method, path}], s.changedAt
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handler, changedAt := s.find(r.Method, r.URL.Path)
	if handler == nil {
		select {
		case <-s.stopped:
			turnAway(w, dataplane.ErrStopping)
			return
		case <-time.After(time.Until(changedAt.Add(settling))):
			handler, _ = s.find(r.Method, r.URL.Path)
		}
	}
	if handler != nil {
		handler.ServeHTTP(w, r)
		return
	}
	for _, method := range [...]string{http.MethodPost, http.MethodGet} {
		if other, _ := s.find(method, r.URL.Path); other != nil {
			w.Header().Set("Allow", method)
			refuse(w, http.StatusMethodNotAllowed, "this path takes "+method)
			return
		}
	}
	refuse(w, http.StatusNotFound, "no receiver or sender has this path")
}

const jsonType = "application/json"

func refuse(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // a client that has gone needs no answer
		Error string `json:"error"`
	}{reason})
}

// turnAway asks a client to try again, on a new connection, which may reach another member.
func turnAway(w http.ResponseWriter, cause error) {
	w.Header().Set("Retry-After", "1")
	w.Header().Set("Connection", "close")
	refuse(w, http.StatusServiceUnavailable, cause.Error()+": try again")
}
