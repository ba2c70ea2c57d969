package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	control "github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
)

// role picks victims. It reads the logs, since a call to a member would take longer than some phases last.
type role struct {
	name string
	find func(*stage) ([]*harness.Member, error)
	// held, unless nil, checks with the whole history that the victim still had the role.
	held func(*checker.History, checker.Fault) error
}

var (
	coordinator = role{"the coordinator", func(s *stage) ([]*harness.Member, error) { return s.actor(elected) }, lastToLog(elected)}
	follower    = role{name: "a follower", find: func(s *stage) ([]*harness.Member, error) { return s.followerBut(nil) }}
	// anotherFollower is not the last fault's victim.
	anotherFollower = role{name: "another follower", find: func(s *stage) ([]*harness.Member, error) { return s.followerBut(s.victims) }}
	sameVictim      = role{find: func(s *stage) ([]*harness.Member, error) { return s.victims, nil }}
	everyone        = role{find: func(s *stage) ([]*harness.Member, error) { return s.Members, nil }}
	// majority leaves too few for a quorum.
	majority = role{name: "a majority", find: func(s *stage) (victims []*harness.Member, _ error) {
		for _, i := range s.dice.Perm(len(s.Members))[:(len(s.Members)+1)/2] {
			victims = append(victims, s.Members[i])
		}
		return victims, nil
	}}
)

func member(i int) role {
	return role{find: func(s *stage) ([]*harness.Member, error) { return s.Members[i : i+1], nil }}
}

func elected(e harness.Event) bool { return e.Kind == harness.Elected && e.Group == control.ControlLog }

// actor is the member that last logged such an event.
func (s *stage) actor(match func(harness.Event) bool) ([]*harness.Member, error) {
	e, found := s.latest(match)
	if !found || !s.Member(e.Member).Running() {
		return nil, fmt.Errorf("%w: no running member had the role", errMissed)
	}
	return []*harness.Member{s.Member(e.Member)}, nil
}

func lastToLog(match func(harness.Event) bool) func(*checker.History, checker.Fault) error {
	return func(h *checker.History, f checker.Fault) error {
		var last harness.Event
		for _, e := range h.Events {
			if match(e) && e.Time.Before(f.From) && e.Time.After(last.Time) {
				last = e
			}
		}
		return story.Unless(last.Member == f.Members[0], "the role had passed from %s to %s", f.Members[0], last.Member)
	}
}

func (s *stage) followerBut(spared []*harness.Member) ([]*harness.Member, error) {
	leader, _ := s.latest(elected)
	fit := slices.DeleteFunc(s.Running(), func(m *harness.Member) bool { return m.ID == leader.Member || slices.Contains(spared, m) })
	if len(fit) == 0 {
		return nil, fmt.Errorf("%w: no follower was left", errMissed)
	}
	return []*harness.Member{fit[s.dice.IntN(len(fit))]}, nil
}

// lease is a kind of lease.
type lease struct {
	owner  string
	outbox bool
}

var (
	sessionLease = lease{"the owner of an exclusive session", false}
	queueLease   = lease{"the owner of an outbox queue", true}
)

// hitOwner strikes the owner of the first such lease, and waits until another member has it.
func hitOwner(l lease, f fault) step {
	return func(ctx context.Context, s *stage) error {
		var keys []string
		for _, e := range s.Events().Of(harness.LeaseGranted) {
			if e.Adopts == "" && strings.Contains(e.Key, " -> ") == l.outbox {
				keys = append(keys, e.Key)
			}
		}
		if len(keys) == 0 {
			return fmt.Errorf("no member has logged that it is %s", l.owner)
		}
		key := slices.Min(keys)
		granted := func(e harness.Event) bool { return e.Kind == harness.LeaseGranted && e.Key == key }
		owner := role{l.owner, func(s *stage) ([]*harness.Member, error) { return s.actor(granted) }, lastToLog(granted)}
		began := time.Now()
		if err := hit(owner, f)(ctx, s); err != nil {
			return err
		}
		return s.Await(ctx, "another owner", func() error {
			grant, _ := s.latest(granted)
			if grant.Member == s.victims[0].ID {
				return fmt.Errorf("%s was the last to get the lease", grant.Member)
			}
			s.tell.Say(grant.Member, "has the lease, %s later", grant.Time.Sub(began).Round(time.Millisecond))
			return nil
		})
	}
}
