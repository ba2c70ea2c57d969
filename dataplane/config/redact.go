package config

import (
	"fmt"
	"reflect"
	"strings"
)

// RedactedText stands for a secret in a redacted document, a diff or a message.
const RedactedText = "[REDACTED]"

// Redacted returns the document without its secrets. It need not be valid: a
// value whose meaning is unknown, such as that of a misspelled key, is redacted too.
func (d *Document) Redacted(c Catalog) *Document {
	dec := d.newDecoder(c)
	dec.public = map[*node]reflect.Kind{}
	dec.run()
	return &Document{name: d.name, root: d.root.redacted(dec.public)}
}

func (n *node) redacted(public map[*node]reflect.Kind) *node {
	out := &node{position: n.position, kind: n.kind}
	for _, item := range n.items {
		out.items = append(out.items, item.redacted(public))
	}
	for i, p := range n.pairs {
		if _, known := public[p.value]; p.value.absent() && !known && shownKey(p.key) != p.key {
			p.key = fmt.Sprintf("%s (key %d)", shownKey(p.key), i+1) // numbered, since two may be cut alike
		}
		out.pairs = append(out.pairs, pair{p.position, p.key, p.value.redacted(public)})
	}
	if n.scalar() {
		kind, isPublic := public[n]
		// A text field stays text in JSON, where True and 1.10 could be respelled.
		if out.text = redact(n.text, !isPublic); out.text != n.text || kind == reflect.String {
			out.kind = stringNode
		}
	}
	return out
}

// redact returns what may be shown of a value as it was written.
func redact(text string, secret bool) string {
	if !secret {
		return redactURL(text)
	}
	text, _ = redactSecret(text)
	return text
}

// redactSecret keeps a value that is one reference, and hides that reference's default.
func redactSecret(text string) (shown, hidden string) {
	segments, _ := splitReferences(text) // a malformed value has no segments
	switch {
	case text == "":
		return "", ""
	case len(segments) != 1 || !segments[0].isReference():
		return RedactedText, text
	case segments[0].text != "":
		return "${" + segments[0].variable + ":-" + RedactedText + "}", segments[0].text
	default:
		return text, ""
	}
}

// Unredact returns the document with each RedactedText replaced by what stored
// has in that place; entries of lists are matched by id. Stored may be nil. A
// document with nothing to replace is returned as it is. The error is a Problems.
func (d *Document) Unredact(c Catalog, stored *Document) (*Document, error) {
	if !d.root.hasRedacted() {
		return d, nil
	}
	r := restorer{problems: problemList{file: d.name}}
	var storedRoot, shownRoot *node
	if stored != nil {
		storedRoot, shownRoot = stored.root, stored.Redacted(c).root
	}
	restored := &Document{name: d.name, root: r.restore(d.root, storedRoot, shownRoot, newPath(""))}
	if err := r.problems.err(); err != nil {
		return nil, err
	}
	var err error
	if restored.text, err = restored.YAML(); err != nil {
		return nil, err
	}
	if err := checkSize(d.name, restored.text); err != nil {
		return nil, err
	}
	return restored, nil
}

func (n *node) hasRedacted() bool {
	for _, item := range n.items {
		if item.hasRedacted() {
			return true
		}
	}
	for _, p := range n.pairs {
		if p.value.hasRedacted() {
			return true
		}
	}
	return n.isBareMarker() || strings.Contains(n.text, RedactedText)
}

// isBareMarker reports whether n is RedactedText typed without quotes, which YAML reads as a list.
func (n *node) isBareMarker() bool {
	return len(n.items) == 1 && n.items[0].text == strings.Trim(RedactedText, "[]")
}

type restorer struct{ problems problemList }

// restore walks the posted tree beside the stored one and its redacted twin, shown.
func (r *restorer) restore(n, stored, shown *node, path keyPath) *node {
	if n.isBareMarker() {
		n = &node{position: n.position, kind: stringNode, text: RedactedText}
	}
	out := &node{position: n.position, kind: n.kind, text: n.text}
	if strings.Contains(n.text, RedactedText) {
		var ok bool
		if out.text, ok = restoreText(n.text, stored, shown); !ok {
			r.problems.add(n.position, string(path), RedactedText+" keeps a stored secret, but none is stored here; write the value or a reference")
		} else if out.text == stored.text {
			out.kind = stored.kind
		}
	}

	var places map[string]int
	if len(n.items)+len(n.pairs) > 0 {
		places = shown.places()
	}
	kept := map[string]bool{}
	for _, item := range n.items {
		kept[item.text] = true
	}
	for i, item := range n.items {
		j, found := places[item.identity()]
		switch {
		case item.identity() == shown.item(i).identity():
			j = i
		case !found && item.scalar() && shown != nil && len(shown.items) == len(n.items) && !kept[shown.items[i].text]:
			j = i // edited in place
		case !found:
			j = -1
		}
		out.items = append(out.items, r.restore(item, stored.item(j), shown.item(j), path.index(i)))
	}
	for _, p := range n.pairs {
		var storedValue, shownValue *node
		if j, found := places[p.key]; found && shown.kind == mapNode {
			storedValue, shownValue = stored.pairs[j].value, shown.pairs[j].value
		}
		out.pairs = append(out.pairs, pair{p.position, p.key, r.restore(p.value, storedValue, shownValue, path.key(p.key))})
	}
	return out
}

// identity is what matches a list's item with a stored one; "" matches by position.
func (n *node) identity() string {
	for _, name := range []*node{n, n.get("id"), n.get("topic")} {
		if name.scalar() {
			return name.text
		}
	}
	return ""
}

// places indexes a list by identity, or a mapping by key.
func (n *node) places() map[string]int {
	if n == nil {
		return nil
	}
	places := make(map[string]int, len(n.items)+len(n.pairs))
	for i, item := range n.items {
		if id := item.identity(); id != "" {
			places[id] = i
		}
	}
	for i, p := range n.pairs {
		places[p.key] = i
	}
	return places
}

func restoreText(text string, stored, shown *node) (string, bool) {
	switch {
	case !stored.scalar() || stored.text == "":
		return "", false
	case text == RedactedText || text == shown.text:
		return stored.text, true
	}
	// The text around the secret was edited, such as the host of a URL. The
	// secret must stay in the same kind of place, or the next reply would show it.
	if again, hidden := redactSecret(stored.text); again == shown.text && again != RedactedText {
		restored := strings.Replace(text, RedactedText, hidden, 1)
		again, _ = redactSecret(restored)
		return restored, again == text && strings.Count(text, RedactedText) == 1
	}
	restored := restoreURL(text, stored.text)
	return restored, !strings.Contains(restored, RedactedText) && redactURL(restored) == redactURL(text)
}
