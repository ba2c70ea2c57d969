// Package match tests messages against the conditions of resolvers and filters.
package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Fields are the parts of a message other than its payload.
type Fields interface {
	SubjectOrTopic() string
	Header(name string) (string, bool)
}

// Matcher holds conditions that must all be true. It is safe for concurrent use.
type Matcher struct {
	envelope, payload []condition
}

type condition struct {
	field Field
	holds predicate
}

// Compile prepares conditions. None at all match every message.
func Compile(conditions []config.Condition) (*Matcher, error) {
	m := new(Matcher)
	for i, c := range conditions {
		if err := m.add(c); err != nil {
			return nil, fmt.Errorf("condition %d: %w", i+1, err)
		}
	}
	return m, nil
}

func (m *Matcher) add(c config.Condition) error {
	holds, err := compilePredicate(c.Operator, c.Value.Data)
	if err != nil {
		return err
	}
	field, err := ParseField(c.Field)
	if field.path != nil {
		m.payload = append(m.payload, condition{field, holds})
	} else {
		m.envelope = append(m.envelope, condition{field, holds})
	}
	return err
}

// Match reports whether every condition holds. A payload that is not JSON meets no condition on the payload.
func (m *Matcher) Match(fields Fields, payload []byte) bool {
	matched, _ := m.Test(fields, payload, new(Document))
	return matched
}

// Test is Match, with an error when the answer depends on a payload that cannot
// be read. It loads the payload into the document only if all else holds.
func (m *Matcher) Test(fields Fields, payload []byte, document *Document) (bool, error) {
	fails := func(c condition) bool { return !c.holds(c.field.Get(fields, document)) }
	if slices.ContainsFunc(m.envelope, fails) {
		return false, nil
	}
	if len(m.payload) > 0 {
		if err := document.Load(payload); err != nil {
			return false, err
		}
	}
	return !slices.ContainsFunc(m.payload, fails), nil
}

// Field names a header, a value in the payload or, when it is zero, the subject.
type Field struct {
	header string
	path   *Path
}

// ParseField reads subject, a JSON path, header.NAME or a bare NAME.
func ParseField(text string) (Field, error) {
	switch header := strings.TrimPrefix(text, "header."); {
	case text == "subject":
		return Field{}, nil
	case strings.HasPrefix(text, "$"):
		path, err := ParsePath(text)
		return Field{path: &path}, err
	case header == "":
		return Field{}, errors.New("the field names no header")
	default:
		return Field{header: header}, nil
	}
}

// Get reads the field. A subject or header comes as a string with no Raw.
func (f Field) Get(fields Fields, payload *Document) gjson.Result {
	switch {
	case f.path != nil:
		return payload.Get(*f.path)
	case f.header == "":
		return gjson.Result{Type: gjson.String, Str: fields.SubjectOrTopic()}
	}
	if value, ok := fields.Header(f.header); ok {
		return gjson.Result{Type: gjson.String, Str: value}
	}
	return gjson.Result{}
}
