package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// FileActor is the actor of a rollout that comes from a member's own file.
const FileActor = "file"

const (
	// bootCatchUp is how long a member waits for the log before it runs its local copy.
	bootCatchUp = 3 * time.Second
	// catchUpRetry spaces out attempts to catch up.
	catchUpRetry = 100 * time.Millisecond
)

// Boot swaps the data plane to the last confirmed config, never a trial, and
// from then on keeps it in step with the log. If the log is out of reach for
// three seconds, it runs the local copy until the member has caught up. Call it
// once, after Form. The context covers only the call.
func (m *Member) Boot(ctx context.Context) error {
	if !m.identity.load().HasLog {
		return errors.New("boot: the cohort has not formed")
	}
	m.spawn(m.join)
	m.spawn(m.checkWelcome)

	// A member that never got a copy has nothing to fall back on.
	var giveUp time.Time
	if m.localCopy.load().Version != 0 {
		giveUp = m.deadline(bootCatchUp)
	}
	standing := Final
	select {
	case <-m.caughtUp:
	case <-at(giveUp):
		standing = Provisional
	case <-m.Done():
		return context.Cause(m.life)
	case <-ctx.Done():
		return fmt.Errorf("catch up with the cohort: %w", ctx.Err())
	}

	config := m.confirmed(m.state.View())
	f := &follower{m: m, staged: map[uint64]bool{}, saved: m.localCopy.load().Version}
	if err := f.stage(config); err != nil {
		err = fmt.Errorf("build the confirmed config, version %d: %w", config.Version, err)
		if standing != Final || len(m.Roster()) > 1 || !m.seedIsNew() {
			return err
		}
		m.log.Warn("rolling out the edited file, since the confirmed config no longer builds", "error", err)
		var seedErr error
		if config, seedErr = m.rollOutSeed(ctx, f); seedErr != nil {
			return fmt.Errorf("%w; roll out the edited file instead: %w", err, seedErr)
		}
	}
	level, message := slog.LevelInfo, "booting on the confirmed config"
	if standing == Provisional {
		level, message = slog.LevelWarn, "no quorum in reach; booting on the local copy of the confirmed config"
	}
	m.event(level, "boot", message,
		"generation", config.Version, "version", config.Version, "trial", false, "standing", standing)
	f.swap(config, standing)

	m.spawn(f.run)
	m.spawn(m.speak)
	m.spawn(m.coordinate)
	m.spawn(m.holder.announce)
	m.spawn(m.holder.run)
	return nil
}

// seedIsNew tells an edited file from one that later rollouts have left behind,
// which must not come back just because a variable is missing.
func (m *Member) seedIsNew() bool {
	tried := func(r rollout.Rollout) bool { return r.Digest == m.seed.Digest && r.State != rollout.Aborted }
	return m.seed.Digest != m.founding().Digest && !slices.ContainsFunc(m.state.View().Rollouts(), tried)
}

// rollOutSeed is the way out for a standalone bridge whose confirmed config can
// no longer be built: it has no other member to post a fix to. There is no
// window, because there is nothing to revert to.
func (m *Member) rollOutSeed(ctx context.Context, f *follower) (fsm.Config, error) {
	if r := m.state.View().Machine.Latest; !r.Final() {
		if _, err := m.Revert(ctx, r.Generation, FileActor); err != nil {
			return fsm.Config{}, err
		}
	}
	r, err := m.Propose(ctx, Proposal{Document: m.seed.Document, Digest: m.seed.Digest, Actor: FileActor})
	if err != nil {
		return fsm.Config{}, err
	}
	f.vote(m.state.View().Candidate, rollout.Vote{})
	if _, err := m.request(ctx, fsm.Command{Rollout: stamped(*cmp.Or(f.attempt.verdict, f.owed))}); err != nil {
		return fsm.Config{}, err
	}
	f.owed = nil
	if r, err = m.written(ctx, r.Generation, rollout.Rollout.Final); err == nil && !r.Succeeded() {
		err = errors.New(r.Reason)
	}
	return m.state.View().Confirmed(), err
}

// join catches up with the log, founding the cohort in it if nobody has. Until
// then the FSM is replaying the past, and nothing may act on it.
func (m *Member) join(ctx context.Context) {
	for {
		err := m.group.CatchUp(ctx)
		view := m.state.View()
		if err == nil && view.Formed() {
			if seat, _ := view.Find(m.id); !m.isSelf(seat) {
				m.stop(cmp.Or(m.exclusion(rosterRecord{Membership: view.Membership}), m.Wiped(errSeatTaken.Message)))
				return
			}
			close(m.caughtUp)
			return
		}
		if founding, first := m.founding(), m.localCopy.load(); err == nil && first.Digest == founding.Digest {
			_, err = m.submit(ctx, fsm.Command{Document: first.Document, Form: &fsm.Form{
				CohortID: founding.CohortID, Roster: founding.Roster, Digest: founding.Digest,
				Actor: FileActor, At: time.Now().UTC(),
			}})
			if err == nil {
				continue
			}
		}
		if !pause(ctx, catchUpRetry) {
			return
		}
	}
}

// checkWelcome tells a member that is shut out from one that is merely alone. It
// fails the boot, but never stops a member that already serves: the fault may be
// the newcomers'. The greeting also wakes peers that are still forming.
func (m *Member) checkWelcome(ctx context.Context) {
	for {
		err := m.refusal(m.greetAll(ctx, fsm.IDs(m.Roster()), m.greeting(false)))
		if err != nil && m.progress.load().standing == "" {
			m.stop(err)
		} else if err != nil {
			m.event(slog.LevelError, "refused", "cannot rejoin the cohort", "reason", err.Error())
		}
		if !pause(ctx, waitingReminder) || m.isCaughtUp() {
			return
		}
	}
}

func (m *Member) isCaughtUp() bool {
	select {
	case <-m.caughtUp:
		return true
	default:
		return false
	}
}
