package checker

import (
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// History is what one run showed. All of it was timed on one machine's clock.
type History struct {
	Start, End time.Time
	Members    []string
	// Events are from the members' logs, and what was done to their processes.
	Events harness.Events
	Faults []Fault
	Posts  []Post
	// Rollouts has each final rollout once for each member whose API reported it.
	Rollouts []Reported
	// Last has what each member's API said once the faults had ended.
	Last    map[string]wire.Status
	Streams []Stream
	// Unlabelled says that the traffic cannot show which config routed it.
	Unlabelled bool
	// Unordered, if set, is why no order is promised in this run.
	Unordered string
	// Samples were taken between faults, in a run that watches for leaks.
	Samples []Sample
}

// Fault is something that was done to the cohort. Until is zero if it never ended.
type Fault struct {
	What string `json:"what"`
	// Members is empty if it hit no member in particular.
	Members []string  `json:"members,omitempty"`
	From    time.Time `json:"from"`
	Until   time.Time `json:"until,omitzero"`
}

// Post is a config that the cohort answered.
type Post struct {
	// Label is what the config stamps on messages.
	Label int
	// Generation is zero if it was refused.
	Generation uint64
}

// Reported is a rollout as one member tells it.
type Reported struct {
	Member string
	wire.Rollout
}

// Stream is the numbered messages of one topic.
type Stream struct {
	Name string
	// Ordered says that one connection at a time reads them.
	Ordered bool
	// Accepted says, by number, whether the source broker accepted the message.
	Accepted []bool
	// Destinations are those that the config gives the messages.
	Destinations []Destination
	// Arrivals are in the order in which they came.
	Arrivals    []Arrival
	DeadLetters []int
}

// Destination is owed a copy of each message of a stream. Several may have one Place.
type Destination struct {
	Name  string
	Place int
}

// Arrival is a message that reached a subscriber outside the cohort.
type Arrival struct {
	At     time.Time
	Number int
	// Place tells the destinations of one stream apart.
	Place int
	Label int
}

// Sample is a member's usage at one time.
type Sample struct {
	Member string    `json:"member"`
	At     time.Time `json:"at"`
	harness.Usage
}

// Stint is a time for which one process served one version with one standing.
type Stint struct {
	Member      string
	Life        int
	Version     uint64
	Trial       bool
	From, Until time.Time
}

// Stints returns every stint, in order for each member.
func (h *History) Stints() (stints []Stint) {
	open := map[string]int{}
	for _, e := range h.Events {
		if e.Kind != harness.Swap && e.Kind != harness.Killed && e.Kind != harness.Exited {
			continue
		}
		if i, serving := open[e.Member]; serving {
			stints[i].Until = e.Time
			delete(open, e.Member)
		}
		if e.Kind == harness.Swap {
			open[e.Member] = len(stints)
			stints = append(stints, Stint{e.Member, e.Life, e.Version, e.Trial, e.Time, h.End})
		}
	}
	return stints
}

// first returns the earliest event that matches.
func (h *History) first(match func(harness.Event) bool) (found harness.Event, ok bool) {
	for _, e := range h.Events {
		if match(e) && (!ok || e.Time.Before(found.Time)) {
			found, ok = e, true
		}
	}
	return found, ok
}

// Entered returns the earliest time at which any member logged a rollout's entry into a state.
func (h *History) Entered(generation uint64, state wire.State) (harness.Event, bool) {
	return h.first(func(e harness.Event) bool {
		return e.Kind == harness.Rollout && e.Generation == generation && wire.State(e.State) == state
	})
}

// Outcome returns a final rollout as some member reported it.
func (h *History) Outcome(generation uint64) (wire.Rollout, bool) {
	if i := slices.IndexFunc(h.Rollouts, func(r Reported) bool { return r.Generation == generation }); i >= 0 {
		return h.Rollouts[i].Rollout, true
	}
	return wire.Rollout{}, false
}
