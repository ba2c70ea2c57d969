package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// ChangeKind says what happened to a value.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// Change is one difference in meaning between two documents. Path names entries
// by id, as in sessions[mqtt].options.session.keep_alive. Before and After are
// redacted, and both are empty when a whole entry or block comes or goes.
type Change struct {
	Kind   ChangeKind `json:"kind"`
	Path   string     `json:"path"`
	Before string     `json:"before,omitempty"`
	After  string     `json:"after,omitempty"`
}

func (c Change) String() string {
	switch {
	case c.Kind == Changed && c.Before != c.After:
		return c.Path + ": " + cmp.Or(c.Before, "...") + " -> " + cmp.Or(c.After, "...")
	case c.Kind == Changed || c.Before+c.After == "":
		return c.Path + ": " + string(c.Kind)
	default:
		return c.Path + ": " + string(c.Kind) + " " + c.Before + c.After
	}
}

// Diff lists how after differs from before, sorted by path; it is empty when
// their digests are equal. An added entry is followed by its values that are not
// defaults. A nil document has nothing in it.
func Diff(c Catalog, before, after *Document) ([]Change, error) {
	var meanings [2]*Meaning
	for i, d := range []*Document{before, after} {
		if d != nil {
			var err error
			if meanings[i], err = d.Meaning(c); err != nil {
				return nil, err
			}
		}
	}
	return meanings[1].ChangesFrom(meanings[0]), nil
}

// differingEntries finds where to look, so that the defaults of all other entries need not be listed.
func differingEntries(before, after *Meaning) map[string]bool {
	type statement struct{ entry, path, value string }
	balance := map[statement]int{}
	for weight, m := range map[int]*Meaning{-1: before, 1: after} {
		if m != nil {
			for _, f := range m.facts {
				balance[statement{f.entry, f.path, f.value}] += weight
			}
		}
	}
	entries := map[string]bool{}
	for s, n := range balance {
		if n != 0 {
			entries[s.entry] = true
		}
	}
	return entries
}

// ChangesFrom is Diff for meanings.
func (m *Meaning) ChangesFrom(before *Meaning) []Change {
	differing := factLister{only: differingEntries(before, m)}
	facts := [2][]fact{before.list(differing), m.list(differing)}
	unmatched := make(map[string]fact, len(facts[0]))
	for _, f := range facts[0] {
		unmatched[f.path] = f
	}

	var changes []Change
	for _, f := range facts[1] {
		old, existed := unmatched[f.path]
		delete(unmatched, f.path)
		if existed && old.value != f.value {
			changes = append(changes, Change{Changed, f.path, old.shown, f.shown})
		} else if !existed && !f.isDefault && !strings.HasSuffix(f.path, "].id") {
			changes = append(changes, Change{Kind: Added, Path: f.path, After: f.shown})
		}
	}
	for _, f := range facts[0] {
		_, removed := unmatched[f.path]
		if removed && !f.isDefault && !hasAncestor(f.path, unmatched) {
			changes = append(changes, Change{Kind: Removed, Path: f.path, Before: f.shown})
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes
}

func hasAncestor(path string, facts map[string]fact) bool {
	for path != "" {
		path = parentPath(path)
		if _, found := facts[path]; found {
			return true
		}
	}
	return false
}

// ReplacementClass names a kind of change that cannot be made live.
type ReplacementClass string

// The replacement-required classes.
const (
	ReplaceBridgeID        ReplacementClass = "bridge_id"
	ReplaceDeploymentMode  ReplacementClass = "deployment_mode"
	ReplaceRolloutMode     ReplacementClass = "cluster_rollout"
	ReplaceSessionIdentity ReplacementClass = "durable_session_identity"
)

// Replacement is a change that needs the operator to ask for a replacement.
type Replacement struct {
	Class ReplacementClass `json:"class"`
	Path  string           `json:"path"`
}

func (r Replacement) String() string { return string(r.Class) + " (" + r.Path + ")" }

// Replacements lists the replacement-required changes between two configs,
// which must both come from Resolve or both from Check.
func Replacements(before, after *Config) []Replacement {
	var found []Replacement
	note := func(changed bool, class ReplacementClass, path string) {
		if changed {
			found = append(found, Replacement{class, path})
		}
	}
	note(before.Bridge.ID != after.Bridge.ID, ReplaceBridgeID, "bridge.id")
	note(before.Bridge.DeploymentMode != after.Bridge.DeploymentMode, ReplaceDeploymentMode, "bridge.deployment_mode")
	note(before.Bridge.Cluster.Rollout != after.Bridge.Cluster.Rollout, ReplaceRolloutMode, "bridge.cluster.rollout")

	durable := map[string]string{}
	for _, s := range before.Sessions {
		if s.Mode.Durable() {
			durable[s.ID] = s.identity()
		}
	}
	for _, s := range after.Sessions {
		was, wasDurable := durable[s.ID]
		note(wasDurable && was != s.identity(), ReplaceSessionIdentity, string(keyPath("sessions").id(s.ID)))
	}
	return found
}

// CleanStarts lists the paths of the sessions that are not durable, yet take the
// identity of one that was. Connecting them would wipe what the peer holds for it.
func CleanStarts(before, after *Config) []string {
	var paths []string
	for _, s := range after.Sessions {
		durable := func(old Session) bool { return old.Mode.Durable() && old.identity() == s.identity() }
		// Two brokers may each have a session of that name, and always have had.
		clean := func(old Session) bool {
			return old.ID == s.ID && !old.Mode.Durable() && old.identity() == s.identity()
		}
		if !s.Mode.Durable() && s.identity() != "" && slices.ContainsFunc(before.Sessions, durable) && !slices.ContainsFunc(before.Sessions, clean) {
			paths = append(paths, string(keyPath("sessions").id(s.ID)))
		}
	}
	return paths
}

func (s *Session) identity() string {
	if options, ok := s.Options.(DurableIdentifier); ok {
		return options.DurableIdentity()
	}
	return ""
}

// RestartRequired lists the changed keys that take effect only when a member restarts.
func RestartRequired(before, after *Config) []string {
	var paths []string
	note := func(path, was, is string) {
		if was != is {
			paths = append(paths, path)
		}
	}
	note("http.admin_addr", before.HTTP.AdminAddr, after.HTTP.AdminAddr)
	note("http.monitor_addr", before.HTTP.MonitorAddr, after.HTTP.MonitorAddr)
	note("http.transport_addr", before.HTTP.TransportAddr, after.HTTP.TransportAddr)
	note("http.transport_tls", strconv.FormatBool(before.HTTP.TransportTLS), strconv.FormatBool(after.HTTP.TransportTLS))
	note("http.tls_cert_file", before.HTTP.TLSCertFile, after.HTTP.TLSCertFile)
	note("http.tls_key_file", before.HTTP.TLSKeyFile, after.HTTP.TLSKeyFile)
	return paths
}
