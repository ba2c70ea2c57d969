package messages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

var roomy = Limits{TotalBytes: 1 << 40, Remember: time.Hour}

// outboxRig is one writer and one machine.
type outboxRig struct {
	dlqRig
	sequence uint64
	now      time.Time
	log      []*raft.Log
}

func newOutboxRig(t *testing.T) *outboxRig {
	return &outboxRig{dlqRig: newDLQRig(t), now: time.Unix(1e9, 0)}
}

func (r *outboxRig) command(build func(*OutboxCommand)) *OutboxCommand {
	r.sequence++
	c := NewOutboxCommand(7, r.sequence)
	build(c)
	return c
}

func (r *outboxRig) propose(c *OutboxCommand) Outcome {
	r.t.Helper()
	r.log = append(r.log, &raft.Log{Index: r.AppliedIndex() + 1, Type: raft.LogCommand, Data: c.Bytes()})
	result, _ := r.run(c.Bytes()).([]byte)
	outcomes, err := c.Outcomes(result)
	r.check(err)
	return outcomes[0]
}

func (r *outboxRig) put(queue string, limits Limits, records ...Record) int {
	r.t.Helper()
	return int(r.propose(r.command(func(c *OutboxCommand) { c.Append(queue, limits, r.now, records) })).Taken)
}

func (r *outboxRig) claimQueue(token uint64) Outcome {
	return r.propose(r.command(func(c *OutboxCommand) { c.Claim("q", token) }))
}

func (r *outboxRig) complete(queue string, token, through uint64, last bool) Outcome {
	return r.propose(r.command(func(c *OutboxCommand) { c.Complete(queue, token, through, last) }))
}

// recordsOf makes a record of each word. A capital letter is also its id.
func recordsOf(words string) (records []Record) {
	for word := range strings.FieldsSeq(words) {
		records = append(records, Record{ID: strings.TrimRight(word, "abcdefghijklmnopqrstuvwxyz"), Data: []byte(word)})
	}
	return records
}

func (r *outboxRig) peek(queue string, after uint64, maxRecords, maxBytes int) []StoredRecord {
	r.t.Helper()
	records, _, err := r.readNow(queue, after, maxRecords, maxBytes)
	r.check(err)
	return records
}

func (r *outboxRig) expectQueue(queue, want string) {
	r.t.Helper()
	var got []string
	for _, record := range r.peek(queue, 0, 100, 1<<20) {
		got = append(got, fmt.Sprint(record.Number, string(record.Data)))
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("%s holds %v, want %s", queue, got, want)
	}
}

func (r *outboxRig) image() []byte {
	snapshot, err := r.Snapshot()
	r.check(err)
	defer snapshot.Release()
	var content bytes.Buffer
	r.check(snapshot.Persist(bufferSink{content: &content}))
	return content.Bytes()
}

func (r *outboxRig) restore(image []byte) { r.check(r.Restore(io.NopCloser(bytes.NewReader(image)))) }

// crash goes on with a copy of the file as it is, and gives it the log again as raft would.
func (r *outboxRig) crash() {
	content, err := os.ReadFile(r.path)
	path := filepath.Join(r.t.TempDir(), "copy.db")
	r.check(errors.Join(err, os.WriteFile(path, content, 0o600)))
	m, err := Open(path)
	r.check(err)
	r.t.Cleanup(func() { r.check(m.Close()) })
	r.Machine = m
	for entries := range slices.Chunk(r.log, 5) {
		m.ApplyBatch(entries)
	}
}

func TestClaimsFenceAndTellOfAnInterruption(t *testing.T) {
	r := newOutboxRig(t)
	expect := func(got, want Outcome) {
		t.Helper()
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	r.put("q", roomy, recordsOf("a b c")...)
	expect(r.claimQueue(5), Outcome{Last: 3})
	expect(r.complete("q", 5, 1, false), Outcome{})
	expect(r.claimQueue(6), Outcome{Completed: 1, Last: 3, Interrupted: true})
	expect(r.claimQueue(5), Outcome{Fenced: true})
	expect(r.complete("q", 5, 3, true), Outcome{Fenced: true})
	expect(r.complete("q", 7, 3, true), Outcome{Fenced: true})
	r.expectQueue("q", "2b 3c")
	expect(r.complete("q", 6, 99, true), Outcome{})
	r.put("q", roomy, recordsOf("d")...)
	expect(r.claimQueue(8), Outcome{Completed: 3, Last: 4})
	r.expectQueue("q", "4d")
}

func TestLimitsTakeAPrefix(t *testing.T) {
	r := newOutboxRig(t)
	limits := Limits{Depth: 3, TotalBytes: 6, Remember: time.Hour}
	for _, step := range []struct {
		queue, words string
		want         int
	}{{"q", "A b c A d e", 4}, {"p", "ff gg h", 1}, {"p", "h i", 1}} {
		if got := r.put(step.queue, limits, recordsOf(step.words)...); got != step.want {
			t.Errorf("%+v took %d", step, got)
		}
	}
	r.complete("q", 0, 9, true)
	r.complete("p", 0, 9, true)
	if got := r.put("q", limits, recordsOf("oversized x")...); got != 1 {
		t.Errorf("an empty outbox took %d, want the one record that could never fit", got)
	}
}

func TestIDsDeduplicatePerQueueUntilTheyExpire(t *testing.T) {
	r := newOutboxRig(t)
	r.put("q", roomy, recordsOf("A x Aagain x B")...)
	r.put("other", roomy, recordsOf("A")...)
	r.put("q", Limits{TotalBytes: 99, Remember: -1}, recordsOf("F")...)
	r.put("q", Limits{TotalBytes: 99}, recordsOf("N N")...)
	r.expectQueue("q", "1A 2x 3x 4B 5F 6N 7N")
	r.expectQueue("other", "1A")
	r.complete("q", 0, 7, false)
	r.restore(r.image())
	r.now = r.now.Add(time.Hour - 1)
	r.put("q", roomy, recordsOf("A C B")...)
	r.now = r.now.Add(1)
	r.put("q", roomy, recordsOf("A C F")...)
	r.put("q", roomy, recordsOf("A")...)
	r.expectQueue("q", "8C 9A")
	if known := len(r.draft.seen.expiries); known != 3 {
		t.Errorf("%d ids are in memory, want A, C and F", known)
	}
}

func TestRememberedIDsAreBounded(t *testing.T) {
	t.Parallel()
	r, forever := newOutboxRig(t), Limits{TotalBytes: 1 << 40, Remember: -1}
	records := make([]Record, RememberedIDs/10)
	for round := range 11 {
		for i := range records {
			records[i].ID = fmt.Sprint(round, "-", i)
		}
		r.put("q", forever, records...)
	}
	r.complete("q", 0, 1<<40, false)
	if known := len(r.draft.seen.expiries); known != RememberedIDs {
		t.Errorf("%d ids are in memory", known)
	}
	r.put("q", forever, Record{"1-0", []byte("kept")}, Record{"0-0", []byte("forgotten")})
	r.expectQueue("q", "550001forgotten")
}

func TestRepeatedAndLateCommandsChangeNothing(t *testing.T) {
	r := newOutboxRig(t)
	first := r.command(func(c *OutboxCommand) { c.Append("q", Limits{Depth: 2, TotalBytes: 99}, r.now, recordsOf("a b c")) })
	r.propose(first)
	r.restore(r.image())
	for writer := range uint64(rememberedWriters - 1) {
		r.run(NewOutboxCommand(100+writer, 1).Bytes())
	}
	if again := r.propose(first); again.Taken != 2 {
		t.Errorf("the repeat got %+v", again)
	}
	r.complete("q", 0, 1, false)
	r.run(NewOutboxCommand(99, 1).Bytes())
	r.propose(first)
	r.expectQueue("q", "2b")
	r.check(r.saveDraft())
	r.check(r.view(func(tx *bbolt.Tx) error {
		if n := tx.Bucket([]byte(bucketWriters)).Stats().KeyN; n != rememberedWriters {
			return fmt.Errorf("%d writers are remembered", n)
		}
		return nil
	}))
}

func TestBadOutboxCommandsChangeNothing(t *testing.T) {
	r := newOutboxRig(t)
	command := r.command(func(c *OutboxCommand) {
		c.Append("q", roomy, r.now, recordsOf("a"))
		c.Append("q", roomy, r.now, recordsOf("Bb cc"))
	}).Bytes()
	for cut := 1; cut < 30; cut++ {
		if err, _ := r.run(command[:len(command)-cut]).(error); !errors.Is(err, errMalformed) {
			t.Errorf("cut by %d: %v", cut, err)
		}
	}
	r.expectQueue("q", "")
	if _, err := parseOutboxCommand(append(command, 99, 0)); !errors.Is(err, boltfile.ErrNewer) {
		t.Errorf("an unknown step: %v", err)
	}
}

func TestReadWakesForAnAppendAndForASnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ahead := newOutboxRig(t), newOutboxRig(t)
		ahead.put("q", roomy, recordsOf("a b")...)
		for after, act := range []func(){func() { r.put("q", roomy, recordsOf("a")...) }, func() { r.restore(ahead.image()) }} {
			var got []StoredRecord
			go func() { got, _ = r.Read(t.Context(), "q", uint64(after), 9, 99) }()
			synctest.Wait()
			act()
			synctest.Wait()
			if len(got) != 1 || got[0].Number != uint64(after+1) {
				t.Errorf("after %d came %v", after, got)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := r.Read(ctx, "q", 2, 9, 99); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("at the end of the queue: %v", err)
		}
	})
}

// Plain slices are the model. A second machine takes the same log undisturbed.
func TestOutboxMatchesAModelThroughCrashesFailuresAndRestores(t *testing.T) {
	t.Parallel()
	r, random := newOutboxRig(t), rand.New(rand.NewPCG(1, 2))
	stored, completed, seen := map[string][][]byte{}, map[string]int{}, map[string]bool{}
	for step := range 600 {
		queue := fmt.Sprint("q", random.IntN(3))
		switch action := random.IntN(100); {
		case action < 55:
			records := make([]Record, 1+random.IntN(20))
			for i := range records {
				records[i].Data = bytes.Repeat([]byte{byte(step), byte(i)}, random.IntN(1<<random.IntN(17)))
				if random.IntN(3) == 0 {
					records[i].ID = fmt.Sprint(random.IntN(300))
				}
				if id := records[i].ID; id == "" || !seen[queue+id] {
					stored[queue], seen[queue+id] = append(stored[queue], records[i].Data), true
				}
			}
			r.put(queue, roomy, records...)
		case action < 95:
			completed[queue] += random.IntN(len(stored[queue]) - completed[queue] + 1)
			r.complete(queue, 0, uint64(completed[queue]), false)
		case action < 96:
			r.crash()
		case action < 97:
			r.restore(r.image())
		default:
			_ = r.inDraft(func(*draft) error { return errors.New("the disk is full") })
		}

		after, maxRecords, maxBytes := random.IntN(len(stored[queue])+1), 1+random.IntN(40), random.IntN(200_000)
		got, from := r.peek(queue, uint64(after), maxRecords, maxBytes), max(after, completed[queue])
		var want []StoredRecord
		for i, data := range stored[queue][from:] {
			if maxBytes -= len(data); i > 0 && (i == maxRecords || maxBytes < 0) {
				break
			}
			want = append(want, StoredRecord{uint64(from + i + 1), data})
		}
		if !slices.EqualFunc(got, want, func(a, b StoredRecord) bool { return a.Number == b.Number && bytes.Equal(a.Data, b.Data) }) {
			t.Fatalf("step %d: the %d records after %d differ from the model's %d", step, len(got), after, len(want))
		}
	}
	for _, q := range r.Backlogs() {
		if left := stored[q.Name][completed[q.Name]:]; q.Depth() != uint64(len(left)) || q.Bytes != uint64(len(bytes.Join(left, nil))) {
			t.Errorf("%+v should hold %d records", q, len(left))
		}
	}
	steady := newOutboxRig(t)
	steady.ApplyBatch(r.log)
	if !bytes.Equal(steady.image(), r.image()) {
		t.Error("two machines with the same log have different snapshots")
	}
}

func TestDrainedSpaceIsReusedAndTheDraftStaysSmall(t *testing.T) {
	t.Parallel()
	r, records := newOutboxRig(t), slices.Repeat([]Record{{Data: make([]byte, 300)}}, 1000)
	var sizes []int64
	for range 4 {
		for range 100 {
			r.put("q", roomy, records...)
			if r.log = nil; r.draft.weight > draftBytes {
				t.Fatalf("the draft holds %d bytes", r.draft.weight)
			}
		}
		r.complete("q", 0, 1<<40, false)
		info, err := os.Stat(r.path)
		r.check(err)
		sizes = append(sizes, info.Size())
	}
	if sizes[0] < 20<<20 || sizes[3] > 45<<20 {
		t.Errorf("four backlogs of 30 MB, one after another, grew the file through %v", sizes)
	}
	if image := r.image(); len(image) > 1<<10 {
		t.Errorf("a drained outbox has a snapshot of %d bytes", len(image))
	}
}
