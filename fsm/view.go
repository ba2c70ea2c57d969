package fsm

import (
	"slices"

	"github.com/cohort-bridge/cohort/rollout"
)

// The histories are bounded so that memory and snapshots stay flat however many
// rollouts a cohort sees. The oldest entries go first.
const (
	maxRollouts    = 100
	maxConfigs     = 20
	maxConfigBytes = 16 << 20
	maxFailed      = 10
	maxFailedBytes = 4 << 20
)

// Member is one entry of the roster.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// DirID is the random id of the member's data directory. A member that
	// returns with another has lost its disk.
	DirID string `json:"dir_id"`
}

// IDs returns the ids of a roster.
func IDs(roster []Member) []string {
	ids := make([]string, len(roster))
	for i, member := range roster {
		ids[i] = member.ID
	}
	return ids
}

// Config is one version of the bridge document.
type Config struct {
	Version  uint64 `json:"version"`
	Digest   string `json:"digest"`
	Document []byte `json:"document"`
}

// Outcome counts the rollouts that ended one way, over the cohort's life.
type Outcome struct {
	State rollout.State `json:"state"`
	Cause rollout.Cause `json:"cause,omitzero"`
	Count uint64        `json:"count"`
}

// View is the replicated state at one moment. It never changes, and its readers
// must not change it: later views share its slices.
type View struct {
	// CohortID is empty until the cohort has formed.
	CohortID string `json:"cohort_id"`
	Membership

	Machine rollout.Machine `json:"machine"`
	// Candidate is the config of the rollout in progress, if there is one.
	Candidate Config `json:"candidate,omitzero"`
	// Earlier holds the rollouts before Machine.Latest, newest first.
	Earlier []*rollout.Rollout `json:"earlier"`
	// Configs holds the confirmed configs, newest first.
	Configs []Config `json:"configs"`
	// Failed holds the configs that were aborted or reverted, newest first, to show what went wrong.
	Failed   []Config  `json:"failed,omitempty"`
	Outcomes []Outcome `json:"outcomes"`

	// Leases is sorted by key. LastToken is that of the latest grant.
	Leases    []Lease `json:"leases"`
	LastToken uint64  `json:"last_token"`
	// Finished holds the free keys whose last holder ended their sessions, newest first.
	Finished []string `json:"finished,omitempty"`

	// Transaction is the latest that has not been closed. It may have expired.
	Transaction Transaction `json:"transaction,omitzero"`

	// Halted is why this member has stopped applying the log, if it has.
	Halted error `json:"-"`

	superseded chan struct{}
}

// Superseded is closed once there is a newer view.
func (v *View) Superseded() <-chan struct{} { return v.superseded }

// Formed reports whether the cohort has its roster and its first config.
func (v *View) Formed() bool { return v.CohortID != "" }

// Confirmed returns the last config that became final.
func (v *View) Confirmed() Config {
	if len(v.Configs) == 0 {
		return Config{}
	}
	return v.Configs[0]
}

// Config finds a confirmed, failed or candidate config that is still in the history.
func (v *View) Config(version uint64) (Config, bool) {
	for _, config := range slices.Concat(v.Configs, v.Failed, []Config{v.Candidate}) {
		if config.Version == version && version != 0 {
			return config, true
		}
	}
	return Config{}, false
}

// Rollouts returns the rollouts still in the history, newest first.
func (v *View) Rollouts() []rollout.Rollout {
	all := make([]rollout.Rollout, 0, 1+len(v.Earlier))
	if v.Formed() {
		all = append(all, v.Machine.Latest)
	}
	for _, r := range v.Earlier {
		all = append(all, *r)
	}
	return all
}

// Rollout finds a rollout that is still in the history.
func (v *View) Rollout(generation uint64) (rollout.Rollout, bool) {
	latest := v.Machine.Latest
	if generation == 0 || generation > latest.Generation {
		return rollout.Rollout{}, false
	}
	switch age := latest.Generation - generation; {
	case age == 0:
		return latest, true
	case age <= uint64(len(v.Earlier)):
		return *v.Earlier[age-1], true
	}
	return rollout.Rollout{}, false
}

// The methods below build the next view from a copy of the last, so they replace
// slices and never write into them.

func (v *View) form(c Form, document []byte) error {
	if v.Formed() {
		return ErrFormed
	}
	if c.CohortID == "" {
		return rollout.ErrMalformed
	}
	machine, err := rollout.Seed(c.Digest, c.Actor, IDs(c.Roster), c.At)
	if err != nil {
		return err
	}
	v.CohortID, v.Roster, v.Machine = c.CohortID, c.Roster, machine
	v.keep(Config{Version: machine.Version, Digest: c.Digest, Document: document})
	return nil
}

func (v *View) advance(c rollout.Command, document []byte) error {
	if !v.Formed() {
		return ErrNotFormed
	}
	if c.Propose != nil {
		if !v.Settled() {
			return ErrRosterBusy
		}
		c.Propose.Epoch = IDs(v.Roster)
	}
	machine, events, err := v.Machine.Apply(c)
	if err != nil {
		return err
	}
	r := machine.Latest
	for _, event := range events {
		if event.State == rollout.Proposed {
			previous := v.Machine.Latest
			v.Earlier = prepend(&previous, v.Earlier, maxRollouts-1)
			v.Candidate = Config{Version: r.Generation, Digest: r.Digest, Document: document}
		}
		if event.Final {
			if r.Succeeded() {
				v.keep(v.Candidate)
			} else {
				v.Failed = prependWithin(v.Candidate, v.Failed, maxFailed, maxFailedBytes)
			}
			v.Candidate = Config{}
			v.count(r)
		}
	}
	v.Machine = machine
	return nil
}

// keep makes config the confirmed one, and trims the history behind it.
func (v *View) keep(config Config) {
	v.Configs = prependWithin(config, v.Configs, maxConfigs, maxConfigBytes)
}

func prependWithin(config Config, history []Config, maxCount, maxBytes int) []Config {
	limit, size := 1, len(config.Document)
	for _, older := range history {
		if size += len(older.Document); size > maxBytes || limit == maxCount {
			break
		}
		limit++
	}
	return prepend(config, history, limit)
}

func (v *View) count(r rollout.Rollout) {
	v.Outcomes = slices.Clone(v.Outcomes)
	for i, outcome := range v.Outcomes {
		if outcome.State == r.State && outcome.Cause == r.Cause {
			v.Outcomes[i].Count++
			return
		}
	}
	v.Outcomes = append(v.Outcomes, Outcome{State: r.State, Cause: r.Cause, Count: 1})
}

// prepend returns a new slice of at most limit items, which keeps none of the
// dropped ones alive.
func prepend[T any](first T, rest []T, limit int) []T {
	return slices.Concat([]T{first}, rest[:min(len(rest), limit-1)])
}
