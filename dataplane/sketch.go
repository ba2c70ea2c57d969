package dataplane

import (
	"slices"
	"strings"
)

// A sketch stands for many topics: it is a topic in which these characters, which no filter may hold, mean any text.
const (
	// anyWord stays within one level, and anyTail may span several.
	anyWord, anyTail = "\x01", "\x02"
	// anyValue is a header's, which may span levels too.
	anyValue = "\x03"
	unknowns = anyWord + anyTail + anyValue
)

// pinCaptures makes a sketch of a topic that has been chosen, though its headers have not.
var pinCaptures = strings.NewReplacer(anyWord, "\x00", anyTail, "\x00")

// sketcher is a Filter that is, or embeds, a Pattern.
type sketcher interface {
	Filter
	narrow(sketch string) (string, bool)
}

// narrow gives a sketch of topics that both fit the given one and match the pattern.
func (p *Pattern) narrow(sketch string) (string, bool) {
	levels, ok := p.narrowLevels(strings.Split(sketch, p.separator), p.levels)
	return strings.Join(levels, p.separator), ok
}

func (p *Pattern) narrowLevels(have, want []string) ([]string, bool) {
	if len(have) == 0 || len(want) == 0 {
		return have, len(want) == 0 && (p.rest || len(have) == 0)
	}
	level := want[0]
	if level == p.anyLevel {
		level = strings.ReplaceAll(have[0], anyTail, anyWord)
	} else if !couldSpell(have[0], level) {
		return nil, false
	}
	var rest []string
	ok := false
	for _, long := range [...]string{anyTail, anyValue} {
		if strings.HasSuffix(have[0], long) {
			rest, ok = p.narrowLevels(slices.Concat([]string{long}, have[1:]), want[1:])
		}
	}
	if !ok {
		rest, ok = p.narrowLevels(have[1:], want[1:])
	}
	return slices.Concat([]string{level}, rest), ok
}

func couldSpell(sketch, word string) bool {
	first, last := strings.IndexAny(sketch, unknowns), strings.LastIndexAny(sketch, unknowns)
	if first < 0 {
		return sketch == word
	}
	after, begins := strings.CutPrefix(word, sketch[:first])
	return begins && strings.HasSuffix(after, sketch[last+1:])
}
