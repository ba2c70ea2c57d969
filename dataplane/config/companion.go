package config

import (
	"reflect"
	"strings"
)

// Verbatim is a single value as it is written, or a list or mapping as JSON with its keys in order.
type Verbatim string

var verbatimType = reflect.TypeFor[Verbatim]()

func verbatim(n *node) string {
	if n.scalar() {
		return n.text
	}
	return string(n.appendJSON(nil))
}

// Decode reads a file that goes with a config into a tagged struct, with the
// config's syntax, limits and messages. It has no references: ${ is text.
// The error is a Problems.
func Decode[Struct any](name string, data []byte) (*Struct, error) {
	target := new(Struct)
	v := reflect.ValueOf(target).Elem()
	document, err := parseMapping(name, data, strings.Join(schemaOf(v.Type()).keys, ", "))
	if err != nil {
		return nil, err
	}
	d := document.newDecoder(Catalog{})
	d.literal = true
	d.block(document.root, v, newPath(""), false)
	return target, d.problems.err()
}
