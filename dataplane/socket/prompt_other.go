//go:build !linux

package socket

import "net"

func prompt(conn *net.TCPConn) net.Conn { return conn }
