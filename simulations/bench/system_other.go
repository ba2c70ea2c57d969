//go:build !linux

package bench

import (
	"fmt"
	"runtime"
	"time"
)

// processUsage returns zeros, which the report shows as not measured.
func processUsage(int) (cpu time.Duration, peakRSS uint64, err error) { return 0, 0, nil }

func hardware() string {
	return fmt.Sprintf("%d cores, %s, %s (CPU time and memory are measured only on Linux)", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
}
