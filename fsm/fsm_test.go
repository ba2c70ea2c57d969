package fsm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/rollout"
)

func apply(t *testing.T, f *FSM, c Command) Result {
	t.Helper()
	data, err := c.Encode()
	if err != nil {
		t.Fatal(err)
	}
	var result Result
	if err := json.Unmarshal(f.Apply(&raft.Log{Data: data}).([]byte), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

var founding = Command{
	Form:     &Form{CohortID: "c", Roster: []Member{{ID: "a", DirID: "d"}}, Digest: "first", At: time.Unix(1, 0).UTC()},
	Document: []byte("first"),
}

func formed(t *testing.T) *FSM {
	t.Helper()
	f := New()
	if got := apply(t, f, founding); got != (Result{Generation: 1}) {
		t.Fatalf("form: %+v", got)
	}
	return f
}

func propose(id string) Command {
	return Command{
		RequestID: id, Document: []byte(id),
		Rollout: &rollout.Command{Propose: &rollout.Propose{Digest: id, StageTimeout: time.Second}},
	}
}

func ack(generation uint64) Command {
	return Command{Rollout: &rollout.Command{Ack: &rollout.Ack{Generation: generation, Member: "a"}}}
}

type sink struct {
	raft.DiscardSnapshotSink
	data bytes.Buffer
}

func (s *sink) Write(p []byte) (int, error) { return s.data.Write(p) }

func save(t *testing.T, f *FSM) *bytes.Buffer {
	t.Helper()
	s, err := f.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	var out sink
	if err := s.Persist(&out); err != nil {
		t.Fatal(err)
	}
	return &out.data
}

func TestFormsOnce(t *testing.T) {
	if got := apply(t, New(), propose("x")); got.Refusal != ErrNotFormed {
		t.Errorf("propose before forming: %+v", got)
	}
	f := formed(t)
	other := Command{Form: &Form{CohortID: "other", Roster: []Member{{ID: "z"}}, Digest: "z"}}
	if got := apply(t, f, other); got.Refusal != ErrFormed || f.View().CohortID != "c" {
		t.Errorf("second form: %+v, cohort %q", got, f.View().CohortID)
	}
}

func TestRetriesReturnTheFirstResultEvenAfterARestore(t *testing.T) {
	f := formed(t)
	accepted, refused := apply(t, f, propose("x")), apply(t, f, propose("y"))
	if accepted != (Result{Generation: 2}) || refused.Refusal != rollout.ErrBusy {
		t.Fatalf("got %+v and %+v", accepted, refused)
	}
	apply(t, f, Command{Rollout: &rollout.Command{Cancel: &rollout.Cancel{Generation: 2}}})

	restored := New()
	if err := restored.Restore(io.NopCloser(save(t, f))); err != nil {
		t.Fatal(err)
	}
	if x, y := apply(t, restored, propose("x")), apply(t, restored, propose("y")); x != accepted || y != refused {
		t.Errorf("retries gave %+v and %+v", x, y)
	}
	if r := restored.View().Machine.Latest; r.Generation != 2 || r.State != rollout.Aborted {
		t.Errorf("a retry started a rollout: %+v", r)
	}
}

func TestRestoreReplacesTheStateAndWakesWatchers(t *testing.T) {
	f := formed(t)
	apply(t, f, propose("x"))
	apply(t, f, ack(2))
	apply(t, f, propose("y"))

	behind := formed(t)
	watched := behind.View()
	if err := behind.Restore(io.NopCloser(save(t, f))); err != nil {
		t.Fatal(err)
	}
	select {
	case <-watched.Superseded():
	default:
		t.Error("watchers were not woken")
	}
	got, want := *behind.View(), *f.View()
	got.superseded, want.superseded = nil, nil
	if !reflect.DeepEqual(got, want) {
		t.Errorf("restored\n%+v\nwant\n%+v", got, want)
	}
}

func TestViewsNeverChange(t *testing.T) {
	f := formed(t)
	apply(t, f, propose("x"))
	apply(t, f, ack(2))
	view := f.View()
	before, _ := json.Marshal(view)
	apply(t, f, propose("y"))
	apply(t, f, ack(3))
	if after, _ := json.Marshal(view); !bytes.Equal(before, after) {
		t.Errorf("the view changed from\n%s\nto\n%s", before, after)
	}
}

func TestHistoryStaysFlat(t *testing.T) {
	f := formed(t)
	sizes := map[int]int{}
	for i := 1; i <= 2500; i++ {
		apply(t, f, ack(apply(t, f, propose(fmt.Sprintf("%04d", i))).Generation))
		if i == 2100 || i == 2500 {
			sizes[i] = save(t, f).Len()
		}
	}
	if sizes[2100] != sizes[2500] {
		t.Errorf("snapshot sizes: %v", sizes)
	}
	v := f.View()
	if len(v.Rollouts()) != maxRollouts || len(v.Configs) != maxConfigs || string(v.Confirmed().Document) != "2500" {
		t.Errorf("%d rollouts, %d configs, confirmed %q", len(v.Rollouts()), len(v.Configs), v.Confirmed().Document)
	}
	if want := []Outcome{{State: rollout.Committed, Count: 2500}}; !reflect.DeepEqual(v.Outcomes, want) {
		t.Errorf("outcomes: %+v", v.Outcomes)
	}
	for generation, kept := range map[uint64]bool{0: false, 2401: false, 2402: true, 2501: true, 2502: false} {
		if r, ok := v.Rollout(generation); ok != kept || ok && r.Generation != generation {
			t.Errorf("Rollout(%d) = %d, %v", generation, r.Generation, ok)
		}
	}
}

func TestFailedConfigsAreKeptForAWhile(t *testing.T) {
	f := formed(t)
	for i := range maxFailed + 1 {
		generation := apply(t, f, propose(fmt.Sprint("try ", i))).Generation
		apply(t, f, Command{Rollout: &rollout.Command{At: time.Unix(1, 0), Cancel: &rollout.Cancel{Generation: generation, Actor: "ops"}}})
	}
	v := f.View()
	_, oldest := v.Config(2)
	if next, _ := v.Config(3); oldest || string(next.Document) != "try 1" || v.Confirmed().Version != 1 {
		t.Errorf("failed: %+v, confirmed: %+v", v.Failed, v.Configs)
	}
}

func TestConfigHistoryIsBoundedInBytes(t *testing.T) {
	var v View
	document := make([]byte, maxConfigBytes/4)
	for version := range uint64(6) {
		v.keep(Config{Version: version, Document: document})
	}
	if len(v.Configs) != 4 || v.Confirmed().Version != 5 {
		t.Errorf("%d configs, confirmed %d", len(v.Configs), v.Confirmed().Version)
	}
}

func TestNewerFormatsHalt(t *testing.T) {
	const newer = `{"body":["another shape"],"format":2}`
	for name, feed := range map[string]func(*FSM){
		"entry":    func(f *FSM) { f.Apply(&raft.Log{Data: []byte(newer)}) },
		"snapshot": func(f *FSM) { _ = f.Restore(io.NopCloser(strings.NewReader(newer))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := formed(t)
			feed(f)
			if err := f.View().Halted; !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "upgrade") {
				t.Fatalf("halted: %v", err)
			}
			data, _ := propose("x").Encode()
			f.Apply(&raft.Log{Data: data})
			if f.View().Machine.Latest.Generation != 1 {
				t.Error("a halted FSM applied a later entry")
			}
			if _, err := f.Snapshot(); err == nil {
				t.Error("a halted FSM took a snapshot")
			}
		})
	}
}
