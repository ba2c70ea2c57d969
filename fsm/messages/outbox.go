package messages

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"

	"go.etcd.io/bbolt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

const (
	bucketQueues  = "outbox.queues"  // digest of the name -> Queue
	bucketRuns    = "outbox.runs"    // digest of the name + number of the run's last record -> run
	bucketWriters = "outbox.writers" // writer -> log index, sequence and result of its last command

	keyOutboxBytes = "outbox.bytes"

	// runBytes bounds a run, which is consecutive records of one append stored as
	// one value. A single record may be larger.
	runBytes = 64 << 10
	// rememberedWriters is far more processes than can have a command under way.
	rememberedWriters = 64
)

// Queue is where one queue stands. It outlives its records, so that numbers and
// tokens never go back.
type Queue struct {
	Name string
	// Completed is the number of the last record removed, and Last of the last stored.
	Completed, Last uint64
	Bytes           uint64

	token uint64
	// claimed is true from a claim until its holder says that it has finished.
	claimed bool
}

// Depth counts the queue's records.
func (q Queue) Depth() uint64 { return q.Last - q.Completed }

func (q Queue) encode() []byte {
	return appendNumbers(appendField(nil, q.Name), q.Completed, q.Last, q.Bytes, q.token, bit(q.claimed))
}

func decodeQueue(value []byte) (Queue, error) {
	d := decoder{rest: value}
	q := Queue{d.text(), d.number(), d.number(), d.number(), d.number(), d.number() != 0}
	return q, damaged(d.err)
}

// damaged is for a stored value that does not decode. Unlike a malformed
// command, that is one member's fault, and must not be skipped.
func damaged(err error) error {
	if err != nil {
		return fmt.Errorf("the outbox is %w", boltfile.ErrCorrupt)
	}
	return nil
}

func queueKey(name string) []byte {
	key := digestOf(name, "")
	return key[:]
}

func runKey(queue string, last uint64) []byte {
	return binary.BigEndian.AppendUint64(queueKey(queue), last)
}

// outbox is the outbox within one write transaction.
type outbox struct {
	meta, queues, runs, writers *bbolt.Bucket
	seen                        *seenIDs
	bytes                       uint64
	// changed collects the queues that commands touch.
	changed map[string]Queue
	// removed counts deleted keys, which cost the transaction memory too.
	removed int
}

func openOutbox(tx *bbolt.Tx, seen *seenIDs) *outbox {
	bucket := func(name string) *bbolt.Bucket { return tx.Bucket([]byte(name)) }
	o := &outbox{
		meta: bucket(bucketMeta), queues: bucket(bucketQueues), runs: bucket(bucketRuns), writers: bucket(bucketWriters),
		seen: seen, bytes: metaNumber(tx, keyOutboxBytes), changed: map[string]Queue{},
	}
	seen.groups = bucket(bucketSeen)
	o.runs.FillPercent, seen.groups.FillPercent = 1, 1 // They grow at the end.
	return o
}

// execute runs a command, unless it is a repeat.
func (o *outbox) execute(index uint64, c parsedCommand) (result []byte, err error) {
	writer, sequence, steps := numberKey(c.writer), c.sequence, c.steps
	if previous := (decoder{rest: o.writers.Get(writer)}); previous.more() {
		if _, done := previous.number(), previous.number(); done >= sequence {
			return bytes.Clone(previous.rest), nil // Nobody waits for the result of an older one.
		}
	} else if err := o.forgetIdlestWriter(); err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(steps))
	for i, s := range steps {
		if outcomes[i], err = o.take(s); err != nil {
			return nil, err
		}
	}
	if result, err = binary.Append(nil, binary.BigEndian, outcomes); err != nil {
		return nil, err
	}
	return result, errors.Join(
		o.writers.Put(writer, append(appendNumbers(nil, index, sequence), result...)),
		o.meta.Put([]byte(keyOutboxBytes), numberKey(o.bytes)))
}

func (o *outbox) forgetIdlestWriter() error {
	var idlest []byte
	count, oldest := 0, uint64(math.MaxUint64)
	cursor := o.writers.Cursor()
	for writer, value := cursor.First(); writer != nil; writer, value = cursor.Next() {
		count++
		if index, _ := binary.Uvarint(value); index < oldest {
			idlest, oldest = writer, index
		}
	}
	if count < rememberedWriters {
		return nil
	}
	return o.writers.Delete(idlest)
}

func (o *outbox) take(s step) (outcome Outcome, err error) {
	key, q := queueKey(s.queue), Queue{Name: s.queue}
	if stored := o.queues.Get(key); stored != nil {
		if q, err = decodeQueue(stored); err != nil {
			return outcome, err
		}
	}
	if outcome, err = s.run(o, &q); err != nil {
		return outcome, err
	}
	o.changed[q.Name] = q
	return outcome, o.queues.Put(key, q.encode())
}

func (o *outbox) append(q *Queue, a arrivals) (outcome Outcome, err error) {
	// A run is a part of the command, so it is not copied until the file is written.
	var start, end int
	closeRun := func() {
		if end > start {
			err = errors.Join(err, o.runs.Put(runKey(q.Name, q.Last), a.records[start:end]))
		}
		start = end
	}
	var fresh []byte
	expiry := expiryOf(a.now, a.Remember)
	ids, records := decoder{rest: a.ids}, decoder{rest: a.records}
	for ; records.more(); outcome.Taken++ {
		id, size := ids.bytes(), len(records.bytes())
		next := len(a.records) - len(records.rest)
		if len(id) > 0 && o.seen.has(digest(id), a.now) {
			closeRun()
			start, end = next, next
			continue
		}
		if !a.admits(q.Depth(), o.bytes, size) {
			break
		}
		if next-start > runBytes {
			closeRun()
		}
		end = next
		q.Last++
		q.Bytes += uint64(size)
		o.bytes += uint64(size)
		if len(id) > 0 && expiry > a.now {
			o.seen.expiries[digest(id)], fresh = expiry, append(fresh, id...)
		}
	}
	closeRun()
	err = errors.Join(err, o.seen.store(fresh, expiry))
	removed, sweepErr := o.seen.sweep(a.now)
	o.removed += removed
	return outcome, errors.Join(err, sweepErr)
}

func (q *Queue) claim(token uint64) Outcome {
	if token < q.token {
		return Outcome{Fenced: true}
	}
	found := Outcome{Completed: q.Completed, Last: q.Last, Interrupted: q.claimed}
	q.token, q.claimed = token, true
	return found
}

func (o *outbox) complete(q *Queue, token, through uint64, last bool) (_ Outcome, err error) {
	if token != q.token {
		return Outcome{Fenced: true}, nil
	}
	q.claimed = !last
	var spent [][]byte
	for r := range recordsAfter(o.runs, q.Name, q.Completed) {
		if r.Number > through || r.Number != q.Completed+1 {
			break
		}
		q.Completed++
		q.Bytes -= uint64(len(r.Data))
		o.bytes -= uint64(len(r.Data))
		if r.endsRun != nil {
			spent = append(spent, r.endsRun)
		}
	}
	if q.Completed < min(through, q.Last) {
		return Outcome{}, damaged(errMalformed)
	}
	for _, key := range spent { // Not while walking: a cursor skips what follows a delete.
		err = errors.Join(err, o.runs.Delete(key))
	}
	o.removed += len(spent)
	return Outcome{}, err
}

// StoredRecord is a record read back.
type StoredRecord struct {
	Number uint64
	Data   []byte
}

type placedRecord struct {
	StoredRecord
	// endsRun is the key of the record's run, if it is the last in it.
	endsRun []byte
}

// recordsAfter walks a queue's records above a number, and stops short at a
// damaged run. Their bytes belong to the transaction.
func recordsAfter(runs *bbolt.Bucket, queue string, after uint64) iter.Seq[placedRecord] {
	return func(yield func(placedRecord) bool) {
		cursor, start := runs.Cursor(), runKey(queue, after+1)
		for key, run := cursor.Seek(start); bytes.HasPrefix(key, start[:digestBytes]); key, run = cursor.Next() {
			number, counter := binary.BigEndian.Uint64(key[digestBytes:]), decoder{rest: run}
			for ; counter.more(); number-- {
				counter.bytes()
			}
			for d := (decoder{rest: run}); d.more(); {
				number++
				r := placedRecord{StoredRecord: StoredRecord{number, d.bytes()}}
				if !d.more() {
					r.endsRun = key
				}
				if counter.err != nil || number > after && !yield(r) {
					return
				}
			}
		}
	}
}
