package config

import (
	"errors"
	"strings"
)

// ErrOptionsLost refuses a patch that changes an entry's transport or type and
// brings no options for the new one.
var ErrOptionsLost = errors.New("config commit would erase plugin options")

// Merge returns the document with a partial one laid over it. Nothing is
// removed: a value that the patch omits, or gives as null, "", [], {} or
// RedactedText, is kept.
//
// Mappings merge by key. Top-level lists merge by id, and new entries go last.
// Any other list is replaced, though a receiver's topic that stays keeps its
// settings. Settings that belong to one transport or type are replaced when that changes.
//
// The result is not validated, and has no line numbers. The error is a
// Problems, which ErrOptionsLost may accompany.
func (d *Document) Merge(c Catalog, patch *Document) (*Document, error) {
	patch, err := patch.Unredact(c, d)
	if err != nil {
		return nil, err
	}
	m := merger{catalog: c, lost: problemList{file: patch.name}}
	root := mergeKeys(d.root, patch.root, func(key string, base, over *node) *node {
		if over.kind != listNode || len(over.items) == 0 {
			return mergeValue(key, base, over)
		}
		return m.entries(base, over, newPath("").key(key))
	})
	if err := m.lost.err(); err != nil {
		return nil, errors.Join(ErrOptionsLost, err)
	}
	merged := &Document{root: root.unplaced()}
	if merged.text, err = merged.YAML(); err != nil {
		return nil, err
	}
	if err := checkSize(patch.name, merged.text); err != nil {
		return nil, err
	}
	return merged, nil
}

type merger struct {
	catalog Catalog
	lost    problemList
}

// entries merges a top-level list. An id that the patch repeats is appended, for validation to refuse.
func (m *merger) entries(base, over *node, path keyPath) *node {
	out := &node{kind: listNode}
	var places map[string]int
	if base != nil && base.kind == listNode {
		out.items, places = append(out.items, base.items...), base.places()
	}
	for i, entry := range over.items {
		id := entry.identity()
		if at, found := places[id]; found && entry.kind == mapNode {
			out.items[at] = m.entry(out.items[at], entry, path.index(i))
			delete(places, id)
		} else {
			out.items = append(out.items, mergeValue("", nil, entry))
		}
	}
	return out
}

func (m *merger) entry(base, over *node, path keyPath) *node {
	retyped := changes(base, over, "type", strings.EqualFold) || changes(base, over, "transport", m.sameTransport)
	if retyped && !base.get("options").empty() && over.get("options").empty() {
		m.lost.add(over.position, string(path), "the stored options are for another transport or type; give the new one its options")
	}
	return mergeKeys(base, over, func(key string, base, over *node) *node {
		switch {
		case key == "options" && retyped:
			base = nil
		case key == "topics" && len(over.items) > 0:
			return mergeTopics(base, over)
		}
		return mergeValue(key, base, over)
	})
}

func (m *merger) sameTransport(a, b string) bool {
	transport := m.catalog.Transport(a)
	return a == b || transport != nil && transport == m.catalog.Transport(b)
}

// changes reports whether both mappings set a key, to values that differ.
func changes(base, over *node, key string, same func(a, b string) bool) bool {
	was, is := base.get(key), over.get(key)
	return !was.empty() && !is.empty() && !same(was.text, is.text)
}

func mergeTopics(base, over *node) *node {
	out, places := &node{kind: listNode}, base.places()
	for _, topic := range over.items {
		var stored *node
		if at, found := places[topic.identity()]; found {
			stored = base.item(at)
		}
		out.items = append(out.items, mergeValue("", stored, topic))
	}
	return out
}

func mergeValue(key string, base, over *node) *node {
	switch {
	case over.empty() && base != nil:
		return base
	case over.empty() && over.kind != mapNode:
		return &node{kind: nullNode} // The key stays, so that a misspelt one is refused.
	case over.kind != mapNode:
		return over
	case key == "resolver" && changes(base, over, "type", strings.EqualFold):
		base = nil
	}
	return mergeKeys(base, over, mergeValue)
}

func mergeKeys(base, over *node, merge func(key string, base, over *node) *node) *node {
	out := &node{kind: mapNode}
	var places map[string]int
	if base != nil && base.kind == mapNode {
		out.pairs, places = append(out.pairs, base.pairs...), base.places()
	}
	for _, p := range over.pairs {
		if at, found := places[p.key]; found {
			out.pairs[at].value = merge(p.key, out.pairs[at].value, p.value)
		} else {
			out.pairs = append(out.pairs, pair{key: p.key, value: merge(p.key, nil, p.value)})
		}
	}
	return out
}

func (n *node) empty() bool { return n.absent() || n.text == "" && len(n.items)+len(n.pairs) == 0 }

// unplaced copies a tree without its positions, which would point into two different texts.
func (n *node) unplaced() *node {
	out := &node{kind: n.kind, text: n.text}
	for _, item := range n.items {
		out.items = append(out.items, item.unplaced())
	}
	for _, p := range n.pairs {
		out.pairs = append(out.pairs, pair{key: p.key, value: p.value.unplaced()})
	}
	return out
}
