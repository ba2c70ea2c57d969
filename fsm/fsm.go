// Package fsm holds a cohort's replicated control state: its identity, roster,
// rollouts, config history and leases. It applies log entries deterministically, with no
// side effects, and publishes the result as immutable views.
package fsm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/rollout"
)

// maxReceipts bounds the results kept for retries. A request is retried for
// seconds, and only operators' requests leave a receipt.
const maxReceipts = 1024

// FSM implements raft.FSM. View is safe to call from any goroutine.
type FSM struct {
	view atomic.Pointer[View]
	// receipts is oldest first. Only Raft's FSM goroutine touches it.
	receipts []receipt
}

type receipt struct {
	RequestID string `json:"request_id"`
	Result    Result `json:"result"`
}

// New returns the state of a cohort that has not formed.
func New() *FSM {
	f := &FSM{}
	f.publish(View{})
	return f
}

// View returns the current state.
func (f *FSM) View() *View { return f.view.Load() }

// Apply applies one Command, and returns its Result as JSON, or an error if the
// FSM has halted.
//
// An entry that cannot be read halts the FSM for good: members that can read it
// will apply it, so skipping it would split the cohort's state.
func (f *FSM) Apply(entry *raft.Log) any {
	if err := f.View().Halted; err != nil {
		return err
	}
	command, err := Unmarshal[Command](format, entry.Data)
	if err != nil {
		return f.halt(fmt.Errorf("read log entry %d: %w", entry.Index, err))
	}
	reply, err := json.Marshal(f.once(command))
	if err != nil {
		return err
	}
	return reply
}

// once executes a command, unless it is a retry of one already executed. A
// refusal is remembered too, or a delayed copy of a request that its sender saw
// refused could take effect.
func (f *FSM) once(c Command) Result {
	if c.RequestID == "" {
		return f.execute(c)
	}
	if i := slices.IndexFunc(f.receipts, func(r receipt) bool { return r.RequestID == c.RequestID }); i >= 0 {
		return f.receipts[i].Result
	}
	result := f.execute(c)
	if len(f.receipts) == maxReceipts {
		f.receipts = slices.Delete(f.receipts, 0, 1)
	}
	f.receipts = append(f.receipts, receipt{RequestID: c.RequestID, Result: result})
	return result
}

func (f *FSM) execute(c Command) Result {
	next := *f.View()
	var err error
	switch {
	case c.Form != nil:
		err = next.form(*c.Form, c.Document)
	case c.Transaction != nil:
		if err = next.changeTransaction(*c.Transaction, c.Document); err == nil && c.Rollout != nil {
			err = next.advance(*c.Rollout, c.Document)
		}
	case c.Rollout != nil:
		err = next.advance(*c.Rollout, c.Document)
	case c.Leases != nil:
		err = next.changeLeases(*c.Leases)
	case c.Roster != nil:
		err = next.changeRoster(*c.Roster)
	case c.Refound != nil:
		err = next.refound(*c.Refound)
	default:
		err = rollout.ErrMalformed
	}
	if err == nil {
		f.publish(next)
	}
	refusal, _ := errors.AsType[rollout.Refusal](err)
	return Result{Refusal: refusal, Generation: next.Machine.Latest.Generation}
}

func (f *FSM) halt(cause error) error {
	next := *f.View()
	next.Halted = cause
	f.publish(next)
	return cause
}

func (f *FSM) publish(next View) {
	next.superseded = make(chan struct{})
	if previous := f.view.Swap(&next); previous != nil {
		close(previous.superseded)
	}
}

// Snapshot captures the state. A halted FSM refuses, or Raft would compact away
// the entries that it has not applied.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	view := f.View()
	if view.Halted != nil {
		return nil, view.Halted
	}
	return snapshot{View: *view, Receipts: slices.Clone(f.receipts)}, nil
}

// Restore replaces the state with a snapshot's.
func (f *FSM) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	s, err := Unmarshal[snapshot](format, data)
	if err != nil {
		err = fmt.Errorf("read snapshot: %w", err)
		if errors.Is(err, ErrNewerFormat) {
			return f.halt(err)
		}
		return err
	}
	f.receipts = s.Receipts
	f.publish(s.View)
	return nil
}

type snapshot struct {
	View     View      `json:"view"`
	Receipts []receipt `json:"receipts"`
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	data, err := Marshal(format, s)
	if err == nil {
		_, err = sink.Write(data)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write snapshot: %w", err), sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
