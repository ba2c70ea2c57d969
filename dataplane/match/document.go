package match

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Document is a payload known to be JSON, with its top-level keys found. The zero value is ready to Load.
type Document struct {
	payload []byte
	// keys are the offsets of a top-level object's keys.
	keys []uint32
}

// Load checks a payload, which must not be written to afterwards. Loading the same slice again costs nothing.
func (d *Document) Load(payload []byte) error {
	if len(payload) > 0 && len(payload) == len(d.payload) && &payload[0] == &d.payload[0] {
		return nil
	}
	const usualMember, mostGuessed = 16, 256
	keys, err := scan(payload, make([]uint32, 0, min(len(payload)/usualMember, mostGuessed)))
	if err == nil {
		d.payload, d.keys = payload, keys
	}
	return err
}

// Bytes is the payload.
func (d *Document) Bytes() []byte { return d.payload }

// IsObject reports whether the top level is an object.
func (d *Document) IsObject() bool { return at(d.payload, skipSpace(d.payload, 0), '{') }

// End is where a further member of a top-level object would go, and whether there are members before it.
func (d *Document) End() (offset int, afterOthers bool) {
	return d.valueEnd(bytes.LastIndexByte(d.payload, '}')), len(d.keys) > 0
}

// valueEnd goes back over the space before a comma or a closing brace.
func (d *Document) valueEnd(delimiter int) int {
	for d.payload[delimiter-1] <= ' ' {
		delimiter--
	}
	return delimiter
}

// Member locates the value of the first top-level key of that name.
func (d *Document) Member(name string) (start, end int, found bool) {
	for n, offset := range d.keys {
		if !keyIs(d.payload[offset:], name) {
			continue
		}
		if n+1 < len(d.keys) {
			end = d.valueEnd(bytes.LastIndexByte(d.payload[:d.keys[n+1]], ','))
		} else {
			end, _ = d.End()
		}
		return skipKey(d.payload, int(offset)), end, true
	}
	return 0, 0, false
}

// keyIs compares the JSON string at the start of b with a name, and decodes it only if it must.
func keyIs(b []byte, name string) bool {
	for i, c := range b[1:] {
		switch {
		case c == '\\':
			return gjson.ParseBytes(b[:skipString(b, 0)]).Str == name
		case c == '"':
			return i == len(name)
		case i == len(name) || c != name[i]:
			return false
		}
	}
	return false
}

// Get finds a value.
func (d *Document) Get(p Path) gjson.Result {
	if len(p.Steps) == 0 || !d.IsObject() {
		return p.Get(d.payload)
	}
	start, end, found := d.Member(p.Steps[0].Key)
	if !found {
		return gjson.Result{}
	}
	return p.tail().Get(d.payload[start:end])
}
