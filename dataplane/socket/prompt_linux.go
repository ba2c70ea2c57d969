package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// promptSocket makes raw system calls, which is safe since none can block.
type promptSocket struct {
	net.Conn
	raw syscall.RawConn
}

func prompt(conn *net.TCPConn) net.Conn {
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	return promptSocket{conn, raw}
}

func (s promptSocket) Read(p []byte) (int, error) {
	n, err := transfer(s.raw.Read, "read", syscall.SYS_READ, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s promptSocket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = transfer(s.raw.Write, "write", syscall.SYS_WRITE, p[written:])
		written += n
	}
	return written, err
}

// transfer makes one call that moves data, waiting for the socket to be ready as often as need be.
func transfer(whenReady func(func(fd uintptr) bool) error, name string, call uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) (done bool) {
		for errno = syscall.EINTR; errno == syscall.EINTR; {
			n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		}
		return errno != syscall.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, &net.OpError{Op: name, Net: "tcp", Err: os.NewSyscallError(name, errno)}
	}
	return int(n), nil
}
