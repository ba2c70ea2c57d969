// Package ports hands out loopback ports that stay free across restarts of whatever uses them.
package ports

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// claims hold each port's UDP twin until the process ends, which keeps other
// processes that use this package off the port while its server is down.
var claims struct {
	sync.Mutex
	held []net.PacketConn
}

// Reserve returns 127.0.0.1 and a free TCP port, below those that the kernel gives to clients.
func Reserve() (string, error) {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(20000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			_ = claim.Close()
			continue
		}
		claims.Lock()
		claims.held = append(claims.held, claim)
		claims.Unlock()
		return address, listener.Close()
	}
	return "", errors.New("no free port on 127.0.0.1")
}

// MustReserve is Reserve for tests, where having no port ends the run.
func MustReserve() string {
	address, err := Reserve()
	if err != nil {
		panic(err)
	}
	return address
}
