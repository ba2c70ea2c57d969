package messages

import (
	"encoding/binary"
	"time"
)

// bucketClaims maps the id of an entry that is being redriven to the request
// that has it, and then the Unix millisecond at which the claim lapses.
const bucketClaims = "dlq.claims"

// ClaimOutcome says whether a request may redrive an entry.
type ClaimOutcome byte

// The outcomes of a claim; its result has one for each id.
const (
	Claimed ClaimOutcome = iota
	// Missing means that the DLQ has no such entry.
	Missing
	// Taken means that another request's claim has yet to lapse.
	Taken
)

// ClaimCommand reserves entries for one request, from now until a later time.
// Deleting an entry ends its claim.
func ClaimCommand(request uint64, now, until time.Time, ids []string) []byte {
	return idCommand(opClaim, ids, request, uint64(now.UnixMilli()), uint64(until.UnixMilli()))
}

// ReleaseCommand ends those of the claims that the request still has. Its result is one byte.
func ReleaseCommand(request uint64, ids []string) []byte {
	return idCommand(opRelease, ids, request)
}

func idCommand(op byte, ids []string, numbers ...uint64) []byte {
	command := []byte{formatVersion, op}
	for _, number := range numbers {
		command = binary.AppendUvarint(command, number)
	}
	for _, id := range ids {
		command = appendField(command, id)
	}
	return command
}

func (d *decoder) ids() (ids [][]byte) {
	for d.more() {
		ids = append(ids, d.bytes())
	}
	return ids
}

func parseClaim(d *decoder) (operation, error) {
	request, now, until := d.number(), d.number(), d.number()
	ids := d.ids()
	return func(q *dlq) ([]byte, error) {
		outcomes := make([]byte, len(ids))
		for i, id := range ids {
			switch holder, lapses := q.claim(id); {
			case q.ids.Get(id) == nil:
				outcomes[i] = byte(Missing)
			case holder != request && now < lapses:
				outcomes[i] = byte(Taken)
			default:
				if err := q.claims.Put(id, binary.BigEndian.AppendUint64(numberKey(request), until)); err != nil {
					return nil, err
				}
			}
		}
		return outcomes, nil
	}, d.err
}

func parseRelease(d *decoder) (operation, error) {
	request := d.number()
	ids := d.ids()
	return func(q *dlq) ([]byte, error) {
		for _, id := range ids {
			if holder, _ := q.claim(id); holder == request {
				if err := q.claims.Delete(id); err != nil {
					return nil, err
				}
			}
		}
		return []byte{0}, nil
	}, d.err
}

// claim returns zeros for an entry that has none.
func (q *dlq) claim(id []byte) (request, lapses uint64) {
	if claim := q.claims.Get(id); claim != nil {
		return binary.BigEndian.Uint64(claim), binary.BigEndian.Uint64(claim[8:])
	}
	return 0, 0
}
