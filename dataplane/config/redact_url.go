package config

import (
	"regexp"
	"slices"
	"strings"
)

// span is a part of a text. The zero span is no part.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

func (s span) replace(text, with string) string {
	if s == (span{}) {
		return text
	}
	return text[:s.start] + with + text[s.end:]
}

// urlSecrets locates the parts of a URL that may hold credentials, last first.
func urlSecrets(text string) (parts [2]span) {
	query, userinfo := findQuery(text), findUserinfo(text)
	if query != (span{}) && (userinfo.end >= query.start) {
		// A password with a ? cannot be told from a query with an @.
		return [2]span{{0, len(text)}}
	}
	return [2]span{query, userinfo}
}

// redactURL hides the userinfo and the query of a URL, unless they are references.
func redactURL(text string) string {
	shown := text
	for _, part := range urlSecrets(text) {
		shown = part.replace(shown, RedactedText)
	}
	if _, err := splitReferences(shown); err != nil && shown != text {
		return RedactedText // half a reference is left, which would not be valid
	}
	return shown
}

// restoreURL puts each secret part of stored where text has RedactedText as that same part.
func restoreURL(text, stored string) string {
	secrets := urlSecrets(stored)
	if secrets[0].of(stored) == stored {
		return text // its parts cannot be told apart
	}
	for i, part := range urlSecrets(text) {
		if part.of(text) == RedactedText && secrets[i] != (span{}) {
			text = part.replace(text, secrets[i].of(stored))
		}
	}
	return text
}

// findUserinfo reaches to the last @, since passwords are often pasted unescaped.
func findUserinfo(text string) span {
	found := span{strings.Index(text, "://") + len("://"), strings.LastIndexByte(text, '@')}
	if found.start < len("://") || found.end <= found.start {
		return span{}
	}
	segments, err := splitReferences(found.of(text))
	if err == nil && !slices.ContainsFunc(segments, func(s segment) bool { return s.text != "" && (s.text != ":" || s.isReference()) }) {
		return span{}
	}
	return found
}

var (
	// upToQuery starts with a scheme, or with a reference that may yield one.
	upToQuery = regexp.MustCompile(`^\s*(?:[\w+.-]+://|[\w+.-]*\$\{)[^?]*\?`)
	// referredQuery has only values that are one reference each, with no default.
	referredQuery = regexp.MustCompile(`^(?:(?:[\w.-]+=)?\$\{(?:\w+|file:[^{}]+)\}(?:&|$))*$`)
)

// findQuery takes the whole query, since no name marks the parameter that is a token.
func findQuery(text string) span {
	if !strings.Contains(text, "?") {
		return span{} // asked of every value, and the patterns are slow
	}
	before := upToQuery.FindString(text)
	if before == "" || referredQuery.MatchString(text[len(before):]) {
		return span{}
	}
	found := span{len(before), len(text)}
	if _, err := splitReferences(before); err != nil && strings.HasSuffix(text, "}") {
		found.end-- // the URL is a reference's default, which must stay closed
	}
	if found.start == found.end {
		return span{}
	}
	return found
}
