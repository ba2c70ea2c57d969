package messages

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"go.etcd.io/bbolt"
)

const (
	bucketSeen = "outbox.seen" // expiry + serial -> the digests that one append added

	keySeenSerial = "outbox.serial"

	// RememberedIDs bounds the ids of all queues together. Past it, those that
	// are nearest to their expiry are forgotten early.
	RememberedIDs = 500_000
	// sweepStep bounds the expired groups that one append clears away.
	sweepStep   = 256
	digestBytes = 16
)

// digest stands for an id within a queue, whatever their lengths.
type digest [digestBytes]byte

func digestOf(queue, id string) digest {
	sum := sha256.Sum256(append(appendField(make([]byte, 0, 128), queue), id...))
	return digest(sum[:digestBytes])
}

func expiryOf(now uint64, remember time.Duration) uint64 {
	if remember < 0 {
		return math.MaxUint64
	}
	return now + uint64(remember)
}

// seenIDs is what deduplicates. The file has the ids in order of expiry, and
// the index is in memory: on disk, each id would dirty a page of its own.
// Time comes from the commands alone, so every member forgets alike.
type seenIDs struct {
	groups   *bbolt.Bucket
	expiries map[digest]uint64
	// stored counts the digests in groups.
	stored int
}

func loadSeenIDs(tx *bbolt.Tx) (*seenIDs, error) {
	s := &seenIDs{expiries: map[digest]uint64{}}
	return s, tx.Bucket([]byte(bucketSeen)).ForEach(func(key, group []byte) error {
		for id := range slices.Chunk(group, digestBytes) {
			s.expiries[digest(id)] = binary.BigEndian.Uint64(key)
			s.stored++
		}
		return nil
	})
}

func (s *seenIDs) has(id digest, now uint64) bool { return s.expiries[id] > now }

// store saves digests that are already in the index.
func (s *seenIDs) store(group []byte, expiry uint64) error {
	if len(group) == 0 {
		return nil
	}
	tx := s.groups.Tx()
	serial := metaNumber(tx, keySeenSerial) + 1 // Not bbolt's sequence, which a snapshot leaves out.
	s.stored += len(group) / digestBytes
	return errors.Join(setMetaNumber(tx, keySeenSerial, serial), s.groups.Put(binary.BigEndian.AppendUint64(numberKey(expiry), serial), group))
}

// sweep removes groups that have expired or are over the bound, and counts them.
func (s *seenIDs) sweep(now uint64) (removed int, err error) {
	var spent [][]byte
	cursor := s.groups.Cursor()
	for key, group := cursor.First(); key != nil; key, group = cursor.Next() {
		expiry := binary.BigEndian.Uint64(key)
		if s.stored <= RememberedIDs && (expiry > now || len(spent) >= sweepStep) {
			break
		}
		for id := range slices.Chunk(group, digestBytes) {
			if s.expiries[digest(id)] == expiry { // Otherwise it has been stored again since.
				delete(s.expiries, digest(id))
			}
			s.stored--
		}
		spent = append(spent, key)
	}
	for _, key := range spent {
		err = errors.Join(err, s.groups.Delete(key))
	}
	return len(spent), err
}
