// Package cases runs sample messages through a built config, offline, and
// compares what its routes make of them with what is expected.
package cases

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Fate is where a message ends.
type Fate string

// The fates. A message that a filter discards is Filtered, unless the route dead-letters those.
const (
	Sent         Fate = "sent"
	Filtered     Fate = "filtered"
	Dropped      Fate = "dropped"
	DeadLettered Fate = "dead_lettered"
	Unrouted     Fate = "unrouted"
)

// Case is one message and what should become of it.
type Case struct {
	Name string `yaml:"name" required:"true"`
	// Route may be left out unless several take the topic.
	Route   string  `yaml:"route"`
	Message Message `yaml:"message" required:"true"`
	Expect  Expect  `yaml:"expect" required:"true"`
}

// Message is a message as a receiver would get it.
type Message struct {
	Topic   string            `yaml:"topic" required:"true"`
	Subject string            `yaml:"subject"`
	Headers map[string]string `yaml:"headers"`
	QoS     byte              `yaml:"qos" default:"1" max:"2"`
	Retain  bool              `yaml:"retain"`
	Body
}

// Body is a payload in one of two spellings, or none.
type Body struct {
	Payload *config.Verbatim `yaml:"payload"`
	Base64  *string          `yaml:"payload_base64"`
}

// Expect is what is checked. What it leaves out is not.
type Expect struct {
	Outcome Fate `yaml:"outcome" default:"sent" enum:"sent,filtered,dropped,dead_lettered,unrouted"`
	// Error is a part of the failure's text.
	Error string `yaml:"error"`
	// Sends, unless nil, lists every send, in the order of the route's bindings.
	Sends *[]ExpectSend `yaml:"sends"`
}

// ExpectSend is what is checked of one send.
type ExpectSend struct {
	Binding        string            `yaml:"binding"`
	Address        string            `yaml:"address"`
	Headers        map[string]string `yaml:"headers"`
	WithoutHeaders []string          `yaml:"without_headers"`
	Body
}

// Result is how a case went.
type Result struct {
	Name   string `json:"name"`
	Route  string `json:"route,omitempty"`
	Passed bool   `json:"passed"`
	// Outcome is empty for a case that could not be run.
	Outcome  Fate     `json:"outcome,omitempty"`
	Failures []string `json:"failures,omitempty"`
}

// Read parses a file of cases. The error is a config.Problems.
func Read(name string, data []byte) ([]Case, error) {
	file, err := config.Decode[struct {
		Cases []Case `yaml:"cases" required:"true"`
	}](name, data)
	if err != nil {
		return nil, err
	}
	return file.Cases, nil
}

// Run tries the case on a plan.
func (c Case) Run(plan *dataplane.Plan) Result {
	result := Result{Name: c.Name}
	route, outcome, err := c.try(plan)
	if result.Route = route; err != nil {
		result.Failures = []string{err.Error()}
		return result
	}
	result.Outcome = fateOf(outcome)
	result.Failures = c.Expect.compare(result.Outcome, outcome)
	result.Passed = len(result.Failures) == 0
	return result
}

// try returns an empty outcome for a message that the route would never get.
func (c Case) try(plan *dataplane.Plan) (route string, _ dataplane.Outcome, _ error) {
	m := dataplane.Message{Topic: c.Message.Topic, Subject: c.Message.Subject, QoS: c.Message.QoS, Retain: c.Message.Retain}
	for _, name := range slices.Sorted(maps.Keys(c.Message.Headers)) {
		m.Headers = append(m.Headers, dataplane.Header{Name: name, Value: c.Message.Headers[name]})
	}
	var err error
	if m.Payload, _, err = c.Message.bytes(); err != nil {
		return "", dataplane.Outcome{}, fmt.Errorf("message: %w", err)
	}

	route, takers := c.Route, plan.RoutesFor(m.Topic)
	switch {
	case route == "" && len(takers) > 1:
		err = fmt.Errorf("the routes %s all take this topic: name one with route", strings.Join(takers, ", "))
	case route == "" && len(takers) == 1:
		route = takers[0]
	case route != "" && !slices.ContainsFunc(plan.Config().Routes, func(r config.Route) bool { return r.ID == route }):
		err = fmt.Errorf("the config has no route %q", route)
	}
	if err != nil || !slices.Contains(takers, route) {
		return route, dataplane.Outcome{}, err
	}
	outcome, err := plan.Try(route, m)
	return route, outcome, err
}

func fateOf(outcome dataplane.Outcome) Fate {
	switch {
	case outcome.Failure == nil && len(outcome.Sends) == 0:
		return Unrouted
	case outcome.Failure == nil:
		return Sent
	case !outcome.Dropped:
		return DeadLettered
	case outcome.Failure.Category == dataplane.CategoryFiltered:
		return Filtered
	default:
		return Dropped
	}
}

func (b Body) bytes() (payload []byte, given bool, err error) {
	switch {
	case b.Payload != nil && b.Base64 != nil:
		return nil, true, errors.New("give payload or payload_base64, not both")
	case b.Payload != nil:
		return []byte(*b.Payload), true, nil
	case b.Base64 != nil:
		if payload, err = base64.StdEncoding.DecodeString(*b.Base64); err != nil {
			err = fmt.Errorf("payload_base64: %w", err)
		}
		return payload, true, err
	}
	return nil, false, nil
}
