package coordinator

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/fsm"
)

// ErrWiped stops a member that has lost its state from taking part. It has
// forgotten the votes it cast, and another could erase what the cohort agreed.
var ErrWiped = errors.New("this member has lost its data")

const restoreOrReplace = "restore the whole directory, or replace the member"

// identity is what a data directory knows about itself.
type identity struct {
	MemberID string `json:"member_id"`
	DirID    string `json:"dir_id"`
	// Founding is stored before the member casts its first vote, so a peer that has
	// one is proof that the cohort may have begun.
	Founding founding `json:"founding,omitzero"`
	// HasLog is set once the directory has held a Raft log.
	HasLog bool `json:"has_log,omitzero"`
	// Joining is set from the claim of a place in a running cohort until the member votes.
	Joining bool `json:"joining,omitzero"`
	// Refounding is set while the logs are being rewritten.
	Refounding bool `json:"refounding,omitzero"`
}

// founding is what the members agreed on to form their cohort.
type founding struct {
	CohortID string       `json:"cohort_id"`
	Roster   []fsm.Member `json:"roster"`
	Digest   string       `json:"digest"`
}

func (f founding) agreed() bool { return f.CohortID != "" }

func (m *Member) loadFiles() error {
	self, err := load[identity](m.files, identityFile, restoreOrReplace)
	if err != nil {
		return err
	}
	config, err := LocalCopy(m.files)
	if err != nil {
		return err
	}
	roster, err := load[rosterRecord](m.files, rosterFile, "delete it, and the member will fetch it from the others")
	if err != nil {
		return err
	}
	m.membership.set(roster.Membership)
	m.localCopy.set(config)
	m.identity.set(self)

	switch {
	case self.Refounding:
		return errors.New("'cohort recover' or 'cohort restore' did not finish on it: run recover again, or restore into an empty directory")
	case self.MemberID != m.id && self.Founding.agreed():
		return fmt.Errorf("it belongs to member %q, not %q: use that member id, or another directory", self.MemberID, m.id)
	case m.group.HasState() && !self.Founding.agreed():
		return fmt.Errorf("it has a log but has lost %s: %s", identityFile, restoreOrReplace)
	case self.HasLog && !m.group.HasState():
		return m.Wiped("its log is gone")
	case self.MemberID != m.id:
		return m.record(identity{MemberID: m.id, DirID: rand.Text()})
	}
	return m.exclusion(roster)
}

// record stores the identity before anyone can see it.
func (m *Member) record(self identity) error {
	if err := save(m.files, identityFile, self); err != nil {
		return err
	}
	m.identity.set(self)
	return nil
}

func (m *Member) founding() founding { return m.identity.load().Founding }

func (m *Member) isSelf(member fsm.Member) bool {
	return member.ID == m.id && member.DirID == m.identity.load().DirID
}

// Wiped returns ErrWiped with its evidence, and the commands that replace the member.
func (m *Member) Wiped(evidence string) error {
	return fmt.Errorf("%w: %s. Start it on its own data directory; if that is lost, %s", ErrWiped, evidence, m.rejoin(true))
}

// rejoin gives the commands that bring this member in as a new one.
func (m *Member) rejoin(removeFirst bool) string {
	addresses := maps.Clone(m.peers)
	for _, member := range m.Roster() {
		addresses[member.ID] = m.Address(member.ID)
	}
	own := cmp.Or(m.Address(m.id), "HOST:PORT")
	delete(addresses, m.id)
	others := slices.DeleteFunc(slices.Clone(m.contacts), func(contact string) bool { return contact == own })
	contacts := cmp.Or(strings.Join(others, ","), strings.Join(slices.Sorted(maps.Values(addresses)), ","), "HOST:PORT")
	var remove string
	if removeFirst {
		remove = fmt.Sprintf("'cohort member remove %s' and ", m.id)
	}
	return fmt.Sprintf("run %s'cohort member add %s %s' against a running member, then start this one on an empty data directory with '--join %s'",
		remove, m.id, own, contacts)
}
