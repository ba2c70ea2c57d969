package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// promptSocket makes raw system calls, which is safe since none can block.
type promptSocket struct {
	net.Conn
	raw syscall.RawConn

	// unsent is what hurried writes found no room for. The descriptor's write lock guards it.
	unsent []byte

	mu sync.Mutex
	// hurried is true during WithoutWaiting, and full while the last write found no room.
	hurried, full bool
}

func prompt(conn *net.TCPConn) Conn {
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	return &promptSocket{Conn: conn, raw: raw}
}

func (s *promptSocket) Read(p []byte) (n int, err error) {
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

func (s *promptSocket) Write(p []byte) (written int, err error) {
	var errno syscall.Errno
	err = s.raw.Write(func(fd uintptr) (done bool) {
		var n int
		n, errno = writeAll(fd, s.unsent)
		if s.unsent = s.unsent[n:]; errno == 0 {
			n, errno = writeAll(fd, p[written:])
			written += n
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.full = errno == syscall.EAGAIN; s.full && s.hurried {
			s.unsent = append(s.unsent, p[written:]...)
			written, errno = len(p), 0
		}
		return errno != syscall.EAGAIN
	})
	return written, failure("write", err, errno)
}

func (s *promptSocket) WithoutWaiting(write func()) bool {
	s.mu.Lock()
	hasRoom := !s.full
	s.hurried = hasRoom
	s.mu.Unlock()
	if !hasRoom {
		return false
	}
	write()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hurried = false; s.full {
		go func() { _, _ = s.Write(nil) }() // the next read or write meets the same failure
	}
	return true
}

func writeAll(fd uintptr, p []byte) (written int, errno syscall.Errno) {
	for written < len(p) && errno == 0 {
		var n int
		n, errno = transfer(syscall.SYS_WRITE, fd, p[written:])
		written += n
	}
	return written, errno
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
