package messages

import (
	"encoding/binary"
	"errors"
)

// formatVersion covers commands, records, the file and its snapshots.
const formatVersion = 1

var errMalformed = errors.New("malformed record")

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// decoder reads fields in order. After a failure it yields zero values.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) fail() { d.rest, d.err = nil, errMalformed }

func (d *decoder) number() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// bytes returns a part of the input, not a copy.
func (d *decoder) bytes() []byte {
	size := d.number()
	if size > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	field := d.rest[:size]
	d.rest = d.rest[size:]
	return field
}

func (d *decoder) text() string { return string(d.bytes()) }
