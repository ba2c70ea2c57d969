package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

// faultRetry is how often a member tries again to build or save a confirmed
// config. Nothing in the log says when a missing file has come back.
const faultRetry = time.Second

// progress is how far this member has followed the log.
type progress struct {
	running  fsm.Config
	standing Standing
	// trialEnds is set while a trial runs.
	trialEnds time.Time
	// holding is set while a candidate is staged and awaits its commit.
	holding bool
	// settled is the last generation whose outcome the member has acted on.
	settled uint64
	// fault is why the member could not run or save the confirmed config.
	fault string
	// unsaved is the failure to save it, if that is the cause.
	unsaved error
	// owed is what the log has yet to hear from this member, if anything.
	owed *rollout.Command
}

// follower is the member's loop: it makes the data plane agree with the log. It
// compares states and replays no history, so a skipped view or an installed
// snapshot is no special case. It never waits on the network, so that its window
// timer works without one. One goroutine owns it.
type follower struct {
	m *Member
	progress

	staged map[uint64]bool
	// beforeTrial is what a trial falls back to.
	beforeTrial struct {
		config   fsm.Config
		standing Standing
	}
	saved   uint64
	retryAt time.Time
	attempt attempt
	// logged is the last rollout whose state was written to the event log.
	logged rollout.Rollout
}

// attempt is this process's part in one rollout.
type attempt struct {
	generation uint64
	// verdict, once set, is the member's last word: a nack, or why it left or
	// never ran the trial. It is what keeps an abandoned trial from converging.
	verdict *rollout.Command
}

func (f *follower) run(ctx context.Context) {
	select {
	case <-f.m.caughtUp:
	case <-ctx.Done():
		return
	}
	for {
		view := f.m.state.View()
		f.reconcile(view)
		f.m.progress.set(f.progress)

		var convergence <-chan struct{}
		if f.standing == Trial {
			convergence = f.m.plane.Changed()
		}
		select {
		case <-view.Superseded():
		case <-convergence:
		case <-at(f.trialEnds):
		case <-at(f.retryAt):
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) reconcile(view *fsm.View) {
	r := view.Machine.Latest
	f.logRollouts(view)
	if f.attempt.generation != r.Generation {
		f.attempt = attempt{generation: r.Generation}
	}
	f.owed, f.holding = nil, false

	onTrial := r.Trial() && f.running.Version == r.Generation
	if !onTrial {
		f.serveConfirmed(view.Confirmed())
	}
	f.settled = r.Generation
	if !r.Final() {
		f.settled--
	}
	if vote, ok := r.Vote(f.m.id); ok && !r.Final() {
		if r.Trial() {
			f.try(r, view.Candidate, vote)
		} else if f.attempt.verdict == nil {
			f.vote(view.Candidate, vote)
		}
		f.owed = cmp.Or(f.attempt.verdict, f.owed)
	}

	for version := range f.staged {
		// An abandoned trial stays staged, since the log may yet confirm it.
		needed := version == f.running.Version || version == view.Candidate.Version ||
			f.standing == Trial && version == f.beforeTrial.config.Version
		if !needed {
			delete(f.staged, version)
			f.m.plane.Discard(version)
		}
	}
}

// serveConfirmed runs the confirmed config and keeps the local copy of it. If it
// cannot, the member keeps the last config that was not a trial, and says so.
func (f *follower) serveConfirmed(config fsm.Config) {
	err := f.stage(config)
	if err == nil {
		f.swap(config, Final)
	} else {
		err = fmt.Errorf("cannot build the confirmed config, version %d: %w", config.Version, err)
		if f.standing == Trial {
			f.swap(f.beforeTrial.config, f.beforeTrial.standing)
		}
	}
	if f.unsaved = nil; f.saved != config.Version {
		if f.unsaved = save(f.m.files, confirmedFile, config); f.unsaved == nil {
			f.saved = config.Version
		}
		err = errors.Join(err, f.unsaved)
	}

	if err == nil {
		f.fault, f.retryAt = "", time.Time{}
		return
	}
	if f.fault != err.Error() {
		f.m.event(slog.LevelError, "fault", "cannot follow the log; retrying",
			"version", config.Version, "running_version", f.running.Version, "reason", err.Error())
	}
	f.fault, f.retryAt = err.Error(), time.Now().Add(faultRetry)
}

// vote stages the candidate, and acks or nacks it.
func (f *follower) vote(candidate fsm.Config, recorded rollout.Vote) {
	generation := candidate.Version
	if err := f.stage(candidate); err != nil {
		f.m.event(slog.LevelWarn, "nacked", "cannot build the config",
			"generation", generation, "version", generation, "reason", err.Error())
		f.attempt.verdict = &rollout.Command{Nack: &rollout.Nack{
			Generation: generation, Member: f.m.id, Reason: rollout.Clip(err.Error()),
		}}
		return
	}
	f.holding = true
	if !recorded.Acked {
		f.owed = &rollout.Command{Ack: &rollout.Ack{Generation: generation, Member: f.m.id}}
	}
}

// try runs a trial, reports on it, and leaves it if it is doomed or out of time.
func (f *follower) try(r rollout.Rollout, candidate fsm.Config, recorded rollout.Vote) {
	if !f.staged[r.Generation] {
		// The commit needed this member's ack, so an earlier process gave it.
		f.attempt.verdict = &rollout.Command{Doom: &rollout.Doom{Generation: r.Generation, Member: f.m.id, Restarted: true}}
	}
	if f.attempt.verdict != nil {
		return
	}
	if f.running.Version != r.Generation {
		f.beforeTrial.config, f.beforeTrial.standing = f.running, f.standing
		f.trialEnds, f.retryAt = f.m.deadline(r.ConfirmWindow), time.Time{}
		f.swap(candidate, Trial)
	}

	switch report, doomed := f.m.assess(r.Generation); {
	case doomed:
		f.abandon(report.Reason, rollout.Command{Doom: &rollout.Doom{Generation: r.Generation, Member: f.m.id, Reason: report.Reason}})
	case !time.Now().Before(f.trialEnds):
		f.abandon("the confirm window ended", rollout.Command{Expire: &rollout.Expire{Generation: r.Generation, Trial: true}})
	case report.Converged != recorded.Converged || report.Abstains != recorded.Abstains ||
		report.Reason != recorded.Reason || report.Unproven != recorded.Unproven:
		f.owed = &rollout.Command{Report: &report}
	}
}

// abandon reverts this member without waiting for the log, which may be out of reach.
func (f *follower) abandon(reason string, verdict rollout.Command) {
	f.m.event(slog.LevelWarn, "local_revert", "leaving the trial",
		"generation", f.running.Version, "version", f.beforeTrial.config.Version, "reason", reason)
	f.attempt.verdict = &verdict
	f.swap(f.beforeTrial.config, f.beforeTrial.standing)
}

func (f *follower) stage(config fsm.Config) error {
	if f.staged[config.Version] {
		return nil
	}
	if err := f.m.plane.Stage(config.Version, config.Document); err != nil {
		return err
	}
	f.staged[config.Version] = true
	f.m.event(slog.LevelInfo, "staged", "built a config", "generation", config.Version, "version", config.Version)
	return nil
}

func (f *follower) swap(config fsm.Config, standing Standing) {
	if f.running.Version == config.Version && f.standing == standing {
		return
	}
	if standing != Trial {
		f.trialEnds = time.Time{}
	}
	f.m.plane.Swap(config.Version, standing)
	f.running, f.standing = config, standing
	f.m.progress.set(f.progress)
	f.m.event(slog.LevelInfo, "swap", "serving a config",
		"generation", config.Version, "version", config.Version, "trial", standing == Trial, "standing", standing)
}

// logRollouts logs each state that a rollout has entered since the last view,
// even those that came and went between two views.
func (f *follower) logRollouts(view *fsm.View) {
	latest := view.Machine.Latest
	if f.logged.Generation == 0 {
		f.logRollout(latest, latest.State)
		f.logged = latest
	}
	for generation := f.logged.Generation; generation <= latest.Generation; generation++ {
		r, ok := view.Rollout(generation)
		if !ok {
			continue
		}
		path := r.Path()
		if generation == f.logged.Generation {
			path = path[len(f.logged.Path()):]
		}
		for _, state := range path {
			f.logRollout(r, state)
		}
	}
	f.logged = latest
}

func (f *follower) logRollout(r rollout.Rollout, state rollout.State) {
	level := slog.LevelInfo
	attrs := []any{
		"generation", r.Generation, "version", r.Generation, "state", state,
		"trial", state == rollout.Committed && r.ConfirmWindow > 0, "actor", r.Actor,
	}
	switch state {
	case rollout.Committed:
		attrs = append(attrs, "epoch", r.Epoch(), "acked", r.Acked(), "window", r.ConfirmWindow.String())
	case rollout.Confirmed:
		attrs = append(attrs, "converged", r.Converged(), "unproven", r.Unproven())
	case rollout.Aborted, rollout.Reverted:
		level = slog.LevelWarn
		attrs = append(attrs, "cause", r.Cause, "reason", r.Reason)
	}
	f.m.event(level, "rollout", "rollout "+string(state), attrs...)
}

// assess turns the data plane's verdict on a trial into a report.
func (m *Member) assess(generation uint64) (report rollout.Report, doomed bool) {
	report = rollout.Report{Generation: generation, Member: m.id}
	c := m.plane.Convergence()
	if c.Version != generation {
		report.Reason = "still swapping"
		return report, false
	}
	report.Converged, report.Unproven = c.Converged && !c.Doomed, rollout.NamesOf(c.Unproven...)
	report.Abstains = report.Converged && c.Abstains
	if !report.Converged {
		report.Reason = rollout.Clip(cmp.Or(c.Reason, "not converged"))
	}
	return report, c.Doomed
}
