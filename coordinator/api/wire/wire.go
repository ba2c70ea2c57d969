// Package wire holds the paths and JSON bodies of the admin and monitor APIs,
// shared by the servers and their clients.
package wire

import (
	"fmt"
	"strings"
)

// Path prefixes of the two listeners.
const (
	AdminPath   = "/api/v1/admin"
	MonitorPath = "/api/v1/monitor"
)

// RolloutPath is where one rollout is read.
func RolloutPath(generation uint64) string {
	return fmt.Sprintf("%s/rollouts/%d", AdminPath, generation)
}

// Request headers.
const (
	// KeyHeader carries an API key; so does "Authorization: Bearer".
	KeyHeader = "X-API-Key"
	// IdempotencyHeader names a post, so that sending it again, to any member,
	// answers with the rollout that it already started.
	IdempotencyHeader = "Idempotency-Key"
	// CorrelationHeader and TraceHeader are repeated in the reply, or made up
	// for it. SpanHeader is always made up.
	CorrelationHeader = "X-Correlation-ID"
	TraceHeader       = "X-Trace-ID"
	SpanHeader        = "X-Span-ID"
	// MemberHeader names the member that a probe is meant for. Any other answers 421.
	MemberHeader = "X-Cohort-Member"
)

// Error is the body of every refusal.
type Error struct {
	Message string `json:"error"`
	Code    Code   `json:"code,omitempty"`
	// ValidationErrors lists every fault of a refused document.
	ValidationErrors []string `json:"validation_errors,omitempty"`
	// Replacements lists the changes that cannot be made while running.
	Replacements []Replacement `json:"replacements,omitempty"`
	Warnings     []string      `json:"warnings,omitempty"`
	// Cause stays on the member that refused.
	Cause error `json:"-"`
}

func (e *Error) Unwrap() error { return e.Cause }

func (e *Error) Error() string {
	return strings.Join(append([]string{e.Message}, e.ValidationErrors...), "\n  ")
}

// Code tells apart, for programs, refusals that share a status.
type Code string

// The refusals that a caller may want to act on.
const (
	CodeInvalid             Code = "invalid"
	CodeBusy                Code = "busy"
	CodeStale               Code = "stale"
	CodeReplacementRequired Code = "replacement_required"
	CodeNotFound            Code = "not_found"
	CodeFinal               Code = "final"
	CodeRoster              Code = "roster_conflict"
	CodeNoQuorum            Code = "no_quorum"
	CodeMalformed           Code = "malformed"
	// CodeUnavailable says that a message was not sent, and another member or a later try may do.
	CodeUnavailable Code = "unavailable"
	// CodeNotDelivered says that a route dropped, filtered or dead-lettered a message.
	CodeNotDelivered Code = "not_delivered"
	// CodeOutcomeUnknown says that a message may or may not have been delivered.
	CodeOutcomeUnknown Code = "outcome_unknown"
	// CodeGone says that the DLQ no longer has an entry to redrive.
	CodeGone Code = "gone"
	// CodeNotDeleted says that an entry was redriven, and may still be in the DLQ.
	CodeNotDeleted Code = "not_deleted"
)

// Replacement is a change that cannot be made while running.
type Replacement struct {
	Class string `json:"class"`
	Path  string `json:"path"`
}
