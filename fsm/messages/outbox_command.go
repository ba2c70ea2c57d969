package messages

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

// opOutbox is a command of any number of steps, each on one queue.
const opOutbox = 32

const (
	stepAppend = iota + 1
	stepClaim
	stepComplete
)

// MaxDataBytes bounds the data of one record, which is stored with its length.
const MaxDataBytes = MaxMessageBytes - binary.MaxVarintLen32

// Record is a message for a queue. ID is empty unless it is to be deduplicated.
type Record struct {
	ID   string
	Data []byte
}

// Limits travel with each append, so that every member decides alike.
type Limits struct {
	// Depth bounds the queue's records; zero is no limit.
	Depth int
	// TotalBytes bounds all queues together.
	TotalBytes int64
	// Remember is how long an id deduplicates; negative is for ever.
	Remember time.Duration
}

// admits lets any record into an empty outbox: one that is over the limit by
// itself would otherwise block its source for good.
func (l Limits) admits(depth, totalBytes uint64, size int) bool {
	return (l.Depth == 0 || depth < uint64(l.Depth)) && (totalBytes == 0 || totalBytes+uint64(size) <= uint64(l.TotalBytes))
}

// Outcome is the result of one step.
type Outcome struct {
	// Taken is how many of an append's first records were stored or known.
	Taken uint64
	// Completed, Last and Interrupted are what a claim found.
	Completed, Last uint64
	Interrupted     bool
	// Fenced says that a claim or a complete was refused for its token.
	Fenced bool
}

// OutboxCommand gathers steps for one log entry.
type OutboxCommand struct {
	encoded []byte
	steps   int
}

// NewOutboxCommand starts a command. A writer is a random number that a process
// keeps. It proposes its commands in rising sequence, each until it has the
// result; a repeat then changes nothing, and gets the same result.
func NewOutboxCommand(writer, sequence uint64) *OutboxCommand {
	return &OutboxCommand{encoded: appendNumbers([]byte{formatVersion, opOutbox}, writer, sequence)}
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// Bytes is the command so far.
func (c *OutboxCommand) Bytes() []byte { return c.encoded }

// Steps counts the steps so far.
func (c *OutboxCommand) Steps() int { return c.steps }

func (c *OutboxCommand) step(kind byte, queue string, numbers ...uint64) {
	c.encoded = appendNumbers(appendField(append(c.encoded, kind), queue), numbers...)
	c.steps++
}

// AppendSize is an upper bound on what a record adds to a command.
func AppendSize(r Record) int { return len(r.Data) + binary.MaxVarintLen32 + 1 + digestBytes }

// Append adds a step that stores a copy of the records. The digests of their
// ids come first, so that the records lie in the command just as they are stored.
func (c *OutboxCommand) Append(queue string, limits Limits, now time.Time, records []Record) {
	c.step(stepAppend, queue, uint64(limits.Depth), uint64(limits.TotalBytes), uint64(limits.Remember), uint64(now.UnixNano()), uint64(len(records)))
	var size int
	for _, r := range records {
		size += AppendSize(r)
	}
	b := slices.Grow(c.encoded, size)
	for _, r := range records {
		if r.ID == "" {
			b = append(b, 0)
		} else {
			id := digestOf(queue, r.ID)
			b = appendField(b, id[:])
		}
	}
	for _, r := range records {
		b = appendField(b, r.Data)
	}
	c.encoded = b
}

// Claim adds a step that makes the token the only one that may complete records.
func (c *OutboxCommand) Claim(queue string, token uint64) { c.step(stepClaim, queue, token) }

// Complete adds a step that removes the records up to and including through.
// Last ends the claim in good order.
func (c *OutboxCommand) Complete(queue string, token, through uint64, last bool) {
	c.step(stepComplete, queue, token, through, bit(last))
}

// Outcomes decodes the command's result.
func (c *OutboxCommand) Outcomes(result []byte) ([]Outcome, error) {
	outcomes := make([]Outcome, c.steps)
	_, err := binary.Decode(result, binary.BigEndian, outcomes)
	return outcomes, err
}

func isOutboxCommand(command []byte) bool {
	return len(command) >= 2 && command[0] == formatVersion && command[1] == opOutbox
}

// step is a decoded step. Its error is a failure of the disk.
type step struct {
	queue string
	run   func(*outbox, *Queue) (Outcome, error)
}

// arrivals is a decoded append. Its fields are parts of the command.
type arrivals struct {
	Limits
	now          uint64
	ids, records []byte
}

// fields returns the next count fields, still encoded.
func (d *decoder) fields(count uint64, valid func(size int) bool) []byte {
	start := d.rest
	for ; count > 0 && d.err == nil; count-- {
		if !valid(len(d.bytes())) {
			d.fail()
		}
	}
	return start[:len(start)-len(d.rest)]
}

type parsedCommand struct {
	writer, sequence uint64
	steps            []step
}

// parseOutboxCommand checks every step, so that a bad command changes nothing.
func parseOutboxCommand(command []byte) (parsedCommand, error) {
	d := decoder{rest: command[2:]}
	c := parsedCommand{writer: d.number(), sequence: d.number()}
	for d.more() {
		kind, next := d.number(), step{queue: d.text()}
		switch {
		case d.err != nil:
		case kind == stepAppend:
			a := arrivals{Limits: Limits{int(d.number()), int64(d.number()), time.Duration(d.number())}, now: d.number()}
			count := d.number()
			a.ids = d.fields(count, func(size int) bool { return size == 0 || size == digestBytes })
			a.records = d.fields(count, func(size int) bool { return size <= MaxDataBytes })
			next.run = func(o *outbox, q *Queue) (Outcome, error) { return o.append(q, a) }
		case kind == stepClaim:
			token := d.number()
			next.run = func(_ *outbox, q *Queue) (Outcome, error) { return q.claim(token), nil }
		case kind == stepComplete:
			token, through, last := d.number(), d.number(), d.number() != 0
			next.run = func(o *outbox, q *Queue) (Outcome, error) { return o.complete(q, token, through, last) }
		default:
			return c, fmt.Errorf("an outbox command was %w", boltfile.ErrNewer)
		}
		c.steps = append(c.steps, next)
	}
	return c, d.err
}
