package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

// admission decides whether a document may become a rollout, whether it comes
// from the API or from the member's file. It implements api.Configs.
type admission struct {
	builder *builder
	member  *coordinator.Member
	outbox  *store.Outbox
	// rehearsals reaches the other members for a dry run.
	rehearsals *peer.Endpoint
}

// reading is a document and what one member can tell of it.
type reading struct {
	document *config.Document
	meaning  *config.Meaning
	digest   string
	// written has references unresolved. Resolved is nil if this member cannot resolve them.
	written, resolved *config.Config
}

func (r reading) best() *config.Config {
	if r.resolved != nil {
		return r.resolved
	}
	return r.written
}

// review is what the checks made of a document.
type review struct {
	before, after reading
	// pinned is the version that the checks hold against.
	pinned  uint64
	changes []config.Change
	// objections are the refusals that asking for a replacement overrides.
	objections []*wire.Error
	posted     wire.Posted
}

func (r review) unchanged() bool { return r.before.digest == r.after.digest }

func (a admission) Submit(ctx context.Context, s api.Submission) (wire.Posted, error) {
	r, err := a.review(ctx, s)
	if err != nil {
		return wire.Posted{}, err
	}
	return a.act(ctx, s, r, r.after.digest)
}

// review makes every check that needs no other member.
func (a admission) review(ctx context.Context, s api.Submission) (r review, err error) {
	confirmed := a.member.Confirmed(ctx)
	stored, err := a.builder.parse(versionName(confirmed.Version), confirmed.Document)
	if err != nil {
		return r, fmt.Errorf("read the confirmed config: %w", err)
	}
	var readStored errgroup.Group
	var before reading
	readStored.Go(func() (err error) {
		before, err = a.read(stored)
		return err
	})
	if r.after, err = a.readPosted(s, stored); err != nil {
		return r, invalid(err)
	}
	if err := readStored.Wait(); err != nil {
		return r, fmt.Errorf("read the confirmed config: %w", err)
	}
	r.before = before
	r.posted = wire.Posted{Rollout: wire.Rollout{State: wire.Unchanged, ConfigVersion: confirmed.Version}, Warnings: r.after.best().Notices}
	if !r.unchanged() {
		r.posted.State = wire.Valid
		if err := a.judge(&r); err != nil {
			return r, err
		}
		if err := a.guardBacklogs(ctx, &r, s.Replace); err != nil {
			return r, err
		}
	}
	if !s.Replace {
		for _, objection := range r.objections {
			if !s.DryRun {
				return r, objection
			}
			r.posted.Warnings = append(r.posted.Warnings, objection.Message)
		}
	}

	// The checks hold only against the version that they saw, so the proposal is
	// pinned to it. An older pin goes to the log too, which refuses it unless it
	// knows the request for a repeat.
	r.pinned = confirmed.Version
	switch {
	case s.IfVersion == 0 || s.IfVersion == r.pinned:
	case s.IfVersion < r.pinned && !s.DryRun:
		r.pinned = s.IfVersion
	default:
		return r, api.Refusal(fmt.Errorf("%w: version %d is the confirmed one", coordinator.ErrStale, r.pinned))
	}
	return r, nil
}

// act plans or proposes a reviewed document. Subject tells apart requests that share an id.
func (a admission) act(ctx context.Context, s api.Submission, r review, subject string) (wire.Posted, error) {
	posted := r.posted
	if s.DryRun {
		posted.Plan = a.plan(ctx, s.Name, r)
		return posted, nil
	}
	proposal := coordinator.Proposal{
		Document: r.after.document.Bytes(), Digest: r.after.digest, Actor: s.Actor, IfVersion: r.pinned,
		StageTimeout: r.after.best().Bridge.Cluster.StageTimeout, ConfirmWindow: confirmWindow(r.before, r.after), Closes: s.Closes,
	}
	if s.RequestID != "" {
		proposal.RequestID = s.RequestID + " " + subject
	}
	started, err := a.member.Propose(ctx, proposal)
	switch {
	case errors.Is(err, coordinator.ErrUnchanged):
		posted.State = wire.Unchanged
	case err != nil:
		return wire.Posted{}, api.Refusal(err)
	default:
		posted.Rollout = api.DescribeRollout(started)
	}
	return posted, nil
}

// readPosted takes the secrets that the text leaves redacted from stored.
func (a admission) readPosted(s api.Submission, stored *config.Document) (reading, error) {
	document, err := a.builder.parse(s.Name, s.Document)
	if err == nil {
		document, err = document.Unredact(a.builder.catalog, stored)
	}
	if err != nil {
		return reading{}, err
	}
	return a.read(document)
}

// read fails only for faults that every member would find.
func (a admission) read(document *config.Document) (reading, error) {
	seen, err := document.Inspect(a.builder.catalog)
	if err != nil {
		return reading{}, err
	}
	r := reading{document: document, meaning: seen.Meaning, digest: seen.Meaning.Digest(), written: seen.Config, resolved: seen.Config}
	if !seen.Complete {
		// What is missing on this member is for staging to report, under its name.
		r.resolved, _ = document.Resolve(a.builder.catalog, config.SystemEnv())
	}
	return r, nil
}

// judge refuses a change that no cohort could run, and otherwise describes it in r.
func (a admission) judge(r *review) (err error) {
	before, after, posted := r.before, r.after, &r.posted
	if after.resolved != nil {
		_, err := a.builder.stage(after.document)
		problems, _ := errors.AsType[config.Problems](err)
		if problems = slices.DeleteFunc(problems, func(p config.Problem) bool { return p.Local }); len(problems) > 0 {
			return invalid(problems)
		}
	}
	now := a.member.Membership()
	listed, err := judgeMembers(before, after, now)
	if err != nil {
		return err
	}
	replaced, objection, err := judgeReplacement(before, after, fsm.IDs(now.Roster))
	if err != nil {
		return err
	}
	if objection != nil {
		r.objections = append(r.objections, objection)
	}
	posted.Warnings = slices.Concat(posted.Warnings, listed, replaced)
	if restart := config.RestartRequired(before.written, after.written); len(restart) > 0 {
		posted.Warnings = append(posted.Warnings, strings.Join(restart, ", ")+": takes effect when each member restarts")
	}
	r.changes = after.meaning.ChangesFrom(before.meaning)
	posted.Changes = describeChanges(r.changes)
	return nil
}

// invalid turns a document's problems into a refusal.
func invalid(err error) error {
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		return err
	}
	refusal := &wire.Error{Code: wire.CodeInvalid, Message: "config validation failed"}
	for _, problem := range problems {
		refusal.ValidationErrors = append(refusal.ValidationErrors, problem.Error())
	}
	return refusal
}
