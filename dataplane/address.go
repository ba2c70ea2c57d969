package dataplane

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// address is a binding's address template. Values are put in once and never
// read again, so braces in a message stay text.
type address []addressPart

type addressPart struct {
	kind partKind
	// text is the literal, or the name between the braces.
	text string
	// capture is the argument of Filter.Capture.
	capture int
}

type partKind int

const (
	partLiteral partKind = iota
	partHeader
	partCapture
)

func parseAddress(template string) (address, error) {
	var parts address
	for rest := template; rest != ""; {
		literal, after, opened := strings.Cut(rest, "{")
		if literal != "" {
			parts = append(parts, addressPart{text: literal})
		}
		if !opened {
			break
		}
		name, after, closed := strings.Cut(after, "}")
		if !closed || name == "" || strings.Contains(name, "{") {
			return nil, errors.New("each { needs a name and a closing }, as in {mqtt.topic}")
		}
		part, err := parsePlaceholder(name)
		if err != nil {
			return nil, err
		}
		parts, rest = append(parts, part), after
	}
	return parts, nil
}

func parsePlaceholder(name string) (addressPart, error) {
	which, isCapture := strings.CutPrefix(name, "match.")
	if !isCapture {
		return addressPart{kind: partHeader, text: name}, nil
	}
	if which == "rest" {
		return addressPart{kind: partCapture, text: name}, nil
	}
	n, err := strconv.Atoi(which)
	if err != nil || n < 1 {
		return addressPart{}, fmt.Errorf("{%s} is not known: use {match.1}, {match.2}... or {match.rest}", name)
	}
	return addressPart{kind: partCapture, text: name, capture: n}, nil
}

// fixed reports whether the address is the same for every message.
func (a address) fixed() bool {
	return len(a) == 0 || len(a) == 1 && a[0].kind == partLiteral
}

const sampleValue = "x"

// sample is the address with a harmless word for each value, to check its literal text.
func (a address) sample() string {
	var b strings.Builder
	for _, part := range a {
		if part.kind == partLiteral {
			b.WriteString(part.text)
		} else {
			b.WriteString(sampleValue)
		}
	}
	return b.String()
}

// unmatched names a capture that the filter cannot supply, if there is one.
func (a address) unmatched(filter Filter) (string, bool) {
	for _, part := range a {
		if part.kind == partCapture && !captures(filter, part.capture) {
			return part.text, true
		}
	}
	return "", false
}

func captures(filter Filter, n int) bool {
	if filter == nil {
		return false
	}
	levels, rest := filter.Wildcards()
	return n == 0 && rest || n > 0 && n <= levels
}

// render fills the template from a message and the filter that its topic matched.
func (a address) render(m *Message, filter Filter) (string, error) {
	if len(a) == 1 {
		return a[0].value(m, filter)
	}
	rendered := make([]byte, 0, 128)
	for _, part := range a {
		value, err := part.value(m, filter)
		if err != nil {
			return "", err
		}
		rendered = append(rendered, value...)
	}
	return string(rendered), nil
}

func (p addressPart) value(m *Message, filter Filter) (string, error) {
	switch p.kind {
	case partHeader:
		value, ok := m.Header(p.text)
		if !ok {
			return "", fmt.Errorf("the address needs header %q, which the message lacks", p.text)
		}
		return value, nil
	case partCapture:
		if !captures(filter, p.capture) {
			return "", fmt.Errorf("the address needs {%s}, but the message's topic matches no filter with that wildcard", p.text)
		}
		return filter.Capture(m.Topic, p.capture), nil
	default:
		return p.text, nil
	}
}
