package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// changePath splits a path such as routes[main].policy.max_in_flight into its list or block, its id and the rest.
var changePath = regexp.MustCompile(`(?s)^(\w*)(?:\[("(?:[^"\\]|\\.)*"|[^\]]*)\])?\.?(.*)$`)

var marks = map[config.ChangeKind]struct {
	sign   string
	colour colour
}{config.Added: {"+", green}, config.Removed: {"-", red}, config.Changed: {"~", yellow}}

// entryChanges are the changes to one session, route or other entry, with paths from there.
type entryChanges struct {
	title   string
	kind    config.ChangeKind
	changes []wire.Change
}

func groupChanges(changes []wire.Change) (groups []*entryChanges) {
	byTitle := map[string]*entryChanges{}
	for _, change := range changes {
		parts := changePath.FindStringSubmatch(change.Path)
		title := parts[1]
		if parts[2] != "" {
			title = strings.TrimSuffix(title, "s") + " " + parts[2]
		}
		group := byTitle[title]
		if group == nil {
			group = &entryChanges{title: title, kind: config.Changed}
			byTitle[title], groups = group, append(groups, group)
		}
		if change.Path = parts[3]; change.Path == "" && change.Before+change.After == "" {
			group.kind = change.Kind
		} else {
			group.changes = append(group.changes, change)
		}
	}
	return groups
}

// printChanges prints a diff entry by entry, and returns how many entries it adds, changes and removes.
func printChanges(out plainText, changes []wire.Change) (summary string) {
	counts := map[config.ChangeKind]int{}
	for _, group := range groupChanges(changes) {
		counts[group.kind]++
		out.line(bold+";"+marks[group.kind].colour, "%s %s", marks[group.kind].sign, oneLine(group.title))
		for _, change := range group.changes {
			out.line(marks[change.Kind].colour, "    %s %s", marks[change.Kind].sign, describeChange(change))
		}
	}
	return fmt.Sprintf("%d to add, %d to change, %d to remove", counts[config.Added], counts[config.Changed], counts[config.Removed])
}

func describeChange(change wire.Change) string {
	value := change.Before + change.After
	switch {
	case change.Kind == config.Changed && change.Before == change.After:
		value = change.After + " (changed)"
	case change.Kind == config.Changed:
		value = cmp.Or(change.Before, `""`) + " -> " + cmp.Or(change.After, `""`)
	}
	// Spaces are kept, since they may be the change.
	return strings.ReplaceAll(change.Path+choose(change.Path != "" && value != "", ": ", "")+value, "\n", `\n`)
}
