package config

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// source ties a Config to its document, so that a message can say where a value
// is and keep private values out.
type source struct {
	document *Document
	private  []privateValue
}

// privateValue is text that came from a reference, a secret field or a URL's userinfo or query.
type privateValue struct{ path, text string }

// Problem reports a fault of the value at path, such as routes[2].policy.ack_after.
// Private values among args are redacted; format must hold none.
func (c *Config) Problem(path, format string, args ...any) Problem {
	if c.source == nil {
		return newProblem("", position{}, path, fmt.Sprintf(format, args...))
	}
	_, at := c.source.document.root.find(path)
	return newProblem(c.source.document.name, at, path, c.source.sprintf(path, format, args))
}

// safe is a message argument that is known to hold nothing private.
type safe string

// scrubbed stands in for an argument under any verb.
type scrubbed string

func (s scrubbed) Format(f fmt.State, verb rune) {
	if verb == 'q' && s != RedactedText {
		s = scrubbed(strconv.Quote(string(s)))
	}
	_, _ = io.WriteString(f, string(s))
}

func (s *source) sprintf(path, format string, args []any) string {
	clean := make([]any, len(args))
	for i, arg := range args {
		clean[i] = arg
		if _, ok := arg.(safe); ok {
			continue
		}
		text := fmt.Sprint(arg)
		_, isError := arg.(error)
		if shown := clip(s.scrub(path, text, isError), 400); shown != text {
			clean[i] = scrubbed(shown)
		}
	}
	return fmt.Sprintf(strings.ReplaceAll(format, "%w", "%v"), clean...)
}

var quotation = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`")

// scrub removes private values from text that will be said about path.
func (s *source) scrub(path, text string, isError bool) string {
	// Shorter text matches by chance, so it is hidden only where it is the subject.
	const distinctive = 4
	entry, _, _ := strings.Cut(path, ".")
	for _, private := range s.private {
		own := private.path == path || parentPath(private.path) == path
		related := strings.HasPrefix(private.path, entry)
		if related && text != "" && (text == private.text ||
			(own || len(text) >= distinctive) && strings.Contains(private.text, text)) {
			return RedactedText
		}
		if own && isError {
			// Parsers quote the piece of their input that they stopped at.
			text = quotation.ReplaceAllLiteralString(text, RedactedText)
		}
		if own || len(private.text) >= distinctive {
			text = strings.ReplaceAll(text, private.text, RedactedText)
		}
	}
	return redactURL(text)
}
