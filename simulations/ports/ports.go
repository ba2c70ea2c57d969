// Package ports hands out loopback ports that stay free across restarts of whatever uses them.
package ports

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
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
		port := 10000 + rand.IntN(20000)
		address := fmt.Sprintf("127.0.0.1:%d", port)
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if !bindable(port) {
			_ = claim.Close()
			continue
		}
		claims.Lock()
		claims.held = append(claims.held, claim)
		claims.Unlock()
		return address, nil
	}
	return "", errors.New("no free port on 127.0.0.1")
}

// bindable does not listen: a child that is being forked would hold on to the
// listener for a moment, and the port's real user would find it taken.
func bindable(port int) bool {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	syscall.CloseOnExec(fd)
	defer func() { _ = syscall.Close(fd) }()
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// MustReserve is Reserve for tests, where having no port ends the run.
func MustReserve() string {
	address, err := Reserve()
	if err != nil {
		panic(err)
	}
	return address
}
