package config

import (
	"strconv"
	"strings"
)

type nodeKind uint8

const (
	nullNode nodeKind = iota
	stringNode
	numberNode // its text is a JSON number
	boolNode
	listNode
	mapNode
)

func (k nodeKind) String() string {
	return [...]string{"nothing", "text", "a number", "a boolean", "a list", "a mapping"}[k]
}

type position struct{ line, column int }

// node is one value of a document. Aliases and merge keys are expanded, so each
// node has one path. A tree is never changed once built. Methods accept nil,
// which is an absent value.
type node struct {
	position
	kind  nodeKind
	text  string // a scalar as it was written
	items []*node
	pairs []pair
}

type pair struct {
	position
	key   string
	value *node
}

func (n *node) absent() bool { return n == nil || n.kind == nullNode }

func (n *node) scalar() bool { return !n.absent() && n.kind != listNode && n.kind != mapNode }

func (n *node) pair(key string) *pair {
	if n != nil {
		for i := range n.pairs {
			if n.pairs[i].key == key {
				return &n.pairs[i]
			}
		}
	}
	return nil
}

func (n *node) get(key string) *node {
	if p := n.pair(key); p != nil {
		return p.value
	}
	return nil
}

func (n *node) item(i int) *node {
	if n == nil || i < 0 || i >= len(n.items) {
		return nil
	}
	return n.items[i]
}

// find returns the value at path, or nil, and the position of the deepest part
// of the path that the document has.
func (n *node) find(path string) (*node, position) {
	at := n.position
	for path != "" && n != nil {
		var step string
		step, path = cutStep(path)
		if n.kind == listNode {
			i, err := strconv.Atoi(step)
			if err != nil {
				return nil, at
			}
			if n = n.item(i); n != nil {
				at = n.position
			}
			continue
		}
		p := n.pair(step)
		if p == nil {
			return nil, at
		}
		if n, at = p.value, p.position; n.scalar() {
			at = n.position
		}
	}
	return n, at
}

// cutStep splits the first key or index off a path such as a.b[2]["c.d"].
func cutStep(path string) (step, rest string) {
	if inner, ok := strings.CutPrefix(path, "["); ok {
		if quoted, err := strconv.QuotedPrefix(inner); err == nil {
			step, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			return step, strings.TrimPrefix(inner[len(quoted):], "]")
		}
		step, rest, _ = strings.Cut(inner, "]")
		return step, rest
	}
	path = strings.TrimPrefix(path, ".")
	if i := strings.IndexAny(path, ".["); i >= 0 {
		return path[:i], path[i:]
	}
	return path, ""
}

// keyPath is a path under construction. Extending one reuses its array, so it
// is valid only until a sibling is built; what is kept is kept as a string.
type keyPath []byte

func newPath(start string) keyPath { return append(make(keyPath, 0, 128), start...) }

func (p keyPath) key(key string) keyPath {
	if !isWord(key) {
		return append(strconv.AppendQuote(append(p, '['), key), ']')
	}
	if len(p) > 0 {
		p = append(p, '.')
	}
	return append(p, key...)
}

func (p keyPath) index(i int) keyPath {
	return append(strconv.AppendInt(append(p, '['), int64(i), 10), ']')
}

// id names a list's entry by its id.
func (p keyPath) id(id string) keyPath {
	if strings.ContainsAny(id, `[]"`) {
		id = strconv.Quote(id)
	}
	return append(append(append(p, '['), id...), ']')
}

func isWord(s string) bool {
	for _, c := range []byte(s) {
		if c != '_' && c != '-' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return false
		}
	}
	return s != ""
}

func joinPath(base, relative string) string {
	if base == "" || relative == "" || relative[0] == '[' {
		return base + relative
	}
	return base + "." + relative
}

func indexed(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }

// parentPath drops the last step of a path.
func parentPath(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }
