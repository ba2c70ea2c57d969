//go:build race

package virtual

// The race detector makes a schedule many times slower.
const defaultSchedules = 30
