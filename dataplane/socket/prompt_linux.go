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

func (s promptSocket) Read(p []byte) (n int, err error) {
	var errno syscall.Errno
	err = s.raw.Read(func(fd uintptr) (done bool) {
		n, errno = transfer(syscall.SYS_READ, fd, p)
		return errno != syscall.EAGAIN
	})
	if err = failure("read", err, errno); n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s promptSocket) Write(p []byte) (written int, err error) {
	var errno syscall.Errno
	err = s.raw.Write(func(fd uintptr) (done bool) {
		for errno = 0; written < len(p) && errno == 0; {
			var n int
			n, errno = transfer(syscall.SYS_WRITE, fd, p[written:])
			written += n
		}
		return errno != syscall.EAGAIN
	})
	return written, failure("write", err, errno)
}

func transfer(call, fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			return int(n), 0
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

// failure prefers the poller's error, such as a deadline, to that of the last call.
func failure(call string, err error, errno syscall.Errno) error {
	if err == nil && errno != 0 {
		return &net.OpError{Op: call, Net: "tcp", Err: os.NewSyscallError(call, errno)}
	}
	return err
}
