package listener

import (
	"testing"
	"time"
)

func TestDeadlineIsNeverEarlyAndSeldomMoves(t *testing.T) {
	var d Deadline
	began := time.Now()
	for _, c := range []struct {
		at, limit time.Duration
		moves     bool
	}{
		{0, 100 * time.Second, true},
		{time.Second, 100 * time.Second, false},
		{time.Second + 1, 100 * time.Second, true},
		{2 * time.Second, time.Second, true},
	} {
		due := began.Add(c.at + c.limit)
		if moved := d.Move(due, c.limit); moved != c.moves || d.At.Before(due) || d.At.Sub(due) > c.limit/100 {
			t.Errorf("%+v: moved is %v, and it is %s late", c, moved, d.At.Sub(due))
		}
	}
	if !d.Move(time.Time{}, 0) || !d.At.IsZero() || d.Move(time.Time{}, 0) {
		t.Errorf("with no limit it is %s", d.At)
	}
}
