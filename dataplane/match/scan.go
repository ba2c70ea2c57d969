package match

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// MaxDepth is the deepest nesting of JSON that is read.
const MaxDepth = 128

// The faults of a payload. Neither quotes it.
var (
	ErrNotJSON = errors.New("the payload is not valid JSON")
	ErrTooDeep = fmt.Errorf("the payload's JSON is nested more than %d levels deep", MaxDepth)
)

// Passes over the payload are most of what processing costs, and gjson would
// make one to validate and another for each lookup. So scan validates, bounds
// the depth and finds the top-level keys all at once. Each skip function takes
// an offset and returns the one after what it skipped, or invalid.

const invalid = -1

// scan appends the offset of each key of a top-level object.
func scan(b []byte, keys []uint32) ([]uint32, error) {
	var closers [MaxDepth]byte
	depth, i := 0, skipSpace(b, 0)
	for {
		if depth > 0 && closers[depth-1] == '}' {
			if depth == 1 {
				keys = append(keys, uint32(i))
			}
			i = skipKey(b, i)
		}
		if i == invalid || i == len(b) {
			return nil, ErrNotJSON
		}
		if c := b[i]; c == '{' || c == '[' {
			if depth == MaxDepth {
				return nil, ErrTooDeep
			}
			closers[depth] = c + 2 // in ASCII, each closer is two after its opener
			depth++
			if i = skipSpace(b, i+1); !at(b, i, c+2) {
				continue
			}
		} else if i = skipScalar(b, i); i == invalid {
			return nil, ErrNotJSON
		}
		for i = skipSpace(b, i); depth > 0 && at(b, i, closers[depth-1]); depth-- {
			i = skipSpace(b, i+1)
		}
		if depth == 0 && i == len(b) {
			return keys, nil
		}
		if depth == 0 || !at(b, i, ',') {
			return nil, ErrNotJSON
		}
		i = skipSpace(b, i+1)
	}
}

func at(b []byte, i int, c byte) bool { return uint(i) < uint(len(b)) && b[i] == c }

func skipSpace(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// skipKey goes from the start of a key to that of its value.
func skipKey(b []byte, i int) int {
	if !at(b, i, '"') {
		return invalid
	}
	if i = skipSpace(b, skipString(b, i)); !at(b, i, ':') {
		return invalid
	}
	return skipSpace(b, i+1)
}

func skipScalar(b []byte, i int) int {
	var word string
	switch b[i] {
	case '"':
		return skipString(b, i)
	case 't':
		word = "true"
	case 'f':
		word = "false"
	case 'n':
		word = "null"
	default:
		return skipNumber(b, i)
	}
	if !bytes.HasPrefix(b[i:], []byte(word)) {
		return invalid
	}
	return i + len(word)
}

func skipString(b []byte, i int) int {
	for i++; i < len(b); i++ {
		if len(b)-i >= 8 {
			special := specialBytes(binary.LittleEndian.Uint64(b[i:]))
			if special == 0 {
				i += 7
				continue
			}
			i += bits.TrailingZeros64(special) / 8
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1
		case c < ' ':
			return invalid
		case c == '\\':
			length := escapeLength(b[i+1:])
			if length == 0 {
				return invalid
			}
			i += length
		}
	}
	return invalid
}

// specialBytes sets the top bit of the first of eight bytes that is a quote, a
// backslash or a control character, and of none before it.
func specialBytes(word uint64) uint64 {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones) | (word - ' '*ones)) &^ word & tops
}

// escapeLength measures what follows a backslash, and is zero if that is not an escape.
func escapeLength(b []byte) int {
	switch {
	case len(b) > 0 && bytes.IndexByte([]byte(`"\/bfnrt`), b[0]) >= 0:
		return 1
	case len(b) > 4 && b[0] == 'u' && len(bytes.TrimLeft(b[1:5], "0123456789abcdefABCDEF")) == 0:
		return 5
	}
	return 0
}

func skipNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if at(b, i, '0') {
		i++
	} else {
		i = skipDigits(b, i)
	}
	if at(b, i, '.') {
		i = skipDigits(b, i+1)
	}
	if at(b, i, 'e') || at(b, i, 'E') {
		if i++; at(b, i, '+') || at(b, i, '-') {
			i++
		}
		i = skipDigits(b, i)
	}
	return i
}

func skipDigits(b []byte, from int) int {
	i := from
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	if i == from {
		return invalid
	}
	return i
}
