// Package story tells a person at a terminal what a cohort is doing, and whether it kept its promises.
package story

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// Story is one timeline and its verdicts. It is safe for concurrent use.
type Story struct {
	out   io.Writer
	start time.Time

	mu sync.Mutex
	// told holds what several members report, so that it is said once.
	told map[string]bool
}

// New starts the clock.
func New(out io.Writer) *Story {
	return &Story{out: out, start: time.Now(), told: map[string]bool{}}
}

// Print writes text as it is.
func (s *Story) Print(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, format, args...)
}

// Chapter starts a new part of the timeline.
func (s *Story) Chapter(format string, args ...any) {
	s.Print("\n== %s\n", fmt.Sprintf(format, args...))
}

// Say adds a line to the timeline.
func (s *Story) Say(who, format string, args ...any) {
	s.Print("%7.2fs  %-7s  %s\n", time.Since(s.start).Seconds(), who, fmt.Sprintf(format, args...))
}

// SayOnce adds a line to the timeline unless it is there already.
func (s *Story) SayOnce(who, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	s.mu.Lock()
	told := s.told[who+line]
	s.told[who+line] = true
	s.mu.Unlock()
	if !told {
		s.Say(who, "%s", line)
	}
}

// Observe tells the events that matter to a reader. It is a harness.Options.Observe.
func (s *Story) Observe(e harness.Event) {
	switch e.Kind {
	case harness.Boot:
		s.Say(e.Member, "boots on version %d", e.Version)
	case harness.Swap:
		if e.Trial {
			s.Say(e.Member, "serves version %d, on trial", e.Version)
		}
	case harness.Nacked:
		s.Say(e.Member, "cannot build version %d", e.Version)
	case harness.LocalRevert:
		s.Say(e.Member, "goes back to version %d: %s", e.Version, e.Reason)
	case harness.Exited:
		s.Say(e.Member, "is gone (%s)", e.Reason)
	case harness.Elected:
		if e.Group == coordinator.ControlLog {
			s.Say(e.Member, "is the coordinator now")
		}
	case harness.Rollout:
		s.tellRollout(e)
	}
}

func (s *Story) tellRollout(e harness.Event) {
	if e.Generation == 1 {
		return // the first file, which nobody posted
	}
	switch state := wire.State(e.State); state {
	case wire.Committed:
		s.SayOnce("cohort", "every member has built version %d: committed", e.Version)
	case wire.Confirmed:
		s.SayOnce("cohort", "version %d works on every member: CONFIRMED", e.Version)
	case wire.Reverted, wire.Aborted:
		s.SayOnce("cohort", "version %d is %s: %s", e.Version, strings.ToUpper(string(state)), e.Reason)
	}
}

// Introduce says what a rig consists of.
func (s *Story) Introduce(rig *harness.Rig, leader *harness.Member, rate int) {
	s.Say("cohort", "%d processes are connected to %s; %s is the coordinator", len(rig.Members), rig.Broker.Kind, leader.ID)
	s.Say("traffic", "%d numbered messages a second go from %s to %s", rate, harness.SourceTopic, rig.Bridge.Address)
}
