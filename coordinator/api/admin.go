package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

const (
	// maxRequestID bounds what a caller can make the log keep.
	maxRequestID = 64
	// maxName bounds what each of a document's errors repeats.
	maxName = 4096
)

// Configs reads and changes the cohort's config. A refusal is a *wire.Error.
type Configs interface {
	// Config returns the confirmed document if version is 0.
	Config(ctx context.Context, version uint64) (wire.Config, error)
	Changes(ctx context.Context, generation uint64) (wire.Changes, error)
	Submit(ctx context.Context, s Submission) (wire.Posted, error)
	// Rollback submits a stored document in place of the submission's.
	Rollback(ctx context.Context, version uint64, s Submission) (wire.Posted, error)
}

// Submission is a document offered to the cohort.
type Submission struct {
	// Name is what errors call the document.
	Name     string
	Document []byte
	Actor    string
	// RequestID, unless empty, makes submitting again harmless.
	RequestID string
	// IfVersion, unless zero, must be the confirmed version.
	IfVersion uint64
	DryRun    bool
	Replace   bool
	// Closes, unless nil, is the transaction that a rollout of the document commits.
	Closes *fsm.Revision
}

// Options are what the servers answer from.
type Options struct {
	Configs      Configs
	Rollouts     Rollouts
	Transactions Transactions
	Bridge       Bridge
	DeadLetters  DeadLetters
	Roster       Roster
	Backups      Backups
	Observer     Observer
	Reporters    Reporters
	Keys         Keyring
	Tally        *Tally
	// AllowsOrigin, unless nil, says which sites' pages may call.
	AllowsOrigin func(origin string) bool
	Logger       *slog.Logger
}

type admin struct{ Options }

func (a admin) configEndpoints() []endpoint {
	return []endpoint{
		{method: "GET", path: "/status", action: "cohort.status", handler: a.status, polled: true},
		{method: "GET", path: "/config", action: "config.read", handler: a.onceStarted(a.getConfig)},
		{method: "POST", path: "/config", action: "config.apply", handler: a.onceStarted(a.postConfig), readsQuery: true},
		{method: "POST", path: "/config/rollback", action: "config.rollback", handler: a.onceStarted(a.rollBack), readsQuery: true},
	}
}

// onceStarted refuses calls that need the log until the member has one.
func (a admin) onceStarted(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a.Observer.Phase() == Starting {
			answer(w, 0, nil, a.Observer.Observe().stillStarting())
			return
		}
		next(w, r)
	}
}

func (a admin) status(w http.ResponseWriter, _ *http.Request) {
	now := a.Observer.Observe()
	reply(w, http.StatusOK, wire.Status{
		BridgeID:         now.Config.Bridge.ID,
		ConfirmedVersion: now.Member.ConfirmedVersion,
		DeadLetters:      now.DeadLetters,
		Health:           now.deepHealth(),
	})
}

func (a admin) getConfig(w http.ResponseWriter, r *http.Request) {
	version, err := readVersion(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	found, err := a.Configs.Config(r.Context(), version)
	if err == nil {
		auditOf(r).ResourceID = strconv.FormatUint(found.Version, 10)
		w.Header().Set("ETag", strconv.Quote(auditOf(r).ResourceID))
	}
	w.Header().Add("Vary", "Accept")
	if err != nil || !strings.Contains(r.Header.Get("Accept"), wire.YAMLType) {
		answer(w, http.StatusOK, found, err)
		return
	}
	text, err := found.YAML()
	if err != nil {
		answer(w, 0, nil, err)
		return
	}
	w.Header().Set("Content-Type", wire.YAMLType)
	_, _ = w.Write(text) // the caller has gone
}

// readVersion returns 0 if the query names none.
func readVersion(r *http.Request) (uint64, error) {
	var text string
	if err := readQuery(r, map[string]*string{"version": &text}); err != nil || !r.URL.Query().Has("version") {
		return 0, err
	}
	version, err := strconv.ParseUint(text, 10, 64)
	if err != nil || version == 0 {
		return 0, errors.New("version must be a whole number from 1")
	}
	return version, nil
}

func (a admin) postConfig(w http.ResponseWriter, r *http.Request) {
	submission, err := readSubmission(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	var ok bool
	if submission.Document, ok = readBody(w, r, config.MaxDocumentBytes, "move certificates and other bulk into files that the config refers to"); !ok {
		return
	}
	posted, err := a.Configs.Submit(r.Context(), submission)
	answerPosted(w, r, submission, posted, err)
}

func (a admin) rollBack(w http.ResponseWriter, r *http.Request) {
	submission, err := readSubmission(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	if request, ok := readJSON[wire.Rollback](w, r); ok {
		auditOf(r).Add(slog.Uint64("version", request.Version))
		posted, err := a.Configs.Rollback(r.Context(), request.Version, submission)
		answerPosted(w, r, submission, posted, err)
	}
}

func answerPosted(w http.ResponseWriter, r *http.Request, submission Submission, posted wire.Posted, err error) {
	auditOf(r).Add(slog.Bool("dry_run", submission.DryRun), slog.Bool("replace", submission.Replace))
	status := http.StatusOK
	if posted.Started() {
		auditOf(r).ResourceID = strconv.FormatUint(posted.Generation, 10)
		status = http.StatusAccepted
		w.Header().Set("Location", wire.RolloutPath(posted.Generation))
	}
	answer(w, status, posted, err)
}

// readSubmission reads all but the body. A misspelt parameter is an error,
// since ignoring one could turn a dry run into a real one.
func readSubmission(r *http.Request) (Submission, error) {
	s := Submission{Actor: actor(r), RequestID: r.Header.Get(wire.IdempotencyHeader)}
	if len(s.RequestID) > maxRequestID {
		return s, fmt.Errorf("%s is over %d bytes", wire.IdempotencyHeader, maxRequestID)
	}
	dryRun, replace := "false", "false"
	err := readQuery(r, map[string]*string{"dry_run": &dryRun, "name": &s.Name, "replace": &replace})
	if err == nil {
		s.DryRun, err = parseSwitch("dry_run", dryRun)
	}
	if err == nil {
		s.Replace, err = parseSwitch("replace", replace)
	}
	if err != nil {
		return s, err
	}
	if s.Name = cmp.Or(s.Name, "config"); len(s.Name) > maxName {
		return s, fmt.Errorf("name is over %d bytes", maxName)
	}
	if match := r.Header.Get("If-Match"); match != "" && match != "*" {
		if s.IfVersion, err = strconv.ParseUint(strings.Trim(match, `"`), 10, 64); err != nil || s.IfVersion == 0 {
			return s, errors.New("the If-Match header must be a config version, as GET /config gives it")
		}
	}
	return s, nil
}
