package socket

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/net/nettest"
)

func connect() (ours, theirs net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if ours, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	theirs, err = listener.Accept()
	return Prompt(ours), Prompt(theirs), func() { _ = errors.Join(ours.Close(), theirs.Close()) }, err
}

func TestPromptSocketIsASoundConn(t *testing.T) { nettest.TestConn(t, connect) }
