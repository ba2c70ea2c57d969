package dataplane

import (
	"fmt"
	"strings"
)

// Pattern is the usual kind of Filter: levels, of which any may be a wildcard, and maybe a last one for all the rest.
type Pattern struct {
	separator, anyLevel string
	// levels are those before any wildcard for the rest.
	levels []string
	rest   bool
}

// ParsePattern reads a pattern in a protocol's own signs.
func ParsePattern(text, separator, anyLevel, anyRest string) (*Pattern, error) {
	p := &Pattern{separator: separator, anyLevel: anyLevel, levels: strings.Split(text, separator)}
	if last := len(p.levels) - 1; p.levels[last] == anyRest {
		p.levels, p.rest = p.levels[:last], true
	}
	for _, level := range p.levels {
		if level != anyLevel && strings.ContainsAny(level, anyLevel+anyRest) {
			return nil, fmt.Errorf("%s must fill a whole level, and %s the whole last level", anyLevel, anyRest)
		}
	}
	return p, nil
}

// Literal is the pattern that matches one text.
func Literal(text string) *Pattern {
	const never = "\xff" // not UTF-8
	return &Pattern{separator: never, anyLevel: never, levels: []string{text}}
}

// Match implements Filter. The rest may be empty.
func (p *Pattern) Match(topic string) bool {
	more := true
	for _, want := range p.levels {
		if !more {
			return false
		}
		var level string
		if level, topic, more = strings.Cut(topic, p.separator); want != level && want != p.anyLevel {
			return false
		}
	}
	return p.rest || !more
}

// Wildcards implements Filter.
func (p *Pattern) Wildcards() (levels int, rest bool) {
	for _, level := range p.levels {
		if level == p.anyLevel {
			levels++
		}
	}
	return levels, p.rest
}

// Capture implements Filter.
func (p *Pattern) Capture(topic string, n int) string {
	seen := 0
	for _, want := range p.levels {
		var level string
		level, topic, _ = strings.Cut(topic, p.separator)
		if want == p.anyLevel {
			if seen++; seen == n {
				return level
			}
		}
	}
	return topic
}

// StartsWithWildcard reports whether the first level may be anything.
func (p *Pattern) StartsWithWildcard() bool { return len(p.levels) == 0 || p.levels[0] == p.anyLevel }
