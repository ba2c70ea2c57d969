package processors

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/cohort-bridge/cohort/dataplane/match"
)

// target is a place in a JSON value to write to.
type target struct {
	// path is in sjson's syntax, and empty for the whole value.
	path string
	// parents are what path lies within, from the top down.
	parents []match.Path
}

func newTarget(steps []match.Step) (t target) {
	var parent match.Path
	parts := make([]string, len(steps))
	for i, step := range steps {
		if parts[i] = step.Key; !step.IsIndex {
			parts[i] = ":" + gjson.Escape(step.Key) // the colon keeps a key of digits from making an array
		}
		t.parents, parent = append(t.parents, parent), parent.Then(step)
	}
	t.path = strings.Join(parts, ".")
	return t
}

// set returns a changed copy of a value, which may be empty.
func (t target) set(within, raw []byte) ([]byte, error) {
	if t.path == "" {
		return raw, nil
	}
	for _, parent := range t.parents {
		if !parent.CanHoldFields(within) { // sjson would overwrite it
			return nil, errors.New("the target lies within a value that is neither an object nor an array")
		}
	}
	return sjson.SetRawBytes(within, t.path, raw)
}

// payloadTarget is a target in a payload, also split into a top-level key and the place within its value.
type payloadTarget struct {
	whole, inMember target
	key             string
}

func newPayloadTarget(path match.Path) payloadTarget {
	if len(path.Steps) == 0 {
		return payloadTarget{}
	}
	return payloadTarget{newTarget(path.Steps), newTarget(path.Steps[1:]), path.Steps[0].Key}
}

// draft gathers changes to an object's members, so that the payload is copied once however many there are.
type draft struct {
	base    match.Document
	members []member
}

// member is a new value for base[start:end], or for a key that base lacks if the two are equal.
type member struct {
	key        string
	start, end int
	value      []byte
}

func (d *draft) set(t *payloadTarget, raw []byte) (err error) {
	if t.whole.path == "" || !d.base.IsObject() {
		d.members = nil // there are some only if the whole is being replaced
		if raw, err = t.whole.set(d.base.Bytes(), raw); err != nil {
			return err
		}
		return d.base.Load(raw)
	}
	i := slices.IndexFunc(d.members, func(m member) bool { return m.key == t.key })
	if i < 0 {
		start, end, found := d.base.Member(t.key)
		if !found {
			start, _ = d.base.End()
			end = start
		}
		i, d.members = len(d.members), append(d.members, member{t.key, start, end, d.base.Bytes()[start:end]})
	}
	d.members[i].value, err = t.inMember.set(d.members[i].value, raw)
	return err
}

func (d *draft) bytes() []byte {
	base := d.base.Bytes()
	if len(d.members) == 0 {
		return base
	}
	slices.SortStableFunc(d.members, func(a, b member) int { return cmp.Compare(a.start, b.start) })
	size := len(base)
	for _, m := range d.members {
		size += len(`,"":`) + len(m.key) + len(m.value) - (m.end - m.start)
	}
	out, copied := make([]byte, 0, size), 0
	_, needsComma := d.base.End()
	for _, m := range d.members {
		out, copied = append(out, base[copied:m.start]...), m.end
		if m.start == m.end {
			if needsComma {
				out = append(out, ',')
			}
			out, needsComma = append(gjson.AppendJSONString(out, m.key), ':'), true
		}
		out = append(out, m.value...)
	}
	return append(out, base[copied:]...)
}
