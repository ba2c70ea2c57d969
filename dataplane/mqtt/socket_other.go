//go:build !linux

package mqtt

import "net"

func prompt(socket *net.TCPConn) (net.Conn, error) { return socket, nil }
