// Package socket makes TCP connections cheaper for a process that is mostly idle.
package socket

import "net"

// Conn is a connection that can be written by a goroutine that must not wait.
type Conn interface {
	net.Conn
	// WithoutWaiting calls write, during which all writes return at once: what finds no room
	// is copied, and sent ahead of anything later. Calls must not overlap. It reports false,
	// without the call, while such a copy or another write waits for room, and where it is not supported.
	WithoutWaiting(write func()) bool
}

// Prompt returns a connection whose reads and writes do not involve the scheduler
// unless they must wait. An ordinary one, in an idle process, first wakes the
// runtime's monitor thread: a third of a lone message's latency and CPU.
// It changes nothing but TCP on Linux.
func Prompt(conn net.Conn) Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return prompt(tcp)
	}
	return plain{conn}
}

type plain struct{ net.Conn }

func (plain) WithoutWaiting(func()) bool { return false }
