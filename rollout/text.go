package rollout

import (
	"fmt"
	"slices"
	"strings"
)

// What members say is kept in the history on every member, so it is bounded.
const (
	maxReasonBytes = 2 << 10
	maxNamesBytes  = 4 << 10
)

// Names is a sorted list of names in a comparable form.
type Names string

const nameSeparator = "\x00"

// NamesOf sorts names into a Names. A list too long to keep ends in a count of
// those left out.
func NamesOf(names ...string) Names {
	sorted := slices.Sorted(slices.Values(names))
	size := 0
	for i, name := range sorted {
		if size += len(name) + len(nameSeparator); size > maxNamesBytes {
			sorted = append(sorted[:i], fmt.Sprintf("…and %d more", len(names)-i))
			break
		}
	}
	return Names(strings.ToValidUTF8(strings.Join(sorted, nameSeparator), "?"))
}

// List returns the names.
func (n Names) List() []string {
	if n == "" {
		return nil
	}
	return strings.Split(string(n), nameSeparator)
}

// Clip returns a reason as a rollout would record it: bounded, and valid UTF-8
// so that it survives encoding unchanged.
func Clip(reason string) string {
	const ellipsis = "…"
	if len(reason) > maxReasonBytes {
		reason = reason[:maxReasonBytes-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(reason, "?")
}
