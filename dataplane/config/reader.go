package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Limits of a document once its aliases are expanded.
const (
	maxDepth         = 64
	maxKeyBytes      = 1024
	maxValues        = 500_000
	maxExpandedBytes = 4 * MaxDocumentBytes
)

// reader builds a tree from text, within the limits.
type reader struct {
	problems      problemList
	values, bytes int
	stopped       bool
}

func (r *reader) refuse(at position, message string) { r.problems.add(at, "", message) }

// admit counts one value against the limits, and reports whether to go on.
func (r *reader) admit(at position, depth, size int) bool {
	r.values++
	r.bytes += size
	switch {
	case r.stopped:
		return false
	case depth > maxDepth:
		r.refuse(at, fmt.Sprintf("values are nested more than %d deep, or an alias contains itself", maxDepth))
	case r.values > maxValues || r.bytes > maxExpandedBytes:
		r.refuse(at, fmt.Sprintf("the document holds more than %d values or %d MiB once its aliases are expanded", maxValues, maxExpandedBytes>>20))
	default:
		return true
	}
	r.stopped = true
	return false
}

// checkKeys refuses repeated keys, and records the line of each key.
func (r *reader) checkKeys(pairs []pair, lines map[string]int) {
	for _, p := range pairs {
		if len(p.key) > maxKeyBytes {
			r.refuse(p.position, fmt.Sprintf("a key is longer than the limit of %d bytes", maxKeyBytes))
		}
		if first, repeated := lines[p.key]; repeated {
			r.refuse(p.position, fmt.Sprintf("the key %q is already set on line %d; keep one of them", shownKey(p.key), first))
			continue
		}
		lines[p.key] = p.line
	}
}

func (r *reader) readYAML(text []byte) *node {
	var root *node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root
		}
		if err != nil {
			r.refuse(explainSyntax(err, text))
			return nil
		}
		// A stray "---" makes an empty document, which hides nothing.
		if next := r.fromYAML(document.Content[0], 0); !next.absent() {
			if root != nil {
				r.refuse(position{document.Line, document.Column}, "a second YAML document starts here; remove the --- and merge the two")
				return nil
			}
			root = next
		}
		if r.stopped {
			return nil
		}
	}
}

var (
	syntaxError    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor  = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	tabIndentation = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
)

const noBreakSpaceHint = "a no-break space (U+00A0) stands where a plain space belongs; retype it"

// slips are what saving or pasting leaves in a file, and a parser reports obscurely.
var slips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`\x00`), "the text holds NUL bytes; save the file as UTF-8"},
	{regexp.MustCompile("(?m)^```"), "the text holds a Markdown fence; remove the ``` lines"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "comments start with #, not with a slash"},
	{regexp.MustCompile(`(?m)(^ *-?|:)\x{A0}`), noBreakSpaceHint},
}

// explainSyntax locates a parser's error and adds the likely fix.
func explainSyntax(err error, text []byte) (position, string) {
	lineAt := func(offset int) position { return position{line: 1 + bytes.Count(text[:offset], []byte("\n"))} }
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // the parser does not name the first line
	at, message := position{line: max(1, line)}, parts[2]

	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		// The name is left out: it may be a password that starts with *.
		return lineAt(max(0, bytes.Index(text, []byte("*"+anchor[1])))),
			"an alias names no anchor; define the anchor above it, or quote a value that starts with *"
	}
	for _, slip := range slips {
		if found := slip.pattern.FindIndex(text); found != nil {
			return lineAt(found[0]), slip.message
		}
	}
	switch tab := tabIndentation.FindIndex(text); {
	case strings.Contains(message, "expected ','"):
		message += "; close the bracket, and inside [ ] or { } quote any value that holds ${...}"
	case tab != nil && (strings.Contains(message, "tab") || lineAt(tab[0]) == at):
		at, message = lineAt(tab[0]), "a tab is used for indentation; indent with spaces"
	default:
		message += "; check the indentation near this line, and quote values that hold punctuation"
	}
	return at, "malformed YAML or JSON: " + message
}

func (r *reader) fromYAML(y *yaml.Node, depth int) *node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	n := &node{position: position{y.Line, y.Column}}
	if !r.admit(n.position, depth, len(y.Value)) {
		return n
	}
	tag := y.ShortTag()
	switch tag {
	case "!!null":
		if y.Anchor != "" {
			r.refuse(n.position, "an anchor has no value; quote a value that starts with &")
		}
		return n
	case "!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!merge", "!!seq", "!!map":
	default:
		r.refuse(n.position, "YAML tags are not supported; quote a value that starts with !")
		return n
	}

	switch y.Kind {
	case yaml.SequenceNode:
		n.kind, n.items = listNode, make([]*node, 0, len(y.Content))
		for i := 0; i < len(y.Content) && !r.stopped; i++ {
			n.items = append(n.items, r.fromYAML(y.Content[i], depth+1))
		}
	case yaml.MappingNode:
		n.kind, n.pairs = mapNode, r.pairsFromYAML(y.Content, depth+1)
	default:
		n.kind, n.text = scalarKind(tag, y.Value), y.Value
	}
	return n
}

// scalarKind keeps as text what JSON cannot spell, such as 007, so that no digit is lost.
func scalarKind(tag, text string) nodeKind {
	switch {
	case tag == "!!bool" && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		return boolNode
	case (tag == "!!int" || tag == "!!float") && jsonNumber.MatchString(text):
		return numberNode
	default:
		return stringNode
	}
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

func (r *reader) pairsFromYAML(content []*yaml.Node, depth int) []pair {
	pairs := make([]pair, 0, len(content)/2)
	var merged []*node
	for i := 0; i < len(content) && !r.stopped; i += 2 {
		key, value := content[i], r.fromYAML(content[i+1], depth)
		at := position{key.Line, key.Column}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		r.bytes += len(key.Value)
		switch {
		case key.Kind != yaml.ScalarNode:
			r.refuse(at, "a key must be text; quote a value that starts with { or [")
		case key.Tag != "!!merge":
			pairs = append(pairs, pair{at, key.Value, value})
		case value.kind == listNode:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}

	lines := map[string]int{}
	r.checkKeys(pairs, lines)
	// A mapping's own keys win over merged ones, and earlier merges over later.
	for _, source := range merged {
		if source.kind != mapNode && !r.stopped {
			r.refuse(source.position, "<< merges a mapping or a list of mappings")
		}
		for _, p := range source.pairs {
			if _, taken := lines[p.key]; !taken {
				lines[p.key] = p.line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

// jsonTokens yields the tokens of valid JSON with their positions.
type jsonTokens struct {
	decoder *json.Decoder
	text    []byte
	offset  int
	at      position
}

func (t *jsonTokens) next() (json.Token, position) {
	start := int(t.decoder.InputOffset())
	start = len(t.text) - len(bytes.TrimLeft(t.text[start:], " \t\r\n,:"))
	for _, c := range t.text[t.offset:start] {
		if c == '\n' {
			t.at = position{t.at.line + 1, 1}
		} else if utf8.RuneStart(c) {
			t.at.column++
		}
	}
	t.offset = start
	token, _ := t.decoder.Token() // the text is known to be valid
	return token, t.at
}

func (r *reader) readJSON(text []byte) *node {
	tokens := jsonTokens{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, at: position{1, 1}}
	tokens.decoder.UseNumber()
	return r.fromJSON(&tokens, 0)
}

func (r *reader) fromJSON(tokens *jsonTokens, depth int) *node {
	token, at := tokens.next()
	n := &node{position: at}
	if !r.admit(at, depth, 0) {
		return n
	}
	switch token := token.(type) {
	case string:
		n.kind, n.text = stringNode, token
	case json.Number:
		n.kind, n.text = numberNode, string(token)
	case bool:
		n.kind, n.text = boolNode, strconv.FormatBool(token)
	case json.Delim:
		if n.kind = listNode; token == '{' {
			n.kind = mapNode
		}
		for !r.stopped && tokens.decoder.More() {
			if n.kind == listNode {
				n.items = append(n.items, r.fromJSON(tokens, depth+1))
				continue
			}
			key, at := tokens.next()
			n.pairs = append(n.pairs, pair{at, key.(string), r.fromJSON(tokens, depth+1)})
		}
		tokens.next()
		r.checkKeys(n.pairs, map[string]int{})
	}
	return n
}
