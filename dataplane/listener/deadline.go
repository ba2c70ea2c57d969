package listener

import "time"

// Deadline may be late by a hundredth of its limit, and is never early. So it
// seldom moves under steady traffic, which spares setting a timer for each message.
type Deadline struct {
	// At is zero for no deadline.
	At time.Time
}

func slack(limit time.Duration) time.Duration { return limit / 100 }

func (d *Deadline) serves(due time.Time, limit time.Duration) bool {
	late := d.At.Sub(due)
	return late >= 0 && late <= slack(limit)
}

// Move makes it the deadline of a limit that runs out at due, and reports whether At changed.
func (d *Deadline) Move(due time.Time, limit time.Duration) bool {
	if d.serves(due, limit) {
		return false
	}
	d.At = due.Add(slack(limit))
	return true
}
