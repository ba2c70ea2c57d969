package checker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// copyOf is one message at one of its destinations.
type copyOf struct{ number, place int }

// FirstArrivals returns the arrivals that are no duplicates.
func (s Stream) FirstArrivals() []Arrival {
	seen := make(map[copyOf]bool, len(s.Arrivals))
	return slices.DeleteFunc(slices.Clone(s.Arrivals), func(a Arrival) bool {
		again := seen[copyOf{a.Number, a.Place}]
		seen[copyOf{a.Number, a.Place}] = true
		return again
	})
}

// Missing returns the numbers that were accepted and are neither in the DLQ nor at every destination.
func (s Stream) Missing() []int {
	numbers, _ := s.shortfall()
	return numbers
}

// shortfall also returns the places that lack a message. The messages are
// alike, so each must also reach any place that one did, as down a chain of routes.
func (s Stream) shortfall() (numbers []int, short map[int]bool) {
	owed, got, dead, short := map[int]int{}, make(map[copyOf]int, len(s.Arrivals)), map[int]bool{}, map[int]bool{}
	for _, d := range s.Destinations {
		owed[d.Place]++
	}
	for _, a := range s.Arrivals {
		owed[a.Place] = max(owed[a.Place], 1)
		got[copyOf{a.Number, a.Place}]++
	}
	for _, number := range s.DeadLetters {
		dead[number] = true
	}
	for number, accepted := range s.Accepted {
		if !accepted || dead[number] {
			continue
		}
		missing := len(owed) == 0
		for place, copies := range owed {
			if got[copyOf{number, place}] < copies {
				missing, short[place] = true, true
			}
		}
		if missing {
			numbers = append(numbers, number)
		}
	}
	return numbers, short
}

func (h *History) nothingLost() error {
	for _, s := range h.Streams {
		if !slices.Contains(s.Accepted, true) {
			return fmt.Errorf("nothing was sent to %s", s.Name)
		}
		if missing, short := s.shortfall(); len(missing) > 0 {
			var where strings.Builder
			for _, d := range s.Destinations {
				if short[d.Place] {
					where.WriteString(", at " + d.Name)
				}
			}
			return fmt.Errorf("%s lost %d, from number %d to number %d%s", s.Name, len(missing), missing[0], missing[len(missing)-1], &where)
		}
	}
	if len(h.Streams) == 0 {
		return errors.New("nothing was sent")
	}
	return nil
}

func (h *History) noDeadLetters() error {
	for _, s := range h.Streams {
		if len(s.DeadLetters) > 0 {
			return fmt.Errorf("it holds %d of %s", len(s.DeadLetters), s.Name)
		}
	}
	return nil
}

func (h *History) order() Verdict {
	v := Verdict{Promise: "first arrivals kept their order", Unjudged: cmp.Or(h.Unordered, "members share every source")}
	for _, s := range h.Streams {
		if !s.Ordered || h.Unordered != "" {
			continue
		}
		v.Unjudged = ""
		latest := map[int]int{}
		for _, a := range s.FirstArrivals() {
			if a.Number < latest[a.Place] {
				v.Violation = fmt.Errorf("message %d of %s came after %d", a.Number, s.Name, latest[a.Place])
				return v
			}
			latest[a.Place] = a.Number
		}
	}
	return v
}

// Figures are measured, and fail no check by their size.
type Figures struct {
	Sent        int `json:"sent"`
	Delivered   int `json:"delivered"`
	Lost        int `json:"lost"`
	Duplicates  int `json:"duplicates"`
	DeadLetters int `json:"dead_letters"`
	// LongestPause is the longest time between two first arrivals of one stream.
	LongestPause time.Duration `json:"longest_pause_ns"`
	// Mixed is for how long, in all, living members ran different versions.
	Mixed time.Duration `json:"mixed_versions_ns"`
}

// Figures measures the run.
func (h *History) Figures() Figures {
	f := Figures{Mixed: round(h.mixed())}
	for _, s := range h.Streams {
		for _, accepted := range s.Accepted {
			if accepted {
				f.Sent++
			}
		}
		firsts := s.FirstArrivals()
		for i := 1; i < len(firsts); i++ {
			f.LongestPause = max(f.LongestPause, round(firsts[i].At.Sub(firsts[i-1].At)))
		}
		f.Lost += len(s.Missing())
		f.Duplicates += len(s.Arrivals) - len(firsts)
		f.DeadLetters += len(slices.Compact(slices.Sorted(slices.Values(s.DeadLetters))))
	}
	f.Delivered = f.Sent - f.Lost - f.DeadLetters
	return f
}

func (h *History) mixed() (total time.Duration) {
	stints := h.Stints()
	var edges []time.Time
	for _, s := range stints {
		edges = append(edges, s.From, s.Until)
	}
	slices.SortFunc(edges, time.Time.Compare)
	for i := 1; i < len(edges); i++ {
		versions := map[uint64]bool{}
		for _, s := range stints {
			if !s.From.After(edges[i-1]) && !s.Until.Before(edges[i]) {
				versions[s.Version] = true
			}
		}
		if len(versions) > 1 {
			total += edges[i].Sub(edges[i-1])
		}
	}
	return total
}
