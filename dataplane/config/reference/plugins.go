// Package reference describes the config format, from the structs that the
// decoder fills: as a JSON Schema for editors, and as a page of the manual.
package reference

import (
	"cmp"
	"slices"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// slot is a place in the document where plugins' options go.
type slot struct {
	// path leads to an entry that has an options key.
	path string
	// selector is the entry's key that names the plugin, if it has one.
	selector string
	variants []variant
}

// variant is one plugin's options in a slot.
type variant struct {
	names   []string // the canonical one first
	summary string
	options config.Outline
}

func slotsOf(c config.Catalog) []slot {
	transports := func(pick func(config.TransportSchema) func() config.Options) (found []variant) {
		for _, t := range c.Transports {
			found = append(found, variant{append([]string{t.Name}, t.Aliases...), t.Summary, config.OptionsOutline(pick(t))})
		}
		return sorted(found)
	}
	var processors []variant
	for _, p := range c.Processors {
		processors = append(processors, variant{[]string{p.Name}, p.Summary, config.OptionsOutline(p.Options)})
	}
	return []slot{
		{"sessions[]", "transport", transports(func(t config.TransportSchema) func() config.Options { return t.Session })},
		{"receivers[]", "transport", transports(func(t config.TransportSchema) func() config.Options { return t.Receiver })},
		{"receivers[].topics[]", "", transports(func(t config.TransportSchema) func() config.Options { return t.Topic })},
		{"senders[]", "transport", transports(func(t config.TransportSchema) func() config.Options { return t.Sender })},
		{"processors[]", "type", sorted(processors)},
	}
}

func sorted(variants []variant) []variant {
	slices.SortFunc(variants, func(a, b variant) int { return cmp.Compare(a.names[0], b.names[0]) })
	return variants
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
