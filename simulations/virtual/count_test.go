//go:build !race

package virtual

const defaultSchedules = 300
