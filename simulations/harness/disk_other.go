//go:build !linux

package harness

import "errors"

// CanFailWrites says whether FailWrites works on this system.
const CanFailWrites = false

// FailWrites needs Linux.
func (*Member) FailWrites() (heal func() error, err error) { return nil, errors.ErrUnsupported }
