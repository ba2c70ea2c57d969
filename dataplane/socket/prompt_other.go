//go:build !linux

package socket

import "net"

func prompt(conn *net.TCPConn) Conn { return plain{conn} }
