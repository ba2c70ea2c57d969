package coordinator

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
)

const (
	checkInInterval = 200 * time.Millisecond
	// checkInTimeout leaves time for a second try within one default lease.
	checkInTimeout = 700 * time.Millisecond
	// skewShare is the part of a TTL, as a divisor, that a holder gives up in case
	// its clock runs slower than the coordinator's.
	skewShare = 10
)

// checkIn is all that a member tells the coordinator about leases.
type checkIn struct {
	Process string
	// Serial numbers the stance, which is sent only until the coordinator has it.
	Serial uint64
	Stance *placement.Stance
	// Gone releases all that the process holds, or is about to be granted.
	Gone bool
	// Seen is the last token in the member's view. A grant that it never learns of must lapse.
	Seen   uint64
	Faulty bool
	// Released is by token, and true for a lease whose sessions have been ended.
	Released map[uint64]bool
}

type renewal struct {
	// TTLs is by token.
	TTLs        map[uint64]time.Duration
	NeedsStance bool
}

// Holder is a member's side of leases. It is safe for concurrent use, and only
// Leave waits on the network.
type Holder struct {
	m *Member
	// life tells this process from others on the same data directory.
	life          string
	wake, changed chan struct{}
	// held is by token. It is replaced under mu and never written into, since
	// every write batch reads it.
	held atomic.Pointer[map[uint64]holding]
	// delivered is the serial of the last stance that a coordinator took.
	delivered watched[uint64]

	mu     sync.Mutex
	stance placement.Stance
	serial uint64
	gone   bool
	// spoke is set once the coordinator may be acting on a stance of this process.
	spoke    bool
	released map[uint64]bool
}

type holding struct {
	lease fsm.Lease
	until time.Time
}

func newHolder(m *Member) *Holder {
	h := &Holder{m: m, life: rand.Text(), wake: make(chan struct{}, 1), changed: make(chan struct{}, 1), released: map[uint64]bool{}}
	h.held.Store(&map[uint64]holding{})
	return h
}

// Holder returns the member's side of leases.
func (m *Member) Holder() *Holder { return m.holder }

func (h *Holder) directory() string { return h.m.identity.load().DirID + "/" }
func (h *Holder) process() string   { return h.directory() + h.life }

// Declare replaces the member's stance, which the caller must not change afterwards.
func (h *Holder) Declare(stance placement.Stance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.gone && (h.serial == 0 || !reflect.DeepEqual(stance, h.stance)) {
		h.stance = stance
		h.serial++
		nudge(h.wake)
	}
}

// Leases lists the cohort's leases by key. It is empty until the member has
// caught up with the log. The caller must not change it.
func (h *Holder) Leases() []fsm.Lease {
	if !h.m.isCaughtUp() {
		return nil
	}
	return h.m.state.View().Leases
}

// IsFinished reports whether a key is free, and its last holder ended its sessions.
func (h *Holder) IsFinished(key string) bool {
	return h.m.isCaughtUp() && slices.Contains(h.m.state.View().Finished, key)
}

// ValidUntil is the moment up to which no other process can hold the key. It is
// in the past unless this one holds it under that token and has renewed it.
func (h *Holder) ValidUntil(key string, token uint64) time.Time {
	if held := (*h.held.Load())[token]; held.lease.Key == key {
		return held.until
	}
	return time.Time{}
}

// Release gives up a lease that the process will not use again. Finished says
// that the sessions under it have been ended. It may be repeated.
func (h *Holder) Release(key string, token uint64, finished bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l, _ := h.m.state.View().Lease(key)
	if _, repeated := h.released[token]; repeated || l.Token != token || l.Process != h.process() {
		return
	}
	h.release(finished, l)
	nudge(h.wake)
}

func (h *Holder) release(finished bool, leases ...fsm.Lease) {
	before := *h.held.Load()
	held := maps.Clone(before)
	for _, l := range leases {
		delete(held, l.Token)
	}
	h.held.Store(&held)
	now := time.Now()
	for _, l := range leases {
		if _, repeated := h.released[l.Token]; !repeated {
			h.released[l.Token] = finished
			until := slices.MinFunc([]time.Time{now, before[l.Token].until}, time.Time.Compare)
			h.m.leaseEvent(slog.LevelInfo, "lease_released", "released a lease", l, "valid_until", until)
		}
	}
}

// HasQuorum reports whether the member is in touch with a coordinator.
func (h *Holder) HasQuorum() bool { return h.m.group.HasQuorum() }

// Changed is signalled when Leases or HasQuorum change, and when a lease that
// was not valid becomes so. It has room for one signal, and one reader.
func (h *Holder) Changed() <-chan struct{} { return h.changed }

// Leave gives up every lease for good, and asks for the member to be adopted.
// Call it once the sessions are closed. It returns when the cohort has heard.
func (h *Holder) Leave(ctx context.Context) error {
	h.mu.Lock()
	h.gone, h.stance = true, placement.Stance{Shares: h.stance.Shares, Away: true}
	h.serial++
	serial, spoke := h.serial, h.spoke
	h.release(false, h.own(h.m.state.View())...)
	h.mu.Unlock()
	if !spoke {
		return nil
	}
	nudge(h.wake)

	ctx, cancel := h.m.whileOpen(ctx)
	defer cancel()
	_, err := await(ctx, h.delivered.get, func(delivered uint64) bool { return delivered >= serial })
	if err == nil {
		_, err = await(ctx, h.m.view, func(v *fsm.View) bool { return len(h.own(v)) == 0 })
	}
	if err != nil {
		return fmt.Errorf("tell the coordinator: %w", err)
	}
	return nil
}

func (h *Holder) own(view *fsm.View) (own []fsm.Lease) {
	process := h.process()
	for _, l := range view.Leases {
		if l.Process == process {
			own = append(own, l)
		}
	}
	return own
}

// announce passes on changes of the log and the lead, even while a check-in hangs.
func (h *Holder) announce(ctx context.Context) {
	caughtUp := h.m.caughtUp
	for {
		view, leadership := h.m.state.View(), h.m.group.Changed()
		nudge(h.changed)
		nudge(h.wake)
		select {
		case <-caughtUp:
			caughtUp = nil
		case <-view.Superseded():
		case <-leadership:
		case <-ctx.Done():
			return
		}
	}
}

// run checks in at once on any change, and then at a steady pace for as long as
// the member has a part in leases.
func (h *Holder) run(ctx context.Context) {
	for needsStance := false; ctx.Err() == nil; {
		var next time.Time
		if in, due := h.compose(needsStance); due {
			sent := time.Now()
			call, cancel := context.WithTimeout(ctx, checkInTimeout)
			reply, err := replica.AskLeader(call, h.m.group, h.m.endpoint, callCheckIn, in)
			cancel()
			if next = sent.Add(checkInInterval); err == nil {
				h.renew(sent, reply.TTLs)
				if needsStance = reply.NeedsStance; !needsStance {
					h.delivered.set(in.Serial)
				} else if in.Stance == nil {
					continue
				}
			}
		}
		select {
		case <-h.wake:
		case <-at(next):
		case <-ctx.Done():
		}
	}
}

func (h *Holder) compose(needsStance bool) (in checkIn, due bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.serial == 0 || !h.m.isCaughtUp() {
		return in, false
	}
	view := h.m.state.View()
	h.forgetEnded(view)
	in = checkIn{Process: h.process(), Serial: h.serial, Gone: h.gone, Seen: view.LastToken, Faulty: h.m.group.Health() != nil}

	// The directory's lock proves its earlier processes dead, so their leases need not run out.
	directory := h.directory()
	var inherited []fsm.Lease
	for _, l := range view.Leases {
		if l.Process != in.Process && strings.HasPrefix(l.Process, directory) {
			inherited = append(inherited, l)
		}
	}
	if len(inherited) > 0 {
		h.release(false, inherited...)
	}
	in.Released = maps.Clone(h.released)

	unsent := h.delivered.load() != h.serial
	if unsent || needsStance {
		in.Stance = new(h.stance)
	}
	involved := func(l fsm.Lease) bool { return l.Holder == h.m.id || l.Adopts == h.m.id }
	due = !h.stance.Idle() || h.spoke && unsent || slices.ContainsFunc(view.Leases, involved)
	h.spoke = h.spoke || due
	return in, due
}

// forgetEnded drops what the log no longer shows.
func (h *Holder) forgetEnded(view *fsm.View) {
	current := tokens(view)
	maps.DeleteFunc(h.released, func(token uint64, _ bool) bool { return !current[token] })
	held := maps.Clone(*h.held.Load())
	maps.DeleteFunc(held, func(token uint64, was holding) bool {
		if !current[token] {
			h.m.leaseEvent(slog.LevelWarn, "lease_lost", "a lease lapsed, and may have passed on", was.lease, "valid_until", was.until)
		}
		return !current[token]
	})
	h.held.Store(&held)
}

// renew counts from before the request was sent, so a slow reply only shortens a lease.
func (h *Holder) renew(sent time.Time, ttls map[uint64]time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := *h.held.Load()
	held := maps.Clone(before)
	var previous []time.Time
	for _, l := range h.own(h.m.state.View()) {
		ttl, renewed := ttls[l.Token]
		if _, released := h.released[l.Token]; !renewed || released || h.gone {
			continue
		}
		was, known := before[l.Token]
		until := later(was.until, h.m.after(sent, ttl-ttl/skewShare))
		if !known && !time.Now().Before(until) {
			continue
		} else if !known {
			h.m.leaseEvent(slog.LevelInfo, "lease_granted", "holding a lease", l)
		}
		held[l.Token], previous = holding{l, until}, append(previous, was.until)
	}
	h.held.Store(&held)
	// The clock is read last, or a lease could run out unannounced in between.
	if slices.ContainsFunc(previous, time.Now().After) {
		nudge(h.changed)
	}
}

func (m *Member) leaseEvent(level slog.Level, name, message string, l fsm.Lease, attrs ...any) {
	if attrs = append(attrs, "key", l.Key, "token", l.Token, "holder", l.Holder); l.Adopts != "" {
		attrs = append(attrs, "adopts", l.Adopts)
	}
	m.event(level, name, message, attrs...)
}

func tokens(view *fsm.View) map[uint64]bool {
	set := make(map[uint64]bool, len(view.Leases))
	for _, l := range view.Leases {
		set[l.Token] = true
	}
	return set
}
