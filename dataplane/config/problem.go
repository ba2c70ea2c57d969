package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one fault of a document. Line and Column start at 1, and are 0 when unknown.
type Problem struct {
	File          string
	Line, Column  int
	Path, Message string
	// Local marks a fault in building that another member may not have, such as a missing file.
	Local bool
}

// Error formats the problem as file:line:column: path: message.
func (p Problem) Error() string {
	place := p.File
	if p.Line > 0 {
		place = cmp.Or(place, "config") + ":" + strconv.Itoa(p.Line)
		if p.Column > 0 {
			place += ":" + strconv.Itoa(p.Column)
		}
	}
	return strings.Join(slices.DeleteFunc([]string{place, p.Path, p.Message}, func(s string) bool { return s == "" }), ": ")
}

const unknownKeyText = "unknown key "

// UnknownKey reports whether the fault is a key that the format does not have.
func (p Problem) UnknownKey() bool { return strings.HasPrefix(p.Message, unknownKeyText) }

// Problems is every fault of a document, in file order.
type Problems []Problem

// Error gives one line to each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// maxProblems bounds the time and the reply that a hopeless document costs.
const maxProblems = 200

type problemList struct {
	file      string
	list      Problems
	truncated bool
}

// full reports whether further problems are dropped; asking means that there is one.
func (l *problemList) full() bool {
	l.truncated = len(l.list) >= maxProblems
	return l.truncated
}

func (l *problemList) add(at position, path, message string) {
	if l.full() {
		return
	}
	// A fault inside an anchor is met again at each alias.
	if p := newProblem(l.file, at, path, message); !slices.Contains(l.list, p) {
		l.list = append(l.list, p)
	}
}

func (l *problemList) err() error {
	if len(l.list) == 0 {
		return nil
	}
	slices.SortStableFunc(l.list, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	if l.truncated {
		return append(l.list, Problem{File: l.file, Message: fmt.Sprintf("there are more problems than these %d", maxProblems)})
	}
	return l.list
}

func newProblem(file string, at position, path, message string) Problem {
	return Problem{File: file, Line: at.line, Column: at.column, Path: clip(path, 300), Message: printable(message)}
}

// printable escapes what would steer a terminal or forge a log line.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// shownKey cuts the value off a key such as "password:abc", which lacks a space.
func shownKey(key string) string {
	if i := strings.IndexAny(key, ":= "); i >= 0 {
		key = key[:i+1] + "..."
	}
	return clip(key, 80)
}

// nearest returns the candidate that word is most likely a slip for, or "".
func nearest(word string, candidates []string) string {
	if len(word) > maxIDLength {
		return ""
	}
	word = strings.ToLower(word)
	best, limit := "", min(max(2, len(word)/3), len(word)-1, 5)
	for _, candidate := range candidates {
		if max(len(candidate)-len(word), len(word)-len(candidate)) > limit {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance <= limit {
			best, limit = candidate, distance-1
		}
	}
	return best
}

// suggest names the nearest of the known names, or else lists them.
func suggest(word, what string, known []string) safe {
	const searched = 5000
	if near := nearest(word, known[:min(len(known), searched)]); near != "" {
		return safe(fmt.Sprintf("did you mean %q?", near))
	}
	return listed(what, known)
}

func listed(what string, known []string) safe {
	if len(known) == 0 {
		return safe("there are no " + what)
	}
	const shown = 30
	list := clip(strings.Join(known[:min(len(known), shown)], ", "), 1000)
	if len(known) > shown {
		list += fmt.Sprintf(" and %d more", len(known)-shown)
	}
	return safe("known " + what + ": " + list)
}
