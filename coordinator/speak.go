package coordinator

import (
	"context"
	"reflect"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// speakPace spaces out what a member tells the log when it is no news: the same
// statement again, or another reason for not having converged. Without it, a
// flapping connection would write to every member's disk as fast as it flaps.
const speakPace = 250 * time.Millisecond

// speak sends the log what the follower owes it, until the log shows it.
func (m *Member) speak(ctx context.Context) {
	var last *rollout.Command
	var quietUntil time.Time
	for ctx.Err() == nil {
		p, changed := m.progress.get()
		var due <-chan time.Time
		switch {
		case p.owed == nil:
		case !isNews(p.owed, last) && time.Now().Before(quietUntil):
			due = at(quietUntil)
		default:
			attempt, cancel := context.WithTimeout(ctx, repeatAfter)
			if _, err := m.submit(attempt, fsm.Command{Rollout: stamped(*p.owed)}); err != nil {
				m.log.Debug("cannot reach the log; retrying", "error", err)
			}
			cancel()
			last, quietUntil = p.owed, time.Now().Add(speakPace)
			continue
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// repeatAfter bounds a call that is safe to repeat. One that went into a connection
// which had died in silence would otherwise hold up a rollout or a join for seconds more.
const repeatAfter = 2 * time.Second

func isNews(next, last *rollout.Command) bool {
	if last == nil {
		return true
	}
	if next.Report != nil && last.Report != nil {
		return next.Report.Converged && !last.Report.Converged
	}
	return !reflect.DeepEqual(next, last)
}

func stamped(c rollout.Command) *rollout.Command {
	c.At = time.Now().UTC()
	return &c
}
