// Package socket makes TCP connections cheaper for a process that is mostly idle.
package socket

import "net"

// Prompt returns a connection whose reads and writes do not involve the scheduler
// unless they must wait. An ordinary one, in an idle process, first wakes the
// runtime's monitor thread: a third of a lone message's latency and CPU.
// It changes nothing but TCP on Linux.
func Prompt(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return prompt(tcp)
	}
	return conn
}
