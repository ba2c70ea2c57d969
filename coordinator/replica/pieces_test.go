package replica

import (
	"bytes"
	"crypto/rand"
	"errors"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func TestEntriesComeBackWholeFromTheirPieces(t *testing.T) {
	db, err := raftboltdb.NewBoltStore(filepath.Join(t.TempDir(), "raft.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	log := &pieces{store: db}
	var entries []*raft.Log
	for i, size := range []int{3 * pieceBytes, 0, 1, pieceBytes - 1, pieceBytes, pieceBytes + 1, MaxCommandBytes} {
		entry := &raft.Log{Index: uint64(i + 1), Term: 7, Data: make([]byte, size), Extensions: []byte("seal")}
		rand.Read(entry.Data)
		entries = append(entries, entry)
	}
	expect := func(want []*raft.Log) {
		t.Helper()
		first, _ := log.FirstIndex()
		last, _ := log.LastIndex()
		if first != want[0].Index || last != want[len(want)-1].Index {
			t.Fatalf("the log runs from %d to %d", first, last)
		}
		for _, w := range want {
			var got raft.Log
			err := log.GetLog(w.Index, &got)
			if err != nil || got.Index != w.Index || got.Term != w.Term || !bytes.Equal(got.Data, w.Data) || !bytes.Equal(got.Extensions, w.Extensions) {
				t.Fatalf("entry %d of %d bytes came back as entry %d of %d bytes: %v", w.Index, len(w.Data), got.Index, len(got.Data), err)
			}
		}
	}
	if err := log.StoreLogs(entries); err != nil {
		t.Fatal(err)
	}
	expect(entries)

	// A compaction, then a new leader's shorter entry in place of the last.
	entries[6] = &raft.Log{Index: 7, Term: 8, Data: []byte("short")}
	if err := errors.Join(log.DeleteRange(1, 1), log.DeleteRange(7, 7), log.StoreLog(entries[6])); err != nil {
		t.Fatal(err)
	}
	expect(entries[1:])
	if err := log.GetLog(1, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("a deleted entry: %v", err)
	}

	if err := db.DeleteRange(6<<pieceBits+1, 6<<pieceBits+1); err != nil {
		t.Fatal(err)
	}
	if err := log.GetLog(6, new(raft.Log)); !errors.Is(err, errPieceMissing) {
		t.Errorf("an entry that lacks a piece: %v", err)
	}
}
