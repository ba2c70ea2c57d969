package dataplane_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

const largestRecord = 64 << 10

// memoryOutbox has one queue, and counts on nothing that the interface does not promise.
type memoryOutbox struct {
	mu        sync.Mutex
	name      string
	records   [][]byte
	completed uint64
	claimed   bool
}

func (o *memoryOutbox) Append(_ context.Context, queue string, limits dataplane.QueueLimits, records []dataplane.Record) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, r := range records {
		if len(r.Data) > largestRecord {
			return i, dataplane.ErrRecordTooLarge
		}
		if len(o.records)-int(o.completed) >= limits.Depth {
			return i, dataplane.ErrOutboxFull
		}
		o.name, o.records = queue, append(o.records, slices.Clone(r.Data))
	}
	return len(records), nil
}

func (o *memoryOutbox) Claim(context.Context, string, uint64) (dataplane.QueueClaim, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	claim := dataplane.QueueClaim{Completed: o.completed, Last: uint64(len(o.records)), Interrupted: o.claimed}
	o.claimed = true
	return claim, nil
}

func (o *memoryOutbox) Read(ctx context.Context, _ string, after uint64, most, _ int) (out []dataplane.StoredRecord, _ error) {
	for ; len(out) == 0 && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		o.mu.Lock()
		for n := after; n < uint64(len(o.records)) && len(out) < most; n++ {
			out = append(out, dataplane.StoredRecord{Number: n + 1, Data: o.records[n]})
		}
		o.mu.Unlock()
	}
	return out, ctx.Err()
}

func (o *memoryOutbox) Complete(_ context.Context, _ string, _, through uint64, last bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.completed, o.claimed = through, !last
	return nil
}

func (o *memoryOutbox) Backlogs() []dataplane.Backlog {
	o.mu.Lock()
	defer o.mu.Unlock()
	if waiting := uint64(len(o.records)) - o.completed; waiting > 0 {
		return []dataplane.Backlog{{Queue: o.name, Records: waiting}}
	}
	return nil
}

const viaOutbox = "delivery_mode: shared_outbox, "

func newOutboxFixture(t *testing.T) (*fixture, *memoryOutbox) {
	t.Helper()
	f, outbox := newFixture(t), new(memoryOutbox)
	f.Reopen(func(o *dataplane.Options) { o.Outbox = outbox })
	return f, outbox
}

func (f *fixture) awaitDrained(outbox *memoryOutbox) {
	f.t.Helper()
	f.awaitAcked()
	f.Await("the outbox is empty", func() bool { return len(outbox.Backlogs()) == 0 })
}

func TestOutboxBacklogPushesBackAndTakesACorrectedAddress(t *testing.T) {
	f, outbox := newOutboxFixture(t)
	const limited = viaOutbox + "policy: {max_outbox_depth: 300}"
	f.b.fail(errDown)
	f.Run(document(path{extra: limited, address: "wrong"}), dataplane.Final)
	f.a.publish("t", 0, 1000, 0)
	f.Await("the outbox is full", func() bool { return f.Route("r").Backlog == 300 && f.a.unacked() == 700 })
	f.Run(document(path{extra: limited}), dataplane.Final)
	f.b.fail(nil)
	f.awaitDrained(outbox)
	f.expectOnce(f.b.got(), 1000)
	if r := f.Route("r"); r.Received != 1000 || r.Stored != 1000 || r.Delivered != 1000 || f.b.got()[0].address != "out" {
		t.Errorf("first went to %s: %+v", f.b.got()[0].address, r)
	}
}

func TestOutboxMarksWhatMayHaveBeenSentBefore(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture){
		"reconnect": func(f *fixture) { f.b.fail(errDown); f.b.fail(nil) },
		"restart":   func(f *fixture) { f.Restart(); f.Run(document(path{extra: viaOutbox}), dataplane.Final) },
	} {
		t.Run(name, func(t *testing.T) {
			f, outbox := newOutboxFixture(t)
			var marks []bool
			f.b.setAnswer(func(d *dataplane.Dispatch) error {
				_, marked := d.Message.Header(dataplane.HeaderPossibleDuplicate)
				if marks = append(marks, marked); len(marks) == 1 {
					return errSilence
				}
				return nil
			})
			f.Serve(document(path{extra: viaOutbox}))
			f.a.publish("t", 0, 1, 0)
			f.Await("it is sent", func() bool { return locked(f.b, func() bool { return len(marks) == 1 }) && f.a.unacked() == 0 })
			interrupt(f)
			f.awaitDrained(outbox)
			f.a.publish("t", 1, 2, 0)
			f.awaitDrained(outbox)
			if got := locked(f.b, func() []bool { return marks }); !slices.Equal(got, []bool{false, true, false}) {
				t.Errorf("marks %v", got)
			}
		})
	}
}

func TestRecordsThatARevertOrphansAreDeadLettered(t *testing.T) {
	for name, restart := range map[string]bool{"running": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			f, outbox := newOutboxFixture(t)
			f.b.setAnswer(answerAll(errSilence))
			f.Serve(document(path{}))
			f.Run(document(path{extra: viaOutbox}), dataplane.Trial)
			f.Await("it has moved", func() bool { return f.Convergence().Converged })
			f.a.publish("t", 0, 200, 0)
			f.awaitAcked()
			if restart {
				f.Restart()
			}
			f.Run(document(path{}), dataplane.Final)
			f.awaitDrained(outbox)
			f.expectDeadLetters(200)
			if letter := f.DLQ.Letters()[199]; letter.Category != dataplane.CategoryUnrouted || letter.RouteID != "r" || letter.BindingID != "r-b" {
				t.Errorf("letter %+v", letter)
			}
		})
	}
}

func TestOutboxRetriesForItsWholeBudget(t *testing.T) {
	f, outbox := newOutboxFixture(t)
	f.b.setAnswer(answerOnly(0, dataplane.Refused("X", errNo)))
	f.Serve(document(path{extra: viaOutbox + "policy: {max_replay_attempts: 2, replay_budget: 1s, backoff: {initial_interval: 1ms, max_interval: 1ms}}"}))
	f.a.publish("t", 0, 2, 0)
	f.awaitDrained(outbox)
	f.expectDeadLetters(1)
	if letter := f.DLQ.Letters()[0]; letter.Attempts <= 2 || len(f.b.got()) != 1 {
		t.Errorf("letter %+v", letter)
	}
}

func TestMessageTooLargeForTheOutboxBlocksNoOther(t *testing.T) {
	f, outbox := newOutboxFixture(t)
	f.Serve(document(path{extra: viaOutbox}))
	f.a.publish("t", 0, 1, largestRecord)
	f.a.publish("t", 1, 3, 0)
	f.awaitDrained(outbox)
	f.expectDeadLetters(1)
	if letter := f.DLQ.Letters()[0]; letter.ErrorCode != dataplane.CodeTooLarge || len(f.b.got()) != 2 {
		t.Errorf("%d arrived, and the letter says %s", len(f.b.got()), letter.ErrorCode)
	}
}
