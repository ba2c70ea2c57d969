package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

// classRefuse is the class of any change to a cohort that takes none live.
const classRefuse = "rollout_refuse"

// replacementWindow is the confirm window of a replacement whose config sets none.
const replacementWindow = 30 * time.Second

// compareReadings applies a comparison to two configs as fully as this member knows them.
func compareReadings[T any](before, after reading, compare func(before, after *config.Config) []T) []T {
	resolved := before.resolved != nil && after.resolved != nil
	if resolved {
		if found := compare(before.resolved, after.resolved); len(found) > 0 || !before.clustered() {
			return found
		}
	}
	// A reference that keeps its value here may not on another member.
	return compare(before.written, after.written)
}

func (r reading) clustered() bool { return r.best().Bridge.DeploymentMode == config.Clustered }

// confirmWindow is the candidate's own, except that replacing a durable session is
// always a trial. Otherwise the old session would unsubscribe before the new one had
// subscribed, perhaps on another member, and the broker would keep nothing for either.
func confirmWindow(before, after reading) time.Duration {
	timing := after.best().Bridge.Cluster
	ofSession := func(r config.Replacement) bool { return r.Class == config.ReplaceSessionIdentity }
	if timing.ConfirmWindow == 0 && slices.ContainsFunc(compareReadings(before, after, config.Replacements), ofSession) {
		return trialOfReplacement(timing)
	}
	return timing.ConfirmWindow
}

func trialOfReplacement(timing config.Cluster) time.Duration {
	return max(replacementWindow, 2*timing.ConfirmHold)
}

// judgeReplacement refuses what cannot be changed at all, and objects to what needs
// the operator to ask for a replacement.
func judgeReplacement(before, after reading, roster []string) (notices []string, objection *wire.Error, err error) {
	found := compareReadings(before, after, config.Replacements)
	var problems config.Problems
	for _, path := range compareReadings(before, after, config.CleanStarts) {
		problems = append(problems, after.best().Problem(path,
			"a clean start under the client id of a durable session would make the broker discard its backlog: give this session another client id"))
	}
	for _, replacement := range found {
		switch replacement.Class {
		case config.ReplaceBridgeID:
			problems = append(problems, after.best().Problem(replacement.Path,
				"a bridge keeps its id, %q: start the new one on data directories of its own", before.best().Bridge.ID))
		case config.ReplaceDeploymentMode:
			if len(roster) > 1 {
				problems = append(problems, after.best().Problem(replacement.Path,
					"a standalone bridge has one member: first take the others out with 'cohort member remove'"))
			}
			notices = append(notices, "bridge.deployment_mode: the peer port opens or closes when the member restarts, with this file as its --config")
		default:
		}
	}
	if len(problems) > 0 {
		return nil, nil, invalid(problems)
	}

	if window := confirmWindow(before, after); window != after.best().Bridge.Cluster.ConfirmWindow {
		notices = append(notices, fmt.Sprintf("a durable session is replaced, so this runs as a trial with a window of %s", window))
	}

	fix := "run 'cohort apply --replace', or post with replace=true"
	if before.clustered() && before.best().Bridge.Cluster.Rollout == config.RolloutRefuse {
		found = append(found, config.Replacement{Class: classRefuse, Path: "bridge.cluster.rollout"})
		fix += "; with bridge.cluster.rollout: coordinated, most changes need neither"
	}
	if len(found) == 0 {
		return notices, nil, nil
	}
	refusal := &wire.Error{Code: wire.CodeReplacementRequired}
	var names []string
	for _, replacement := range found {
		names = append(names, replacement.String())
		refusal.Replacements = append(refusal.Replacements, wire.Replacement{Class: string(replacement.Class), Path: replacement.Path})
	}
	refusal.Message = fmt.Sprintf("replacement required for %s: %s", strings.Join(names, ", "), fix)
	return notices, refusal, nil
}

// judgeMembers lets a document list an earlier roster, so that old files and
// rollbacks keep working, and refuses one that the cohort has never had.
func judgeMembers(before, after reading, now fsm.Membership) (notices []string, err error) {
	members, roster := after.best().Bridge.Cluster.Members, fsm.IDs(now.Roster)
	kept := before.clustered() == after.clustered() && slices.Equal(after.written.Bridge.Cluster.Members, before.written.Bridge.Cluster.Members)
	switch {
	case len(members) == 0 || slices.Equal(members, roster):
		return nil, nil
	case now.HadRoster(members):
		return []string{fmt.Sprintf("bridge.cluster.members lists an earlier roster; the members stay %s", strings.Join(roster, ", "))}, nil
	case kept:
		return nil, nil
	}
	return nil, invalid(config.Problems{after.best().Problem("bridge.cluster.members",
		"a config cannot change the roster: list the members that the cohort has, %s, and change them with 'cohort member add' and 'cohort member remove'",
		strings.Join(roster, ", "))})
}
