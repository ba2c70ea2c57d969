package bench

import (
	"fmt"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// processUsage returns user and system time together, over all threads.
func processUsage(pid int) (cpu time.Duration, peakRSS uint64, err error) {
	// This is the id that clock_getcpuclockid(3) gives. The times in /proc move in steps of 10 ms.
	clock := int32(^pid<<3 | 2)
	var spent unix.Timespec
	if err := unix.ClockGettime(clock, &spent); err != nil {
		return 0, 0, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0, err
	}
	status, err := process.NewStatus()
	return time.Duration(spent.Nano()), status.VmHWM, err
}

func hardware() string {
	model := "unknown processor"
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
		}
	}
	var system unix.Sysinfo_t
	var name unix.Utsname
	_, _ = unix.Sysinfo(&system), unix.Uname(&name) // they fail only on a bad pointer
	return fmt.Sprintf("%s, %d cores, %.0f GiB, Linux %s, %s", model, runtime.NumCPU(),
		float64(system.Totalram)*float64(system.Unit)/(1<<30), unix.ByteSliceToString(name.Release[:]), runtime.GOARCH)
}
