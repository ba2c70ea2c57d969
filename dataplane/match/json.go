package match

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting of JSON that is read.
const MaxDepth = 128

// The faults of a payload. Neither quotes it.
var (
	ErrNotJSON = errors.New("the payload is not valid JSON")
	ErrTooDeep = fmt.Errorf("the payload's JSON is nested more than %d levels deep", MaxDepth)
)

// CheckJSON returns nil for a payload that a Path can be trusted on: gjson finds values in broken JSON too.
func CheckJSON(payload []byte) error {
	switch {
	case tooDeep(payload): // first, because validation recurses
		return ErrTooDeep
	case !gjson.ValidBytes(payload):
		return ErrNotJSON
	}
	return nil
}

func tooDeep(payload []byte) bool {
	if bytes.Count(payload, []byte{'{'})+bytes.Count(payload, []byte{'['}) <= MaxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(payload) && depth <= MaxDepth; i++ {
		switch c := payload[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > MaxDepth
}

// Path names one value in a JSON document.
type Path struct {
	Steps []Step
	query string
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
	if len(p.Steps) > 0 {
		p.query += "."
	}
	return Path{append(slices.Clip(p.Steps), step), p.query + gjson.Escape(step.Key)}
}

// CanHoldFields reports whether the value is an object, an array, null or absent.
func (p Path) CanHoldFields(payload []byte) bool {
	if start := bytes.TrimSpace(payload); len(p.Steps) == 0 && len(start) > 0 {
		return start[0] == '{' || start[0] == '[' || start[0] == 'n' // without the copy that Get would make
	}
	kind := p.Get(payload).Type
	return kind == gjson.JSON || kind == gjson.Null
}

// Get finds the value in a payload that passed CheckJSON.
func (p Path) Get(payload []byte) gjson.Result {
	if len(p.Steps) == 0 {
		return gjson.ParseBytes(bytes.TrimSpace(payload))
	}
	if start := bytes.TrimSpace(payload); len(start) == 0 || start[0] == '"' {
		return gjson.Result{} // gjson would look for an object inside the string
	}
	return gjson.GetBytes(payload, p.query)
}
