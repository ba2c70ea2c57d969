package listener_test

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// pipeListener accepts what it is handed.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return nil }

func TestShutdownDoesNotWaitForASpareConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, port := new(http.Server), make(pipeListener)
		listener.DropUnusedOnShutdown(server)
		go func() { _ = server.Serve(port) }()
		ours, theirs := net.Pipe()
		defer theirs.Close()
		port <- ours
		synctest.Wait()
		start := time.Now()
		if err := server.Shutdown(t.Context()); err != nil || time.Since(start) > time.Second {
			t.Errorf("it took %s: %v", time.Since(start), err)
		}
	})
}
