package wire

import (
	"encoding/json"
	"time"
)

// OpenTransaction asks for a config transaction.
type OpenTransaction struct {
	// TTL is a duration such as 10m.
	TTL string `json:"ttl,omitempty"`
}

// Transaction is a config that is being put together.
type Transaction struct {
	ID          string    `json:"txn_id"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	BaseVersion uint64    `json:"base_version"`
	PatchCount  int       `json:"patch_count"`
	// The redacted document is Config in the answer to opening, and Preview in any other.
	Config  json.RawMessage `json:"config,omitempty"`
	Preview json.RawMessage `json:"preview,omitempty"`
	// Changes and Warnings come with the answer to a patch.
	Changes  []string `json:"changes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// CommitStatus is how a transaction's commit ended.
type CommitStatus string

// The ends of a commit.
const (
	CommitSucceeded  CommitStatus = "committed"
	CommitRolledBack CommitStatus = "rolled_back"
	// CommitApplying says that the outcome is unknown to the member that answers.
	CommitApplying CommitStatus = "committed_applying"
)

// Commit answers the commit of a transaction.
type Commit struct {
	Status CommitStatus `json:"status"`
	// Version is the new one or, after a rollback, the one that still runs.
	// It is 0 if even the start of a rollout is unknown.
	Version uint64 `json:"version"`
	// Generation names the rollout, if one is known to have started.
	Generation uint64   `json:"generation,omitempty"`
	Error      string   `json:"error,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}
