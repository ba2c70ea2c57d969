package listener

import (
	"net"
	"net/http"
	"sync"
)

// DropUnusedOnShutdown has Shutdown close the connections that have sent no request.
// Browsers and pools open such spares, and net/http would wait five seconds for them.
func DropUnusedOnShutdown(server *http.Server) {
	var mu sync.Mutex
	unused := map[net.Conn]struct{}{}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		if delete(unused, conn); state == http.StateNew {
			unused[conn] = struct{}{}
		}
	}
	server.RegisterOnShutdown(func() {
		mu.Lock()
		defer mu.Unlock()
		for conn := range unused {
			_ = conn.Close()
		}
	})
}
