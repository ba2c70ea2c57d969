package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxDocumentBytes is the size of the largest document.
const MaxDocumentBytes = 4 << 20

// Document is a parsed config whose references are unresolved. It never
// changes, and is safe for concurrent use.
type Document struct {
	name string
	text []byte // nil for a document that was derived from another
	root *node
}

// Parse reads a YAML or JSON document. Name is the file that problems cite. The
// error is a Problems.
func Parse(name string, data []byte) (*Document, error) {
	return parseMapping(name, data, "bridge and routes")
}

// parseMapping names keys to whoever wrote no mapping.
func parseMapping(name string, data []byte, keys string) (*Document, error) {
	if err := checkSize(name, data); err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		line := 1 + bytes.Count(text, []byte("\n"))
		return nil, Problems{{File: name, Line: line, Message: "the text is not valid UTF-8; save the file as UTF-8"}}
	}
	// Members parse the converted text, which can be longer than UTF-16.
	if err := checkSize(name, text); err != nil {
		return nil, err
	}

	r := reader{problems: problemList{file: name}}
	var root *node
	// YAML parsers refuse some JSON, such as escaped surrogate pairs.
	if json.Valid(text) {
		root = r.readJSON(text)
	} else {
		root = r.readYAML(text)
	}
	if err := r.problems.err(); err != nil {
		return nil, err
	}
	switch {
	case root.absent():
		return nil, Problems{{File: name, Message: "the document is empty; it must be a mapping with keys such as " + keys}}
	case root.kind != mapNode:
		r.refuse(root.position, fmt.Sprintf("the document is %s; it must be a mapping with keys such as %s", root.kind, keys))
		return nil, r.problems.err()
	}
	return &Document{name: name, text: text, root: root}, nil
}

// Named is the same document, cited by another name.
func (d *Document) Named(name string) *Document { return &Document{name, d.text, d.root} }

func checkSize(name string, text []byte) error {
	if len(text) > MaxDocumentBytes {
		return Problems{{File: name, Message: fmt.Sprintf(
			"the document is larger than the limit of %d MiB; move large values out with ${file:/path}", MaxDocumentBytes>>20)}}
	}
	return nil
}

// Bytes returns the document's text in UTF-8, with its comments and line
// numbers. The caller must not change it.
func (d *Document) Bytes() []byte {
	if d.text != nil {
		return d.text
	}
	text, err := d.YAML()
	if err != nil {
		panic(fmt.Sprintf("config: a parsed tree cannot be written: %v", err))
	}
	return text
}

// YAML writes the document afresh, with aliases expanded and no comments.
// Secrets are included unless the document came from Redacted.
func (d *Document) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(d.root.toYAML()); err != nil {
		return nil, fmt.Errorf("write the config as YAML: %w", err)
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("write the config as YAML: %w", err)
	}
	return out.Bytes(), nil
}

func (n *node) toYAML() *yaml.Node {
	switch n.kind {
	case nullNode:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case stringNode:
		return yamlString(n.text)
	case listNode:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range n.items {
			list.Content = append(list.Content, item.toYAML())
		}
		return list
	case mapNode:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, p := range n.pairs {
			mapping.Content = append(mapping.Content, yamlString(p.key), p.value.toYAML())
		}
		return mapping
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.text}
	}
}

func yamlString(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// The encoder's block scalars can lose leading space, and it leaves << bare.
	if text == "<<" || strings.ContainsFunc(text, isUnprintable) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// MarshalJSON writes the document with its keys in their order. Secrets are
// included unless the document came from Redacted.
func (d *Document) MarshalJSON() ([]byte, error) { return d.root.appendJSON(nil), nil }

func (n *node) appendJSON(out []byte) []byte {
	switch n.kind {
	case nullNode:
		return append(out, "null"...)
	case stringNode:
		return appendJSONString(out, n.text)
	case boolNode:
		return append(out, strings.ToLower(n.text)...)
	case listNode:
		out = append(out, '[')
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case mapNode:
		out = append(out, '{')
		for i, p := range n.pairs {
			if i > 0 {
				out = append(out, ',')
			}
			out = p.value.appendJSON(append(appendJSONString(out, p.key), ':'))
		}
		return append(out, '}')
	default:
		return append(out, n.text...)
	}
}

func appendJSONString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(out, quoted...)
}
