package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// freeAddr picks a port below those that the kernel hands out by itself.
func freeAddr(t *testing.T) string {
	for {
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(20000))); err == nil {
			must(t, listener.Close())
			return listener.Addr().String()
		}
	}
}
