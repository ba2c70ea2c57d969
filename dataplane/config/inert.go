package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// inertKeys gathers the keys of a document that tune machinery we lack.
type inertKeys struct {
	uses    []inertUse
	reasons []string            // in the order met
	paths   map[string][]string // by reason, without list indexes
}

type inertUse struct {
	field *field
	value reflect.Value
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (k *inertKeys) add(path keyPath, f *field, v reflect.Value) {
	k.uses = append(k.uses, inertUse{f, v})
	if k.paths == nil {
		k.paths = map[string][]string{}
	}
	paths, general := k.paths[f.inert], string(listIndex.ReplaceAll(path, []byte("[]")))
	if paths == nil {
		k.reasons = append(k.reasons, f.inert)
	}
	if !slices.Contains(paths, general) {
		k.paths[f.inert] = append(paths, general)
	}
}

// reset returns each key to its default, so that editing one reconnects nothing.
func (k *inertKeys) reset() {
	for _, use := range k.uses {
		use.field.reset(use.value)
	}
}

// notices returns one notice for all the keys, or none.
func (k *inertKeys) notices() []string {
	if len(k.reasons) == 0 {
		return nil
	}
	groups := make([]string, len(k.reasons))
	for i, reason := range k.reasons {
		groups[i] = strings.Join(k.paths[reason], ", ") + " (" + reason + ")"
	}
	return []string{"these keys have no effect and can be removed: " + strings.Join(groups, "; ")}
}
