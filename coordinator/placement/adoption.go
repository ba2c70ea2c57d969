package placement

import (
	"slices"

	"github.com/cohort-bridge/cohort/fsm"
)

// adoptionKey is of a form that bids do not use.
func adoptionKey(member string) string { return "adopt:" + member }

func (p *placer) placeAdoptions() {
	for _, l := range p.held {
		if l.Adopts == "" {
			continue
		}
		adopted, holder := p.members[l.Adopts], p.members[l.Holder]
		l.Departed = slices.Contains(p.Departed, l.Adopts)
		back := adopted != nil && adopted.Presence == Present && !adopted.Away
		unable := holder != nil && holder.Presence == Present && !holder.Shares
		l.Recalled = l.Recalled || back || unable
	}
	for _, m := range p.Members {
		if m.needsAdopting() {
			p.adopt(m.ID, false)
		}
	}
	for _, id := range p.Departed {
		if !p.freed[adoptionKey(id)].Finished {
			p.adopt(id, true)
		}
	}
}

func (p *placer) adopt(member string, departed bool) {
	key := adoptionKey(member)
	if p.held[key] != nil {
		return
	}
	if to := p.choose(func(m *Member) bool { return m.Shares }, func(_, _ *Member) int { return 0 }); to != nil {
		p.grant(to, fsm.Lease{Key: key, TTL: DefaultTTL, Adopts: member, Departed: departed})
	}
}
