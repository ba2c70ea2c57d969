package match

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Path names one value in a JSON document.
type Path struct {
	Steps []Step
	// query is the steps in gjson's syntax, and tailQuery all but the first.
	query, tailQuery string
}

// Step is a key of an object, or an index into an array.
type Step struct {
	Key     string
	IsIndex bool
}

var stepSyntax = regexp.MustCompile(`^(?:\.([^.\[\]*]+)|\['([^']+)'\]|\["([^"]+)"\]|\[(0|[1-9]\d{0,8})\])`)

// ParsePath reads the part of JSONPath that names a single value: $, $.a.b, $.a[0] and $['a.b'].
func ParsePath(text string) (Path, error) {
	var p Path
	rest, ok := strings.CutPrefix(text, "$")
	for ok && rest != "" {
		found := stepSyntax.FindStringSubmatch(rest)
		if ok = found != nil && len(p.Steps) < MaxDepth; ok {
			p = p.Then(Step{strings.Join(found[1:], ""), found[4] != ""})
			rest = rest[len(found[0]):]
		}
	}
	if !ok {
		return Path{}, errors.New("write a path to one value, such as $.a.b, $.list[0] or $['a.b'], with no wildcard, slice or filter")
	}
	return p, nil
}

// Then is the path one step further down.
func (p Path) Then(step Step) Path {
	key := gjson.Escape(step.Key)
	switch p.Steps = append(slices.Clip(p.Steps), step); len(p.Steps) {
	case 1:
		p.query = key
	case 2:
		p.query, p.tailQuery = p.query+"."+key, key
	default:
		p.query, p.tailQuery = p.query+"."+key, p.tailQuery+"."+key
	}
	return p
}

// tail is the path without its first step. It serves only for Get.
func (p Path) tail() Path { return Path{Steps: p.Steps[1:], query: p.tailQuery} }

// CanHoldFields reports whether the value is an object, an array, null or absent.
func (p Path) CanHoldFields(payload []byte) bool {
	if start := bytes.TrimSpace(payload); len(p.Steps) == 0 && len(start) > 0 {
		return start[0] == '{' || start[0] == '[' || start[0] == 'n' // without the copy that Get would make
	}
	kind := p.Get(payload).Type
	return kind == gjson.JSON || kind == gjson.Null
}

// Get finds the value in JSON that is known to be valid: gjson finds values in broken JSON too.
func (p Path) Get(payload []byte) gjson.Result {
	if len(p.Steps) == 0 {
		return gjson.ParseBytes(bytes.TrimSpace(payload))
	}
	if start := bytes.TrimSpace(payload); len(start) == 0 || start[0] == '"' {
		return gjson.Result{} // gjson would look for an object inside the string
	}
	return gjson.GetBytes(payload, p.query)
}
