package fsm

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cohort-bridge/cohort/rollout"
)

// format is the version of commands and snapshots.
const format = 1

// ErrNewerFormat marks data that only a newer release can read.
var ErrNewerFormat = errors.New("written by a newer release of cohort")

// Refusals of commands that come on the wrong side of forming.
const (
	ErrFormed    rollout.Refusal = "the cohort has already formed"
	ErrNotFormed rollout.Refusal = "the cohort has not formed yet"
)

// Command is one entry of the log. Exactly one of its pointers is set, except
// that a Transaction may close with a Rollout.
type Command struct {
	// RequestID, if set, makes a retry return the first attempt's result. A
	// member's own statements need none, since repeating one is harmless.
	RequestID string `json:"request_id,omitzero"`

	Form    *Form            `json:"form,omitempty"`
	Rollout *rollout.Command `json:"rollout,omitempty"`
	Roster  *RosterChange    `json:"roster,omitempty"`
	Refound *Refound         `json:"refound,omitempty"`
	Leases  *LeaseChange     `json:"leases,omitempty"`

	Transaction *TransactionChange `json:"transaction,omitempty"`

	// Document goes with Form, a rollout's Propose and a transaction's Patch.
	Document []byte `json:"document,omitempty"`
}

// Form founds the cohort, with the command's document as version 1.
type Form struct {
	CohortID string    `json:"cohort_id"`
	Roster   []Member  `json:"roster"`
	Digest   string    `json:"digest"`
	Actor    string    `json:"actor"`
	At       time.Time `json:"at"`
}

// Result is the answer to a Command.
type Result struct {
	// Refusal is empty if the command took effect.
	Refusal rollout.Refusal `json:"refusal,omitzero"`
	// Generation is that of the latest rollout just after the command.
	Generation uint64 `json:"generation"`
}

// Encode returns the command as a log entry.
func (c Command) Encode() ([]byte, error) { return Marshal(format, c) }

type envelope[T any] struct {
	Format int `json:"format"`
	Body   T   `json:"body"`
}

// Marshal encodes body for storage, under a format version.
func Marshal[T any](version int, body T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format: version, Body: body})
}

// Unmarshal decodes what Marshal wrote at the given format version. It refuses a
// later one with ErrNewerFormat.
func Unmarshal[T any](version int, data []byte) (T, error) {
	var e envelope[T]
	// A field of an unexpected type does not stop the decoder, so the format is
	// known even when the body has changed shape.
	err := json.Unmarshal(data, &e)
	switch {
	case e.Format > version:
		err = fmt.Errorf("%w (format %d, and this release reads %d): upgrade this member",
			ErrNewerFormat, e.Format, version)
	case err == nil && e.Format != version:
		err = fmt.Errorf("unknown format %d", e.Format)
	}
	return e.Body, err
}
