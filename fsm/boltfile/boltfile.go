// Package boltfile opens bbolt files so that a locked or damaged one is an
// error, where bbolt alone would hang, panic or fault.
package boltfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var (
	// ErrLocked means that another process has the file open.
	ErrLocked = errors.New("in use by another process: stop that one, or give this member its own --data-dir")
	// ErrCorrupt means that stored data cannot be read back.
	ErrCorrupt = errors.New("damaged: restore the data directory from a backup, or replace this member")
	// ErrNewer means that the data is in a format that this build does not know.
	ErrNewer = errors.New("written by a newer version of cohort: run that version")
)

// Guard runs open, which opens the file at path with the given options and
// reads what it needs, and turns its failures into the errors above.
func Guard(path string, open func(*bbolt.Options) error) (err error) {
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// The memory map of a half-opened file would keep the lock.
			_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
			_ = file.Close()
			err = fmt.Errorf("%s is %w (%v)", path, ErrCorrupt, cause)
		}
	}()
	// NoFreelistSync stays off: with it, bbolt walks the whole file at every
	// start, on a goroutine whose panics nobody can catch.
	err = open(&bbolt.Options{
		Timeout:      500 * time.Millisecond,
		FreelistType: bbolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag, mode)
			return file, err
		},
	})
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is %w", path, ErrLocked)
	case fromSystem, errors.Is(err, ErrNewer), errors.Is(err, ErrCorrupt):
		return fmt.Errorf("open %s: %w", path, err)
	default:
		return fmt.Errorf("%s is %w (%w)", path, ErrCorrupt, err)
	}
}
