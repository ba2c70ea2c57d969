package messages

import (
	"encoding/binary"
	"fmt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

// A command is the format version, an operation and the operation's fields.
const (
	opAdd = iota + 1
	opDelete
	opClaim
	opRelease
)

// Outcomes of an add; its result has one for each entry.
const (
	Stored byte = iota
	Full
)

// AddCommand stores each entry that is new and fits within limit bytes. The
// limit travels with the command so that every member decides alike.
func AddCommand(limit int64, entries []Encoded) []byte {
	command := binary.AppendUvarint([]byte{formatVersion, opAdd}, uint64(limit))
	for _, entry := range entries {
		command = appendField(appendField(command, entry.record), entry.message)
	}
	return command
}

// DeleteCommand removes entries by id. Its result is a uvarint: how many this
// request removed, which is the same when the command is repeated.
func DeleteCommand(request uint64, ids []string) []byte {
	return idCommand(opDelete, ids, request)
}

// operation is a decoded command. Its error is a failure of the disk.
type operation func(*dlq) (result []byte, err error)

// parseCommand checks the whole command, so that a bad one changes nothing.
func parseCommand(command []byte) (operation, error) {
	d := decoder{rest: command}
	version, op := d.number(), d.number()
	switch {
	case d.err != nil:
		return nil, d.err
	case version == formatVersion && op == opAdd:
		return parseAdd(&d)
	case version == formatVersion && op == opDelete:
		return parseDelete(&d)
	case version == formatVersion && op == opClaim:
		return parseClaim(&d)
	case version == formatVersion && op == opRelease:
		return parseRelease(&d)
	default:
		return nil, fmt.Errorf("a command was %w", boltfile.ErrNewer)
	}
}

func parseAdd(d *decoder) (operation, error) {
	limit := int64(d.number())
	var entries []Entry
	var encoded []Encoded
	for d.more() {
		next := Encoded{d.bytes(), d.bytes()}
		entry, err := decodeRecord(next.record)
		if err != nil {
			return nil, err
		}
		entries, encoded = append(entries, entry), append(encoded, next)
	}
	return func(q *dlq) ([]byte, error) {
		outcomes := make([]byte, len(entries))
		for i, entry := range entries {
			if q.knows(entry.ID) {
				continue
			}
			if q.Bytes+encoded[i].Size() > limit {
				outcomes[i] = Full
			} else if err := q.add(entry, encoded[i]); err != nil {
				return nil, err
			}
		}
		return outcomes, nil
	}, d.err
}

func parseDelete(d *decoder) (operation, error) {
	request := d.number()
	var ids []string
	seen := map[string]bool{}
	for d.more() {
		if id := d.text(); !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
	return func(q *dlq) ([]byte, error) {
		var deleted uint64
		for _, id := range ids {
			if err := q.delete(id, request); err != nil {
				return nil, err
			}
			if q.deletedBy(id, request) {
				deleted++
			}
		}
		return binary.AppendUvarint(nil, deleted), nil
	}, d.err
}
