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
	envelope []envelopeCondition
	payload  []payloadCondition
}

type envelopeCondition struct {
	header string // empty for the subject
	holds  predicate
}

type payloadCondition struct {
	path  Path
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
	switch header := strings.TrimPrefix(c.Field, "header."); {
	case c.Field == "subject":
		m.envelope = append(m.envelope, envelopeCondition{holds: holds})
	case strings.HasPrefix(c.Field, "$"):
		path, err := ParsePath(c.Field)
		if err != nil {
			return err
		}
		m.payload = append(m.payload, payloadCondition{path, holds})
	case header == "":
		return errors.New("the field names no header")
	default:
		m.envelope = append(m.envelope, envelopeCondition{header, holds})
	}
	return nil
}

// Match reports whether every condition holds. A payload that is not JSON meets no condition on the payload.
func (m *Matcher) Match(fields Fields, payload []byte) bool {
	matched, _ := m.Test(fields, payload)
	return matched
}

// Test is Match, with the error of CheckJSON when the answer depends on a
// payload that cannot be read. It looks at the payload only if all else holds.
func (m *Matcher) Test(fields Fields, payload []byte) (bool, error) {
	for _, c := range m.envelope {
		if !c.holds(c.read(fields)) {
			return false, nil
		}
	}
	if !m.ReadsPayload() {
		return true, nil
	}
	if err := CheckJSON(payload); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(m.payload, func(c payloadCondition) bool { return !c.holds(c.path.Get(payload)) }), nil
}

// ReadsPayload reports whether any condition is on the payload.
func (m *Matcher) ReadsPayload() bool { return len(m.payload) > 0 }

func (c envelopeCondition) read(fields Fields) gjson.Result {
	if c.header == "" {
		subject := fields.SubjectOrTopic()
		return gjson.Result{Type: gjson.String, Str: subject}
	}
	if value, ok := fields.Header(c.header); ok {
		return gjson.Result{Type: gjson.String, Str: value}
	}
	return gjson.Result{}
}
