package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/rollout"
)

// maxRemembered bounds each list of what the roster used to be. The oldest go first.
const maxRemembered = 64

// tokenGap is more grants than a recovered log can have missed. The messages log
// may have seen their tokens, and would fence every holder of a lower one.
const tokenGap = 1 << 32

// Refusals of a change to the roster.
const (
	ErrRosterBusy    rollout.Refusal = "another change of the roster is in progress"
	ErrRosterFull    rollout.Refusal = "a cohort has nine members at most"
	ErrAlreadyMember rollout.Refusal = "the cohort already has that member"
	ErrAddressTaken  rollout.Refusal = "another member has that address"
	ErrNotMember     rollout.Refusal = "the cohort has no such member"
	ErrLastMember    rollout.Refusal = "the last member cannot be removed"
)

// Membership is who belongs to the cohort. It is the truth that the voters of
// every Raft group follow, one member at a time.
type Membership struct {
	// RosterVersion counts the changes to any of these fields.
	RosterVersion uint64 `json:"roster_version,omitzero"`
	// Roster is sorted by id.
	Roster []Member `json:"roster"`
	// Joining has been added and is not in the roster yet. It has no DirID until
	// its process has turned up, and then copies the logs with no vote.
	Joining Member `json:"joining,omitzero"`
	// Leaving are out of the roster, but the logs may still need their votes. There
	// is more than one if a removal has stalled, and the member that it waits for is removed too.
	Leaving []Member `json:"leaving,omitempty"`
	// Promoted is the id of a member that is in the roster, but may not vote yet.
	Promoted string `json:"promoted,omitzero"`
	// Lagging names the logs whose voters have yet to follow the last change.
	Lagging []string `json:"lagging,omitempty"`

	// Former holds the members that have been removed and whose id is not in the
	// roster again, newest first.
	Former []Member `json:"former,omitempty"`
	// Departed names those of them whose broker sessions have yet to be ended.
	Departed []string `json:"departed,omitempty"`
	// Unaware names those of them that are not known to have heard of their removal,
	// and so may start again and subscribe.
	Unaware []string `json:"unaware,omitempty"`
	// Retired holds the data directories that must never take part again.
	Retired []string `json:"retired,omitempty"`
	// PastRosters holds the ids of each earlier roster, newest first.
	PastRosters [][]string `json:"past_rosters,omitempty"`
}

// Settled reports whether the voters of every log are the roster.
func (m Membership) Settled() bool { return len(m.Lagging) == 0 }

// Changing returns the id of the member that is joining, or of the first that is leaving, or "".
func (m Membership) Changing() string {
	if len(m.Leaving) > 0 {
		return m.Leaving[0].ID
	}
	return cmp.Or(m.Joining.ID, m.Promoted)
}

// IsLeaving reports whether a member of that id is leaving.
func (m Membership) IsLeaving(id string) bool { return slices.ContainsFunc(m.Leaving, hasID(id)) }

// Seated returns the roster, and then those who are leaving or joining.
func (m Membership) Seated() []Member {
	all := slices.Concat(m.Roster, m.Leaving)
	if m.Joining.ID != "" {
		all = append(all, m.Joining)
	}
	return all
}

// InRoster reports whether the roster has a member of that id.
func (m Membership) InRoster(id string) bool { return slices.ContainsFunc(m.Roster, hasID(id)) }

// IsFormer reports whether a member of that id has been removed, and none is in the roster now.
func (m Membership) IsFormer(id string) bool { return slices.ContainsFunc(m.Former, hasID(id)) }

// Find returns a member that is in the roster, joining or leaving.
func (m Membership) Find(id string) (Member, bool) { return find(m.Seated(), id) }

// FindFormer returns a member of which IsFormer is true.
func (m Membership) FindFormer(id string) (Member, bool) { return find(m.Former, id) }

func find(members []Member, id string) (Member, bool) {
	if i := slices.IndexFunc(members, hasID(id)); i >= 0 {
		return members[i], true
	}
	return Member{}, false
}

// HadRoster reports whether ids, which are sorted, were the roster before.
func (m Membership) HadRoster(ids []string) bool {
	return slices.ContainsFunc(m.PastRosters, func(past []string) bool { return slices.Equal(past, ids) })
}

func hasID(id string) func(Member) bool { return func(m Member) bool { return m.ID == id } }

// RosterStep is what a RosterChange does.
type RosterStep string

// A member is invited by an operator, claims its place, and is promoted once it
// has the logs. After a promotion or a removal, each log says that it has followed.
const (
	Invite   RosterStep = "invite"
	Claim    RosterStep = "claim"
	Promote  RosterStep = "promote"
	Remove   RosterStep = "remove"
	Followed RosterStep = "followed"
	// Sweep has a former member's broker sessions ended once more, since it may
	// have gone on using them before it heard of its removal.
	Sweep RosterStep = "sweep"
	// Farewell is a Sweep for a data directory that has heard, and will not run again.
	Farewell RosterStep = "farewell"
)

// RosterChange is one step in adding or removing a member.
type RosterChange struct {
	Step   RosterStep `json:"step"`
	Member Member     `json:"member,omitzero"`
	// Logs names the logs that must follow the step, or with Followed that have.
	Logs []string `json:"logs,omitempty"`
	// IfRoster goes with Remove and Followed, which hold only for the roster that
	// their sender saw.
	IfRoster []Member `json:"if_roster,omitempty"`
	// IfLeaving goes with Followed, in the same way.
	IfLeaving []Member `json:"if_leaving,omitempty"`
	// HostAddress goes with Invite. It is where the member of a cohort of one
	// listens, which nobody needed to know until now.
	HostAddress string `json:"host_address,omitzero"`
}

// Refound makes a new cohort of one out of the state of another.
type Refound struct {
	CohortID string    `json:"cohort_id"`
	Member   Member    `json:"member"`
	Actor    string    `json:"actor"`
	At       time.Time `json:"at"`
}

func (v *View) changeRoster(c RosterChange) error {
	if !v.Formed() {
		return ErrNotFormed
	}
	// A rollout's epoch must stay the roster.
	if !slices.Contains([]RosterStep{Claim, Followed, Sweep, Farewell}, c.Step) && !v.Machine.Latest.Final() {
		return rollout.ErrBusy
	}
	v.RosterVersion++
	switch c.Step {
	case Invite:
		return v.invite(c)
	case Claim:
		return v.claim(c.Member)
	case Promote:
		return v.promote(c)
	case Remove:
		return v.remove(c)
	case Followed:
		return v.followed(c)
	case Sweep:
		return v.sweep(c.Member.ID)
	case Farewell:
		return v.farewell(c.Member)
	}
	return rollout.ErrMalformed
}

func (m *Membership) invite(c RosterChange) error {
	if len(m.Roster) == 1 && c.HostAddress != "" {
		host := m.Roster[0]
		host.Address = c.HostAddress
		m.Roster = []Member{host}
	}
	// Until it is claimed, an invitation can be repeated to correct its address.
	repeated := m.Joining.ID == c.Member.ID && (m.Joining.DirID == "" || m.Joining.Address == c.Member.Address)
	switch {
	case c.Member.ID == "" || c.Member.Address == "":
		return rollout.ErrMalformed
	case m.InRoster(c.Member.ID):
		return ErrAlreadyMember
	case m.Changing() != "" && !repeated:
		return ErrRosterBusy
	case len(m.Roster) == rollout.MaxMembers:
		return ErrRosterFull
	case slices.ContainsFunc(m.Roster, func(other Member) bool { return other.Address == c.Member.Address }):
		return ErrAddressTaken
	}
	m.Joining.ID, m.Joining.Address = c.Member.ID, c.Member.Address
	return nil
}

func (m *Membership) claim(member Member) error {
	switch {
	case member.DirID == "":
		return rollout.ErrMalformed
	case m.Joining.ID != member.ID || slices.Contains(m.Retired, member.DirID):
		return ErrNotMember
	case m.Joining.DirID != "" && m.Joining.DirID != member.DirID:
		return ErrAlreadyMember
	}
	m.Joining.DirID = member.DirID
	return nil
}

func (m *Membership) promote(c RosterChange) error {
	switch {
	case len(c.Logs) == 0 || c.Member.DirID == "":
		return rollout.ErrMalformed
	case m.Joining.ID != c.Member.ID || m.Joining.DirID != c.Member.DirID:
		return ErrNotMember
	}
	m.setRoster(slices.Concat(m.Roster, []Member{m.Joining}))
	m.Joining, m.Promoted, m.Lagging = Member{}, c.Member.ID, c.Logs
	return nil
}

func (m *Membership) remove(c RosterChange) error {
	member, found := m.Find(c.Member.ID)
	switch changing := m.Changing(); {
	case len(c.Logs) == 0:
		return rollout.ErrMalformed
	case !found:
		return ErrNotMember
	case changing != "" && changing != member.ID && len(m.Leaving) == 0, !slices.Equal(c.IfRoster, m.Roster):
		return ErrRosterBusy
	case m.IsLeaving(member.ID):
		return nil
	case member == m.Joining:
		m.Joining = Member{}
	case len(m.Roster) == 1:
		return ErrLastMember
	default:
		m.setRoster(slices.DeleteFunc(slices.Clone(m.Roster), hasID(member.ID)))
	}
	m.Leaving, m.Promoted, m.Lagging = slices.Concat(m.Leaving, []Member{member}), "", c.Logs
	return nil
}

func (m *Membership) followed(c RosterChange) error {
	if m.Settled() || !slices.Equal(c.IfRoster, m.Roster) || !slices.Equal(c.IfLeaving, m.Leaving) {
		return rollout.ErrOutOfTurn
	}
	m.Lagging = slices.DeleteFunc(slices.Clone(m.Lagging), func(log string) bool { return slices.Contains(c.Logs, log) })
	if m.Settled() {
		for _, member := range m.Leaving {
			m.retire(member)
		}
		m.Leaving, m.Promoted, m.Lagging = nil, "", nil
	}
	return nil
}

func (v *View) sweep(id string) error {
	if !v.IsFormer(id) {
		return ErrNotMember
	}
	if !slices.Contains(v.Departed, id) {
		v.Departed = prepend(id, v.Departed, maxRemembered)
	}
	// An adoption that is under way may be past the point at which it would notice.
	v.Leases = slices.Clone(v.Leases)
	for i, l := range v.Leases {
		v.Leases[i].Recalled = l.Recalled || l.Adopts == id
	}
	return nil
}

func (v *View) farewell(from Member) error {
	// An earlier directory of that id does not speak for the last.
	if slices.ContainsFunc(v.Former, func(former Member) bool { return former.DirID == from.DirID }) {
		v.Unaware = slices.DeleteFunc(slices.Clone(v.Unaware), func(id string) bool { return id == from.ID })
	}
	return v.sweep(from.ID)
}

func (v *View) refound(c Refound) error {
	switch {
	case !v.Formed():
		return ErrNotFormed
	case c.CohortID == "" || c.Member.ID == "" || c.Member.DirID == "":
		return rollout.ErrMalformed
	}
	if latest := v.Machine.Latest; !latest.Final() {
		cancel := rollout.Command{At: c.At, Cancel: &rollout.Cancel{Generation: latest.Generation, Actor: c.Actor}}
		if err := v.advance(cancel, nil); err != nil {
			return err
		}
	}
	others := v.Seated()
	v.setRoster([]Member{c.Member})
	for _, other := range others {
		if other.DirID != c.Member.DirID {
			v.retire(other)
		}
	}
	v.RosterVersion++
	v.LastToken += tokenGap
	v.CohortID, v.Joining, v.Leaving, v.Promoted, v.Lagging = c.CohortID, Member{}, nil, "", nil
	return nil
}

// setRoster takes ownership of roster.
func (m *Membership) setRoster(roster []Member) {
	if ids := IDs(m.Roster); !m.HadRoster(ids) {
		m.PastRosters = prepend(ids, m.PastRosters, maxRemembered)
	}
	slices.SortFunc(roster, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	m.Roster = roster
	m.Former = slices.DeleteFunc(slices.Clone(m.Former), func(former Member) bool { return m.InRoster(former.ID) })
	m.Departed = slices.DeleteFunc(slices.Clone(m.Departed), m.InRoster)
	m.Unaware = slices.DeleteFunc(slices.Clone(m.Unaware), m.InRoster)
}

func (m *Membership) retire(member Member) {
	if member.DirID == "" {
		return
	}
	m.Retired = prepend(member.DirID, m.Retired, maxRemembered)
	served := slices.ContainsFunc(m.PastRosters, func(past []string) bool { return slices.Contains(past, member.ID) })
	if served && !m.InRoster(member.ID) && !m.IsFormer(member.ID) {
		m.Former = prepend(member, m.Former, maxRemembered)
		m.Departed = prepend(member.ID, m.Departed, maxRemembered)
		m.Unaware = slices.DeleteFunc(prepend(member.ID, m.Unaware, maxRemembered), func(id string) bool { return !m.IsFormer(id) })
	}
}
