package coordinator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
)

const (
	// silenceLimit is how long a member may go unheard before it is adopted.
	// Mosquitto's default queue holds two seconds of 500 messages a second.
	silenceLimit = time.Second
	// gatherLimit bounds the wait for every member's bid on a new key.
	gatherLimit = 250 * time.Millisecond
	// stallLimit is how late the coordinator may wake before it takes the silence for its own.
	stallLimit = 500 * time.Millisecond
)

// arbiter is the coordinator's side of leases, for one term. It knows nothing
// of earlier terms but the log, so it takes each lease as renewed when it began.
type arbiter struct {
	m     *Member
	term  uint64
	began time.Time
	// ready is closed once the view holds all that earlier terms decided.
	ready chan struct{}
	wake  chan struct{}

	mu       sync.Mutex
	contacts map[string]*contact
	// tenures is by token.
	tenures map[uint64]*tenure
	// gatherUntil is set while new keys wait for bids.
	gatherUntil time.Time
}

// contact is what a member last said.
type contact struct {
	placement.Member
	serial uint64
	gone   bool
	// silentAt is when the member will count as silent.
	silentAt time.Time
}

// tenure is what has been promised of one lease.
type tenure struct {
	// expires is later than the holder's own reckoning.
	expires time.Time
	// ttl is the length of the next renewal.
	ttl time.Duration
	// ended is set before the log is told, and stops renewals for good.
	ended, finished bool
}

// arbitrate runs an arbiter for each term that this member leads.
func (m *Member) arbitrate(ctx context.Context) {
	for ctx.Err() == nil {
		leadership := m.group.Changed()
		term, leading := m.group.LeaderTerm()
		if !leading {
			select {
			case <-leadership:
			case <-ctx.Done():
			}
			continue
		}
		a := &arbiter{
			m: m, term: term, began: time.Now(), ready: make(chan struct{}), wake: make(chan struct{}, 1),
			contacts: map[string]*contact{}, tenures: map[uint64]*tenure{},
		}
		m.arbiter.set(a)
		a.run(ctx)
	}
}

func (a *arbiter) leads() bool {
	term, leading := a.m.group.LeaderTerm()
	return leading && term == a.term
}

// persist repeats a step until it works, and reports whether it did within the term.
func (a *arbiter) persist(ctx context.Context, step func(context.Context) error) bool {
	for step(ctx) != nil {
		if !a.leads() || !pause(ctx, coordinateRetry) {
			return false
		}
	}
	return true
}

func (a *arbiter) run(ctx context.Context) {
	if !a.persist(ctx, a.m.group.CatchUp) {
		return
	}
	for _, l := range a.m.state.View().Leases {
		a.tenures[l.Token] = &tenure{expires: a.m.after(a.began, l.TTL), ttl: l.TTL}
	}
	close(a.ready)

	for leadership := a.m.group.Changed(); a.leads() && ctx.Err() == nil; leadership = a.m.group.Changed() {
		view := a.m.state.View()
		change, next := a.decide(view)
		if !change.Empty() {
			// Nothing else is decided while a change is in doubt.
			if !a.persist(ctx, func(ctx context.Context) error { return a.record(ctx, change) }) {
				return
			}
			continue
		}
		// A pause shows only by how late the wake is, so a long sleep would hide one that outlasts silenceLimit.
		if soon := time.Now().Add(checkInInterval); next.After(soon) {
			next = soon
		}
		select {
		case <-a.wake:
		case <-view.Superseded():
		case <-leadership:
		case <-at(next):
		case <-ctx.Done():
		}
		if !next.IsZero() && time.Since(next) > stallLimit {
			a.forgive()
		}
	}
}

func (a *arbiter) record(ctx context.Context, change fsm.LeaseChange) error {
	entry, err := fsm.Command{Leases: &change}.Encode()
	if err == nil {
		_, _, err = a.m.group.ProposeAsLeader(ctx, a.term, entry)
	}
	return err
}

// forgive gives every member time to be heard after the coordinator was paused.
func (a *arbiter) forgive() {
	a.mu.Lock()
	defer a.mu.Unlock()
	grace := a.m.deadline(silenceLimit)
	for _, t := range a.tenures {
		t.expires = later(t.expires, grace)
	}
	for _, c := range a.contacts {
		if c.Presence == placement.Present {
			c.silentAt = grace
		}
	}
}

// decide returns the change that is due, and when time alone may bring another.
func (a *arbiter) decide(view *fsm.View) (change fsm.LeaseChange, next time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	passed := func(deadline time.Time) bool {
		if deadline.After(now) && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
		return !deadline.After(now)
	}

	s := placement.Situation{Leases: view.Leases, Departed: view.Departed}
	for _, id := range fsm.IDs(view.Roster) {
		c := a.contact(id)
		if passed(c.silentAt) {
			c.Presence = placement.Silent
		}
		s.Members = append(s.Members, c.Member)
	}
	maps.DeleteFunc(a.contacts, func(id string, _ *contact) bool { return !view.InRoster(id) })
	current := tokens(view)
	maps.DeleteFunc(a.tenures, func(token uint64, _ *tenure) bool { return token <= view.LastToken && !current[token] })

	for _, l := range view.Leases {
		t := a.tenure(l)
		t.ttl = l.TTL
		if c := a.contacts[l.Holder]; c != nil && c.gone && c.Process == l.Process {
			t.ended = true
		}
		if !t.ended && passed(t.expires) {
			t.ended = true
			a.m.leaseEvent(slog.LevelWarn, "lease_lapsed", "a lease was not renewed in time", l)
		}
		if t.ended {
			s.Ending = append(s.Ending, fsm.LeaseEnd{Key: l.Key, Token: l.Token, Finished: t.finished})
		}
	}

	s.Impatient = !a.gatherUntil.IsZero() && passed(a.gatherUntil)
	change, gathering := placement.Decide(s)
	if !gathering {
		a.gatherUntil = time.Time{}
	} else if a.gatherUntil.IsZero() {
		a.gatherUntil = a.m.deadline(gatherLimit)
		passed(a.gatherUntil)
	}
	change.Amend = a.honourPromises(view, change.Amend)
	return change, next
}

// honourPromises keeps a shorter TTL out of the log until the longer renewals
// have run out, since the next coordinator will wait only as long as the log says.
func (a *arbiter) honourPromises(view *fsm.View, amendments []fsm.Lease) (due []fsm.Lease) {
	for _, amended := range amendments {
		l, _ := view.Lease(amended.Key)
		if t := a.tenure(l); amended.TTL < l.TTL {
			if t.ttl = amended.TTL; t.expires.After(a.m.deadline(t.ttl)) {
				amended.TTL = l.TTL
			}
		}
		if amended != l {
			due = append(due, amended)
		}
	}
	return due
}

func (a *arbiter) contact(id string) *contact {
	if a.contacts[id] == nil {
		a.contacts[id] = &contact{Member: placement.Member{ID: id}, silentAt: a.m.deadline(silenceLimit)}
	}
	return a.contacts[id]
}

func (a *arbiter) tenure(l fsm.Lease) *tenure {
	if a.tenures[l.Token] == nil {
		a.tenures[l.Token] = &tenure{expires: a.m.deadline(l.TTL), ttl: l.TTL}
	}
	return a.tenures[l.Token]
}

// answerCheckIn renews a member's leases. The promise is made before the lead is
// verified, so that no successor can have begun its wait before the holder began its count.
func (m *Member) answerCheckIn(ctx context.Context, from string, in checkIn) (renewal, error) {
	a, err := await(ctx, m.arbiter.get, func(a *arbiter) bool { return !m.group.IsLeader() || a != nil && a.leads() })
	if err != nil || a == nil || !a.leads() {
		return renewal{}, replica.ErrNotLeader
	}
	select {
	case <-a.ready:
	case <-ctx.Done():
		return renewal{}, replica.ErrNotLeader
	}
	reply := a.hear(from, in)
	if len(reply.TTLs) > 0 && m.group.VerifyLeader(ctx) != nil || !a.leads() {
		return renewal{}, replica.ErrNotLeader
	}
	return reply, nil
}

func (a *arbiter) hear(from string, in checkIn) renewal {
	a.mu.Lock()
	defer a.mu.Unlock()
	view := a.m.state.View()
	reply := renewal{TTLs: map[uint64]time.Duration{}}
	news := false
	if view.InRoster(from) {
		c := a.contact(from)
		news = c.note(in, a.m.deadline(silenceLimit))
		reply.NeedsStance = c.Process != in.Process || c.serial < in.Serial
	}
	for _, l := range view.Leases {
		if l.Holder != from {
			continue
		}
		t := a.tenure(l)
		switch finished, released := in.Released[l.Token]; {
		case t.ended:
		case released:
			t.ended, t.finished, news = true, finished, true
		case l.Process == in.Process && l.Token <= in.Seen && view.InRoster(from):
			t.expires = later(t.expires, a.m.deadline(t.ttl))
			reply.TTLs[l.Token] = t.ttl
		}
	}
	if news {
		nudge(a.wake)
	}
	return reply
}

// note records a check-in, and reports whether it may change the placement.
func (c *contact) note(in checkIn, silentAt time.Time) (news bool) {
	if in.Stance != nil && (c.Process != in.Process || c.serial < in.Serial) {
		c.Process, c.serial, c.Stance, c.gone, news = in.Process, in.Serial, *in.Stance, in.Gone, true
	}
	if c.Process == in.Process {
		news = news || c.Presence != placement.Present || c.Faulty != in.Faulty
		c.Presence, c.Faulty, c.silentAt = placement.Present, in.Faulty, silentAt
	}
	return news
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
