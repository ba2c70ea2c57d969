package coordinator

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/cohort-bridge/cohort/fsm"
)

// ErrWiped stops a member that has lost its state from taking part. It has
// forgotten the votes it cast, and another could erase what the cohort agreed.
var ErrWiped = errors.New("this member has lost its data")

// identity is what a data directory knows about itself.
type identity struct {
	MemberID string `json:"member_id"`
	DirID    string `json:"dir_id"`
	// Founding is stored before the member casts its first vote, so a peer that has
	// one is proof that the cohort may have begun.
	Founding founding `json:"founding,omitzero"`
	// HasLog is set once the directory has held a Raft log.
	HasLog bool `json:"has_log,omitzero"`
}

// founding is what the members agreed on to form their cohort.
type founding struct {
	CohortID string       `json:"cohort_id"`
	Roster   []fsm.Member `json:"roster"`
	Digest   string       `json:"digest"`
}

func (f founding) agreed() bool { return f.CohortID != "" }

func (m *Member) loadFiles() error {
	const restore = "restore the whole directory, or replace the member"
	self, err := load[identity](m.files, identityFile, restore)
	if err != nil {
		return err
	}
	config, err := LocalCopy(m.files)
	if err != nil {
		return err
	}
	m.localCopy.set(config)
	m.identity.set(self)

	switch {
	case self.MemberID != m.id && self.Founding.agreed():
		return fmt.Errorf("it belongs to member %q, not %q: use that member id, or another directory", self.MemberID, m.id)
	case m.group.HasState() && !self.Founding.agreed():
		return fmt.Errorf("it has a log but has lost %s: %s", identityFile, restore)
	case self.HasLog && !m.group.HasState():
		return fmt.Errorf("%w: its log is gone; %s", ErrWiped, restore)
	case self.MemberID != m.id:
		return m.record(identity{MemberID: m.id, DirID: rand.Text()})
	}
	return nil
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

func (m *Member) wiped() error {
	return fmt.Errorf("%w: the cohort formed with another data directory for %s; "+
		"start it on that directory, or replace the member", ErrWiped, m.id)
}
