package wire

import "github.com/cohort-bridge/cohort/dataplane/config"

// PlanClass says how a change can be made.
type PlanClass string

// The classes of a change. A replacement is refused unless it is asked for.
const (
	ClassLive        PlanClass = "live"
	ClassReplacement PlanClass = "replacement"
)

// Plan is what posting a document would do. Its lists are never null.
type Plan struct {
	Class        PlanClass     `json:"class"`
	Replacements []Replacement `json:"replacements"`
	Changes      []Change      `json:"changes"`
	// Connections lists those that the change touches on any member, by name.
	Connections []Connection `json:"connections"`
	Members     []Build      `json:"members"`
	// Blocked says why the cohort would refuse any document now.
	Blocked string `json:"blocked,omitempty"`
}

// Change is one difference between two documents, without secrets.
type Change = config.Change

// Connection is what a change does to one session.
type Connection struct {
	Session string `json:"session"`
	// Effect is connects, reconnects, disconnects or resubscribes.
	Effect string `json:"effect"`
}

// Build says whether a member can build a document.
type Build struct {
	Member    string `json:"member"`
	Buildable bool   `json:"buildable"`
	Problem   string `json:"problem,omitempty"`
}

// Changes is how a rollout's document differs from the one that it set out to replace.
type Changes struct {
	// BaseVersion is 0 for the first version.
	BaseVersion uint64   `json:"base_version"`
	Changes     []Change `json:"changes"`
}

// Rollback asks for an earlier confirmed version to be rolled out again.
type Rollback struct {
	// Version 0 is the confirmed version before the current one.
	Version uint64 `json:"version"`
}
