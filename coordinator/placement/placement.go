// Package placement decides which member holds which lease. It has no clock, I/O
// or goroutine. It never ends a lease: it only asks for one back, so no decision
// of its own can give a key two holders.
package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cohort-bridge/cohort/fsm"
)

// Situation is all that a decision depends on.
type Situation struct {
	// Members is the roster.
	Members []Member
	// Departed names the former members whose sessions have yet to be ended.
	Departed []string
	Leases   []fsm.Lease
	// Ending lists the leases that were released or have lapsed.
	Ending []fsm.LeaseEnd
	// Impatient grants new keys though some members have not bid for them.
	Impatient bool
}

// Decide returns the next change. Gathering is true if it has held back new keys
// for the other members' bids; else the first to boot would get them all.
func Decide(s Situation) (change fsm.LeaseChange, gathering bool) {
	p := newPlacer(s)
	for _, keys := range p.groups() {
		p.placeGroup(keys)
	}
	p.placeAdoptions()

	p.change.End = s.Ending
	for _, before := range s.Leases {
		if after, held := p.held[before.Key]; held && *after != before {
			p.change.Amend = append(p.change.Amend, *after)
		}
	}
	return p.change, p.gathering
}

type placer struct {
	Situation
	members map[string]*Member
	// bids is by member, then key.
	bids map[string]map[string]Bid
	// held has copies of the leases that go on, for amending. freed has the others.
	held  map[string]*fsm.Lease
	freed map[string]fsm.LeaseEnd
	load  map[string]int

	change    fsm.LeaseChange
	gathering bool
}

func newPlacer(s Situation) *placer {
	p := &placer{
		Situation: s, members: map[string]*Member{}, bids: map[string]map[string]Bid{},
		held: map[string]*fsm.Lease{}, freed: map[string]fsm.LeaseEnd{}, load: map[string]int{},
	}
	for _, m := range s.Members {
		p.members[m.ID] = &m
		if m.Presence != Present || m.Away {
			continue
		}
		p.bids[m.ID] = map[string]Bid{}
		for _, bid := range m.Bids {
			for _, key := range bid.Keys {
				p.bids[m.ID][key] = bid
			}
		}
	}
	for _, end := range s.Ending {
		p.freed[end.Key] = end
	}
	for _, l := range s.Leases {
		if _, freed := p.freed[l.Key]; freed {
			continue
		}
		if holder := p.members[l.Holder]; holder == nil || holder.Away {
			l.Recalled = true
		}
		p.held[l.Key] = &l
		p.load[l.Holder]++
	}
	return p
}

// groups joins the bids that share a key, since members differ while a config
// is being swapped. Larger groups come first, which evens out the load.
func (p *placer) groups() [][]string {
	parent := map[string]string{}
	root := func(key string) string {
		for parent[key] != key {
			parent[key] = parent[parent[key]]
			key = parent[key]
		}
		return key
	}
	for _, bids := range p.bids {
		for key := range bids {
			parent[key] = key
		}
	}
	for _, bids := range p.bids {
		for key, bid := range bids {
			parent[root(key)] = root(bid.Keys[0])
		}
	}
	groups := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(parent)) {
		groups[root(key)] = append(groups[root(key)], key)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b []string) int {
		return cmp.Or(len(b)-len(a), cmp.Compare(a[0], b[0]))
	})
}

func (p *placer) placeGroup(keys []string) {
	home, best := p.incumbent(keys), p.bestBidder(keys)
	switch {
	case home == nil && p.awaitsBids(keys):
		p.gathering = true
		return
	case home == nil,
		best != nil && p.fitness(home, keys) == Unfit && p.fitness(best, keys) == Fit:
		home = best
	}
	if home == nil {
		return
	}
	for _, key := range keys {
		bid, wanted := p.bids[home.ID][key]
		ttl := cmp.Or(bid.TTL, DefaultTTL)
		switch l := p.held[key]; {
		case !wanted:
		case l == nil && home.available():
			p.grant(home, fsm.Lease{Key: key, TTL: ttl})
		case l == nil:
		case l.Holder == home.ID:
			l.TTL, l.Ailing = ttl, bid.Fitness == Unfit
		default:
			l.Recalled = true
		}
	}
}

// incumbent is the member that holds most of a group, if any does.
func (p *placer) incumbent(keys []string) (most *Member) {
	count := map[string]int{}
	for _, key := range keys {
		if l := p.held[key]; l != nil && !l.Recalled {
			count[l.Holder]++
			if most == nil || count[l.Holder] > count[most.ID] {
				most = p.members[l.Holder]
			}
		}
	}
	return most
}

func (p *placer) bestBidder(keys []string) *Member {
	wanted := map[string]int{}
	for id, bids := range p.bids {
		for _, key := range keys {
			if _, bid := bids[key]; bid {
				wanted[id]++
			}
		}
	}
	return p.choose(func(m *Member) bool { return wanted[m.ID] > 0 }, func(a, b *Member) int {
		return cmp.Or(wanted[b.ID]-wanted[a.ID], cmp.Compare(p.fitness(b, keys), p.fitness(a, keys)))
	})
}

// choose returns the available member that is willing and comes first in the
// order, then has the fewest leases. It returns nil if there is none.
func (p *placer) choose(willing func(*Member) bool, order func(a, b *Member) int) (best *Member) {
	for _, m := range p.members {
		if !m.available() || !willing(m) {
			continue
		}
		if best == nil || cmp.Or(order(m, best), p.load[m.ID]-p.load[best.ID], cmp.Compare(m.ID, best.ID)) < 0 {
			best = m
		}
	}
	return best
}

// fitness is the worst that a member says of any key of a group.
func (p *placer) fitness(m *Member, keys []string) Fitness {
	fitness := Untested
	for _, key := range keys {
		if said := p.bids[m.ID][key].Fitness; said != Untested && fitness != Unfit {
			fitness = said
		}
	}
	return fitness
}

// awaitsBids is never true of keys that have had a holder: their messages are waiting.
func (p *placer) awaitsBids(keys []string) bool {
	inUse := func(key string) bool { _, freed := p.freed[key]; return freed || p.held[key] != nil }
	if p.Impatient || slices.ContainsFunc(keys, inUse) {
		return false
	}
	return slices.ContainsFunc(p.Members, func(m Member) bool {
		_, bid := p.bids[m.ID][keys[0]]
		return !bid && !m.Away
	})
}

func (p *placer) grant(to *Member, l fsm.Lease) {
	l.Holder, l.Process = to.ID, to.Process
	p.change.Grant = append(p.change.Grant, l)
	p.load[to.ID]++
}
