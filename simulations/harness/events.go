package harness

import (
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// Kind is the stable name of an event.
type Kind string

// The kinds that members log, as docs/rollouts.md describes them.
const (
	Boot        Kind = "boot"
	Staged      Kind = "staged"
	Nacked      Kind = "nacked"
	Swap        Kind = "swap"
	LocalRevert Kind = "local_revert"
	Rollout     Kind = "rollout"
)

// The kinds that members log about leases, as docs/ownership.md describes them.
const (
	Elected       Kind = "elected"
	LeaseGranted  Kind = "lease_granted"
	LeaseReleased Kind = "lease_released"
	LeaseLapsed   Kind = "lease_lapsed"
	LeaseLost     Kind = "lease_lost"
)

// The kinds that the harness adds, so that faults stand in the same history.
const (
	Started    Kind = "process_started"
	Killed     Kind = "process_killed"
	Terminated Kind = "process_terminated"
	Frozen     Kind = "process_frozen"
	Thawed     Kind = "process_thawed"
	Exited     Kind = "process_exited"
)

// Event is one line of a member's log, or something done to its process.
type Event struct {
	Member string `json:"-"`
	// Life counts the member's processes, from 1.
	Life int `json:"-"`
	// Line is the text as logged, with any attribute that has no field here.
	Line string `json:"-"`

	Time       time.Time `json:"time"`
	Kind       Kind      `json:"event"`
	Message    string    `json:"msg"`
	Generation uint64    `json:"generation"`
	Version    uint64    `json:"version"`
	Trial      bool      `json:"trial"`
	Standing   string    `json:"standing"`
	State      string    `json:"state"`
	Cause      string    `json:"cause"`
	Reason     string    `json:"reason"`
	Window     string    `json:"window"`

	Key        string    `json:"key"`
	Token      uint64    `json:"token"`
	Holder     string    `json:"holder"`
	Adopts     string    `json:"adopts"`
	ValidUntil time.Time `json:"valid_until"`
	Group      string    `json:"group"`
}

// parseEvent keeps a line that is not JSON, such as a panic, as a bare message.
func parseEvent(line string) Event {
	var event Event
	if json.Unmarshal([]byte(line), &event) != nil {
		event = Event{Time: time.Now(), Message: line}
	}
	event.Line = line
	return event
}

// Events is a history. Each member's part is in the order that it happened.
type Events []Event

// Where returns the events that match.
func (events Events) Where(match func(Event) bool) Events {
	return slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return !match(e) })
}

// Of returns the events of one kind.
func (events Events) Of(kind Kind) Events {
	return events.Where(func(e Event) bool { return e.Kind == kind })
}

// journal collects the events of every member.
type journal struct {
	mu      sync.Mutex
	events  Events
	observe func(Event)
}

func (j *journal) add(event Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
	if j.observe != nil {
		j.observe(event)
	}
}

// mute keeps the cleanup from being observed as faults.
func (j *journal) mute() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observe = nil
}

func (j *journal) all() Events {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.events) // only ever appended to
}
