package messages

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"go.etcd.io/bbolt"
)

// rememberedDeletes is how many deleted ids are kept to recognise late retries.
const rememberedDeletes = 1 << 16

// An entry's position is its time of failure and then its serial number, so
// the order of keys is oldest first.
const (
	bucketRecords  = "dlq.records"  // position -> record
	bucketMessages = "dlq.messages" // position -> message, apart so that listings stay small
	bucketIDs      = "dlq.ids"      // id -> position
	bucketIndex    = "dlq.index"    // selector + position -> nothing
	bucketDeleted  = "dlq.deleted"  // id -> the request that deleted it
	bucketDeletes  = "dlq.deletes"  // number of the delete -> id

	keyCounters = "dlq.counters"
	timeBytes   = 8 + 4
)

// Summary is the exact size of the DLQ.
type Summary struct {
	Count int64
	Bytes int64
	// Added is how many entries were ever stored, and the serial of the last.
	Added uint64
}

// dlq is the DLQ within one transaction.
type dlq struct {
	Summary
	meta, records, messages, ids, index, deleted, deletes, claims *bbolt.Bucket
}

func openDLQ(tx *bbolt.Tx) (*dlq, error) {
	bucket := func(name string) *bbolt.Bucket { return tx.Bucket([]byte(name)) }
	q := &dlq{
		meta: bucket(bucketMeta), records: bucket(bucketRecords), messages: bucket(bucketMessages),
		ids: bucket(bucketIDs), index: bucket(bucketIndex), deleted: bucket(bucketDeleted), deletes: bucket(bucketDeletes),
		claims: bucket(bucketClaims),
	}
	// These grow at the end, where pages split in half would stay half empty.
	for _, b := range []*bbolt.Bucket{q.records, q.messages, q.index, q.deletes} {
		b.FillPercent = 0.9
	}
	if counters := q.meta.Get([]byte(keyCounters)); counters != nil {
		if _, err := binary.Decode(counters, binary.BigEndian, &q.Summary); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (q *dlq) saveCounters() error {
	counters, err := binary.Append(nil, binary.BigEndian, q.Summary)
	if err != nil {
		return err
	}
	return q.meta.Put([]byte(keyCounters), counters)
}

func numberKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func timeKey(t time.Time) []byte {
	return binary.BigEndian.AppendUint32(numberKey(uint64(t.Unix())^1<<63), uint32(t.Nanosecond()))
}

// selector starts the index keys for a route, a category or both. It is hashed
// to give names of any length a short key.
func selector(route, category string) []byte {
	sum := sha256.Sum256(appendField(appendField(nil, route), category))
	return sum[:16]
}

func indexKeys(e Entry, position []byte) [][]byte {
	return [][]byte{
		slices.Concat(selector(e.RouteID, ""), position),
		slices.Concat(selector("", e.Category), position),
		slices.Concat(selector(e.RouteID, e.Category), position),
	}
}

func (q *dlq) knows(id string) bool {
	return q.ids.Get([]byte(id)) != nil || q.deleted.Get([]byte(id)) != nil
}

func (q *dlq) deletedBy(id string, request uint64) bool {
	return bytes.Equal(q.deleted.Get([]byte(id)), numberKey(request))
}

func (q *dlq) add(e Entry, encoded Encoded) error {
	q.Count++
	q.Added++
	q.Bytes += encoded.Size()
	position := binary.BigEndian.AppendUint64(timeKey(e.FailedAt), q.Added)
	err := errors.Join(q.records.Put(position, encoded.record), q.messages.Put(position, encoded.message), q.ids.Put([]byte(e.ID), position))
	for _, key := range indexKeys(e, position) {
		err = errors.Join(err, q.index.Put(key, nil))
	}
	return err
}

func (q *dlq) delete(id string, request uint64) error {
	position := q.ids.Get([]byte(id))
	if position == nil {
		return nil
	}
	encoded := Encoded{q.records.Get(position), q.messages.Get(position)}
	e, err := decodeRecord(encoded.record)
	if err != nil {
		return err
	}
	q.Count--
	q.Bytes -= encoded.Size()
	for _, key := range indexKeys(e, position) {
		err = errors.Join(err, q.index.Delete(key))
	}
	return errors.Join(err, q.records.Delete(position), q.messages.Delete(position), q.ids.Delete([]byte(id)),
		q.claims.Delete([]byte(id)), q.remember(id, request))
}

// remember records a delete, and forgets the oldest one past the bound.
func (q *dlq) remember(id string, request uint64) error {
	number := q.Added - uint64(q.Count)
	err := errors.Join(q.deleted.Put([]byte(id), numberKey(request)), q.deletes.Put(numberKey(number), []byte(id)))
	if number > rememberedDeletes {
		oldest := numberKey(number - rememberedDeletes)
		err = errors.Join(err, q.deleted.Delete(q.deletes.Get(oldest)), q.deletes.Delete(oldest))
	}
	return err
}
