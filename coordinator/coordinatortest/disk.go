package coordinatortest

import (
	"errors"
	"sync/atomic"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/replica"
)

// ErrFull is what a full Disk answers to a write.
var ErrFull = errors.New("no space left on device")

// Disk is a simulated data directory, which outlives the processes that use it.
type Disk struct {
	coordinator.MemoryFiles
	Log *replica.Memory
	// Full fails writes to the files, but not to the log.
	Full atomic.Bool
}

// NewDisk returns an empty disk.
func NewDisk() *Disk { return &Disk{Log: replica.NewMemory()} }

// Write implements coordinator.Files.
func (d *Disk) Write(name string, data []byte) error {
	if d.Full.Load() {
		return ErrFull
	}
	return d.MemoryFiles.Write(name, data)
}
