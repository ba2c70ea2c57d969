package messages

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

// dlqRig feeds commands to a machine as raft would.
type dlqRig struct {
	*Machine
	t *testing.T
}

func newDLQRig(t *testing.T) dlqRig {
	m, err := Open(filepath.Join(t.TempDir(), "messages.db"))
	r := dlqRig{m, t}
	r.check(err)
	t.Cleanup(func() { r.check(m.Close()) })
	return r
}

func (r dlqRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r dlqRig) run(command []byte) any {
	return r.Apply(&raft.Log{Index: r.AppliedIndex() + 1, Type: raft.LogCommand, Data: command})
}

func (r dlqRig) adding(entries ...Entry) []byte {
	var all []Encoded
	for _, entry := range entries {
		encoded, err := entry.Encode()
		r.check(err)
		all = append(all, encoded)
	}
	return AddCommand(1<<20, all)
}

// expect compares a page, as its ids and a "+" if there are more.
func (r dlqRig) expect(filter Filter, offset, limit int, want string) {
	r.t.Helper()
	page, err := r.List(filter, offset, limit)
	r.check(err)
	var got string
	for _, entry := range page.Entries {
		got += entry.ID
	}
	if page.More {
		got += "+"
	}
	if got != want {
		r.t.Errorf("%+v from %d gave %q, want %q", filter, offset, got, want)
	}
}

func TestDLQFilters(t *testing.T) {
	r := newDLQRig(t)
	at := func(second int64) time.Time { return time.Unix(second, 5) }
	r.run(r.adding(
		Entry{ID: "d", RouteID: "x", Category: "expired", FailedAt: at(3)},
		Entry{ID: "b", RouteID: "x", Category: "rejected", FailedAt: at(2)},
		Entry{ID: "c", RouteID: "y", Category: "rejected", FailedAt: at(2)},
		Entry{ID: "a", RouteID: "x", FailedAt: at(-1)},
		Entry{ID: "e", Category: "rejected", FailedAt: at(4)},
	))
	r.expect(Filter{}, 0, 5, "abcde")
	r.expect(Filter{}, 1, 2, "bc+")
	r.expect(Filter{}, 5, 9, "")
	r.expect(Filter{RouteID: "x"}, 0, 9, "abd")
	r.expect(Filter{RouteID: "rejected"}, 0, 9, "")
	r.expect(Filter{Category: "rejected"}, 1, 2, "ce")
	r.expect(Filter{RouteID: "x", Category: "rejected"}, 0, 9, "b")
	r.expect(Filter{Since: at(2), Before: at(4)}, 0, 9, "bcd")
	r.expect(Filter{Category: "rejected", Since: at(2).Add(1)}, 0, 9, "e")
	r.expect(Filter{RouteID: "x", Before: at(2).Add(1)}, 0, 9, "ab")
	r.expect(Filter{AddedBy: 2}, 0, 9, "bd")
	r.run(DeleteCommand(1, []string{"a", "b", "e"}))
	r.expect(Filter{RouteID: "x"}, 0, 9, "d")
	r.expect(Filter{Category: "rejected"}, 0, 9, "c")
}

func TestRetriesChangeNothingEvenAfterARestore(t *testing.T) {
	source, r := newDLQRig(t), newDLQRig(t)
	kept := Entry{ID: "b", Reason: "why", ExtraInfo: map[string]string{"k": "v"}, FailedAt: time.Unix(7, 8).UTC(), Attempts: 3, Truncated: true, Message: []byte("body")}
	add, remove := r.adding(Entry{ID: "a"}, kept), DeleteCommand(1, []string{"a"})
	source.run(add)
	source.run(remove)
	snapshot, err := source.Snapshot()
	r.check(err)
	var content bytes.Buffer
	r.check(snapshot.Persist(bufferSink{content: &content}))
	snapshot.Release()

	r.run(r.adding(Entry{ID: "z"}))
	for size := range content.Len() / 16 {
		if r.Restore(io.NopCloser(bytes.NewReader(content.Bytes()[:size*16]))) == nil || r.Health() == nil {
			t.Fatalf("a snapshot cut at %d bytes was taken for whole", size*16)
		}
	}
	r.expect(Filter{}, 0, 9, "z")
	r.check(errors.Join(r.Restore(io.NopCloser(&content)), r.Health()))

	got := []any{r.run(add), r.run(remove), r.run(DeleteCommand(2, []string{"a"}))}
	if want := []any{[]byte{Stored, Stored}, []byte{1}, []byte{0}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the retries gave %v, want %v", got, want)
	}
	r.expect(Filter{}, 0, 9, "b")
	if entry, err := r.Get("b"); !reflect.DeepEqual(entry, kept) {
		t.Errorf("got %+v, %v", entry, err)
	}
}

type bufferSink struct {
	raft.SnapshotSink
	content *bytes.Buffer
}

func (s bufferSink) Write(p []byte) (int, error) { return s.content.Write(p) }

func TestFailedWriteShowsInHealthAndIsNotSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newDLQRig(t)
		command, done := r.adding(Entry{ID: "a"}), make(chan any)
		r.check(r.db.Close()) // Every write now fails.
		go func() { done <- r.run(command) }()
		time.Sleep(time.Minute)
		if r.Health() == nil || r.AppliedIndex() != 0 {
			t.Errorf("health is %v, at index %d", r.Health(), r.AppliedIndex())
		}
		db, _, err := openFile(r.path)
		r.check(err)
		r.mu.Lock()
		r.db = db
		r.mu.Unlock()
		<-done
		r.check(r.Health())
		r.expect(Filter{}, 0, 9, "a")
	})
}

func TestMalformedCommandChangesNothing(t *testing.T) {
	r := newDLQRig(t)
	command := r.adding(Entry{ID: "a"}, Entry{ID: "b", Message: []byte("body")})
	if err, _ := r.run(command[:len(command)-1]).(error); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
	r.expect(Filter{}, 0, 9, "")
}

func TestNewerFileAndSnapshotAreRefused(t *testing.T) {
	r := newDLQRig(t)
	if err := r.Restore(io.NopCloser(bytes.NewReader([]byte{formatVersion + 1}))); !errors.Is(err, boltfile.ErrNewer) {
		t.Errorf("a newer snapshot: %v", err)
	}
	r.check(r.db.Update(func(tx *bbolt.Tx) error { return setMetaNumber(tx, keyVersion, formatVersion+1) }))
	r.check(r.Close())
	if _, err := Open(r.path); !errors.Is(err, boltfile.ErrNewer) {
		t.Errorf("a newer file: %v", err)
	}
}
