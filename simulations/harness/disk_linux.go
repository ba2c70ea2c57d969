package harness

import "golang.org/x/sys/unix"

// CanFailWrites says whether FailWrites works on this system.
const CanFailWrites = true

// FailWrites has every write to a file fail in the member's process, as on a full disk, until heal is called.
func (m *Member) FailWrites() (heal func() error, err error) {
	pid := m.PID()
	if pid == 0 { // which Prlimit takes for the caller
		return nil, unix.ESRCH
	}
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return nil, err
	}
	heal = func() error {
		if m.PID() != pid {
			return nil
		}
		return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil)
	}
	return heal, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}, nil)
}
