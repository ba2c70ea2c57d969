package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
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
}

// reading is a document and what one member can tell of it.
type reading struct {
	document *config.Document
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

func (a admission) Config(ctx context.Context) (wire.Config, error) {
	confirmed := a.member.Confirmed(ctx)
	redacted, err := a.redact(versionName(confirmed.Version), confirmed.Document)
	return wire.Config{Version: confirmed.Version, Config: redacted}, err
}

// redact returns a stored document as JSON, without its secrets.
func (a admission) redact(name string, text []byte) ([]byte, error) {
	document, err := config.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return document.Redacted(a.builder.catalog).MarshalJSON()
}

func (a admission) Submit(ctx context.Context, s api.Submission) (wire.Posted, error) {
	confirmed := a.member.Confirmed(ctx)
	before, err := a.read(versionName(confirmed.Version), confirmed.Document, nil)
	if err != nil {
		return wire.Posted{}, fmt.Errorf("read the confirmed config: %w", err)
	}
	after, err := a.read(s.Name, s.Document, before.document)
	if err != nil {
		return wire.Posted{}, invalid(err)
	}
	posted := wire.Posted{Rollout: wire.Rollout{State: wire.Unchanged, ConfigVersion: confirmed.Version}, Warnings: after.best().Notices}
	if after.digest != before.digest {
		posted.State = wire.Valid
		if err := a.judge(before, after, s.Replace, &posted); err != nil {
			return wire.Posted{}, err
		}
		if err := a.guardBacklogs(ctx, before, after, s.Replace, &posted); err != nil {
			return wire.Posted{}, err
		}
	}

	// The checks hold only against the version that they saw, so the proposal is
	// pinned to it. An older pin goes to the log too, which refuses it unless it
	// knows the request for a repeat.
	pinned := confirmed.Version
	switch {
	case s.IfVersion == 0 || s.IfVersion == pinned:
	case s.IfVersion < pinned && !s.DryRun:
		pinned = s.IfVersion
	default:
		return wire.Posted{}, api.Refusal(fmt.Errorf("%w: version %d is the confirmed one; read the config again", coordinator.ErrStale, pinned))
	}
	if s.DryRun {
		return posted, nil
	}
	timing := after.best().Bridge.Cluster
	proposal := coordinator.Proposal{
		Document: after.document.Bytes(), Digest: after.digest, Actor: s.Actor, IfVersion: pinned,
		StageTimeout: timing.StageTimeout, ConfirmWindow: confirmWindow(before, after), Closes: s.Closes,
	}
	if s.RequestID != "" {
		proposal.RequestID = s.RequestID + " " + after.digest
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

// read fails only for faults that every member would find. Secrets that the
// text leaves redacted come from stored.
func (a admission) read(name string, text []byte, stored *config.Document) (r reading, err error) {
	catalog := a.builder.catalog
	if r.document, err = config.Parse(name, text); err != nil {
		return r, err
	}
	if stored != nil {
		if r.document, err = r.document.Unredact(catalog, stored); err != nil {
			return r, err
		}
	}
	if r.written, err = r.document.Check(catalog); err != nil {
		return r, err
	}
	// What is missing on this member is for staging to report, under its name.
	r.resolved, _ = r.document.Resolve(catalog, config.SystemEnv())
	r.digest, err = r.document.Digest(catalog)
	return r, err
}

// judge refuses a change that no cohort could run or this one cannot take live,
// and otherwise describes it in posted.
func (a admission) judge(before, after reading, replace bool, posted *wire.Posted) (err error) {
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
	replaced, err := judgeReplacement(before, after, fsm.IDs(now.Roster), replace)
	if err != nil {
		return err
	}
	posted.Warnings = slices.Concat(posted.Warnings, listed, replaced)
	if restart := config.RestartRequired(before.written, after.written); len(restart) > 0 {
		posted.Warnings = append(posted.Warnings, strings.Join(restart, ", ")+": takes effect when each member restarts")
	}
	posted.Changes, err = a.builder.changes(before.document, after.document)
	return err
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
