package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// Outcome is how an audited action ended.
type Outcome string

// The outcomes.
const (
	OutcomeSuccess        Outcome = "success"
	OutcomeFailure        Outcome = "failure"
	OutcomePartialFailure Outcome = "partial_failure"
	OutcomePending        Outcome = "pending"
	OutcomeNotDelivered   Outcome = "not_delivered"
)

// maxAuditText bounds what a caller can put in one field of the log.
const maxAuditText = 256

// AuditEvent is one line of the audit log. It never holds a secret or a payload.
type AuditEvent struct {
	// Action is dotted, and its first word is the type of the resource.
	Action     string
	Actor      string
	ResourceID string
	Outcome    Outcome
	Detail     []slog.Attr
}

// Add puts attrs in the event's detail.
func (e *AuditEvent) Add(attrs ...slog.Attr) { e.Detail = append(e.Detail, attrs...) }

// Write logs the event whatever the log level, which a rollout could otherwise
// raise to hide what follows it.
func (e AuditEvent) Write(ctx context.Context, logger *slog.Logger) {
	resource, _, _ := strings.Cut(e.Action, ".")
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	record.AddAttrs(
		slog.String("event", "audit"), slog.String("action", e.Action), slog.String("actor", e.Actor),
		slog.String("resource", resource), slog.String("resource_id", clip(e.ResourceID)),
		slog.String("outcome", string(e.Outcome)), slog.GroupAttrs("detail", e.Detail...),
	)
	_ = logger.Handler().Handle(ctx, record) // there is nowhere else to report a log that fails
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxAuditText)], "")
}

type auditContextKey struct{}

// auditOf is the event that is written when r's handler returns. The handler
// may add detail, name the resource, or set an outcome that the status does not imply.
func auditOf(r *http.Request) *AuditEvent {
	return r.Context().Value(auditContextKey{}).(*AuditEvent)
}

// auditBegin writes r's event now, as pending, so that a crash leaves a trace of the work.
func (a admin) auditBegin(r *http.Request) {
	begin := *auditOf(r)
	begin.Action, begin.Outcome, begin.Detail = begin.Action+".begin", OutcomePending, slices.Clone(begin.Detail)
	begin.Write(r.Context(), a.Logger)
}

func (a admin) audited(e endpoint) http.Handler {
	_, wildcard, _ := strings.Cut(e.path, "{")
	wildcard, _, _ = strings.Cut(wildcard, "}")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event := &AuditEvent{Action: e.action, Actor: actor(r), ResourceID: r.PathValue(wildcard)}
		event.Add(caller(w, r)...)
		recorder := &statusRecorder{ResponseWriter: w}
		// Deferred, so that a reply that is aborted halfway is audited too.
		ended := OutcomeFailure
		defer func() {
			event.Outcome = cmp.Or(event.Outcome, ended)
			event.Add(slog.Int("status", recorder.status()))
			a.Tally.count(event)
			if !e.polled || event.Outcome != OutcomeSuccess || a.Logger.Enabled(r.Context(), slog.LevelDebug) {
				event.Write(r.Context(), a.Logger)
			}
		}()
		e.strictly(recorder, r.WithContext(context.WithValue(r.Context(), auditContextKey{}, event)))
		ended = outcomeOf(recorder.status())
	})
}

func outcomeOf(status int) Outcome {
	switch {
	case status == http.StatusMultiStatus:
		return OutcomePartialFailure
	case status < http.StatusBadRequest:
		return OutcomeSuccess
	default:
		return OutcomeFailure
	}
}

// caller says where a request came from, for display only: it can put anything in X-Forwarded-For.
func caller(w http.ResponseWriter, r *http.Request) []slog.Attr {
	first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	return []slog.Attr{
		slog.String("client_addr", clip(cmp.Or(strings.TrimSpace(first), r.RemoteAddr))),
		slog.String("correlation_id", w.Header().Get(wire.CorrelationHeader)),
	}
}

// statusRecorder notes the status of a reply.
type statusRecorder struct {
	http.ResponseWriter
	written int
}

func (s *statusRecorder) WriteHeader(status int) {
	s.written = cmp.Or(s.written, status)
	s.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an http.ResponseController flush and set deadlines.
func (s *statusRecorder) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *statusRecorder) status() int { return cmp.Or(s.written, http.StatusOK) }
