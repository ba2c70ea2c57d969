package wire

import (
	"encoding/json"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// ServeGrace is how long past an outcome a request that waits for it is held
// for every member to serve it.
const ServeGrace = 2 * time.Second

// State is where a rollout stands.
type State string

// The states of a rollout.
const (
	Proposed  State = "proposed"
	Staging   State = "staging"
	Committed State = "committed"
	Confirmed State = "confirmed"
	Reverted  State = "reverted"
	Aborted   State = "aborted"
)

// Answers to a post that starts no rollout.
const (
	// Unchanged says that the document means the same as the running one.
	Unchanged State = "unchanged"
	// Valid says that a dry run would have started a rollout.
	Valid State = "valid"
)

// Rollout is one attempt to change the config.
type Rollout struct {
	Generation    uint64 `json:"generation"`
	ConfigVersion uint64 `json:"config_version"`
	State         State  `json:"state"`
	// ConfirmPending is true while a commit is on trial.
	ConfirmPending bool     `json:"confirm_pending"`
	Epoch          []string `json:"epoch"`
	Acked          []string `json:"acked"`
	Nacked         []string `json:"nacked"`
	Converged      []string `json:"converged"`
	Reason         string   `json:"reason,omitempty"`
	// Waiting lists the members that hold up the next step.
	Waiting []Wait `json:"waiting,omitempty"`
	// Lagging lists the members not seen serving the outcome. It is filled in
	// only for a request that waited for the outcome.
	Lagging []Wait `json:"lagging,omitempty"`
	// Unproven lists changed routes that had no message during the trial.
	Unproven []string `json:"unproven,omitempty"`

	PostedBy    string    `json:"posted_by"`
	ProposedAt  time.Time `json:"proposed_at,omitzero"`
	StagingAt   time.Time `json:"staging_at,omitzero"`
	CommittedAt time.Time `json:"committed_at,omitzero"`
	ResolvedAt  time.Time `json:"resolved_at,omitzero"`
	// Deadline is when the current step gives up, by the coordinator's clock.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Wait is a member that a rollout waits for.
type Wait struct {
	Member string `json:"member"`
	Reason string `json:"reason"`
}

// Final reports whether the rollout's outcome can no longer change.
func (r Rollout) Final() bool {
	return r.Succeeded() || r.State == Reverted || r.State == Aborted
}

// Succeeded reports whether the rollout's config is there to stay.
func (r Rollout) Succeeded() bool {
	return r.State == Confirmed || r.State == Committed && !r.ConfirmPending
}

// Rollouts is the history, newest first.
type Rollouts struct {
	Rollouts []Rollout `json:"rollouts"`
}

// Posted answers an accepted document. When State is Unchanged or Valid no
// rollout started, and ConfigVersion is the version it was compared with.
type Posted struct {
	Rollout
	// Changes says how the document differs from the running one.
	Changes  []string `json:"changes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Plan comes with the answer to a dry run.
	Plan *Plan `json:"plan,omitempty"`
}

// Started reports whether the post started a rollout.
func (p Posted) Started() bool { return p.Generation != 0 }

// MarshalJSON leaves out the fields of a rollout that did not start.
func (p Posted) MarshalJSON() ([]byte, error) {
	if p.Started() {
		type plain Posted
		return json.Marshal(plain(p))
	}
	return json.Marshal(struct {
		State         State    `json:"state"`
		ConfigVersion uint64   `json:"config_version"`
		Changes       []string `json:"changes,omitempty"`
		Warnings      []string `json:"warnings,omitempty"`
		Plan          *Plan    `json:"plan,omitempty"`
	}{p.State, p.ConfigVersion, p.Changes, p.Warnings, p.Plan})
}

// Config is one version of the document, with its secrets redacted.
type Config struct {
	Version uint64          `json:"version"`
	Config  json.RawMessage `json:"config"`
}

// YAMLType is the media type of a document in YAML.
const YAMLType = "application/yaml"

// YAML returns the document as a file that can be edited and posted back.
func (c Config) YAML() ([]byte, error) {
	document, err := config.Parse("config", c.Config)
	if err != nil {
		return nil, err
	}
	return document.YAML()
}
