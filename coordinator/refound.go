package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm"
)

// ControlLog names the log of rollouts and the roster, and its directory.
const ControlLog = "control"

// Export writes the control log's state for Stopped.Log().Import.
func (m *Member) Export(ctx context.Context, to io.Writer) error { return m.group.Export(ctx, to) }

// Stopped is the data directory of a member that is not running. Log and
// Refound need the directory's lock.
type Stopped struct {
	dir  string
	self identity
}

// OpenStopped reads whose directory it is. One that holds no member is given to id.
func OpenStopped(dir, id string) (*Stopped, error) {
	self, err := load[identity](Directory(dir), identityFile, restoreOrReplace)
	if !self.Founding.agreed() {
		self = identity{MemberID: id, DirID: rand.Text()}
	}
	return &Stopped{dir, self}, err
}

// MemberID is the id of the directory's member.
func (s *Stopped) MemberID() string { return s.self.MemberID }

// InCohort reports whether the directory has formed or joined a cohort.
func (s *Stopped) InCohort() bool { return s.self.Founding.agreed() }

// HasLog reports whether the directory has been a member's.
func (s *Stopped) HasLog() bool { return s.self.HasLog }

// Log is the directory's control log.
func (s *Stopped) Log() replica.Offline {
	return replica.Offline{Storage: replica.Dir(filepath.Join(s.dir, ControlLog)), Member: s.self.MemberID}
}

// Refound makes the member a cohort of one, under a new cohort id, so that the
// other members' logs can never mix with its own. It aborts or reverts a rollout
// in progress, and returns the resulting state. Prepare does the same for the
// other logs. If it fails halfway the member refuses to start.
func (s *Stopped) Refound(actor string, prepare func() error) (*fsm.View, error) {
	files := Directory(s.dir)
	s.self.Refounding = true
	if err := save(files, identityFile, s.self); err != nil {
		return nil, err
	}
	if err := prepare(); err != nil {
		return nil, err
	}
	cohortID := make([]byte, 8)
	_, _ = rand.Read(cohortID) // never fails
	state := fsm.New()
	err := s.Log().Recover(state, func() error {
		return applyOffline(state, fsm.Command{Refound: &fsm.Refound{
			CohortID: hex.EncodeToString(cohortID), Member: fsm.Member{ID: s.self.MemberID, DirID: s.self.DirID}, Actor: actor, At: time.Now().UTC(),
		}})
	})
	if err != nil {
		return nil, fmt.Errorf("the control log: %w", err)
	}
	view := state.View()
	if err := errors.Join(save(files, confirmedFile, view.Confirmed()), save(files, rosterFile, rosterRecord{Membership: view.Membership})); err != nil {
		return nil, err
	}
	s.self = identity{
		MemberID: s.self.MemberID, DirID: s.self.DirID, HasLog: true,
		Founding: founding{CohortID: view.CohortID, Roster: view.Roster, Digest: view.Confirmed().Digest},
	}
	return view, save(files, identityFile, s.self)
}

func applyOffline(state *fsm.FSM, c fsm.Command) error {
	entry, err := c.Encode()
	if err != nil {
		return err
	}
	reply, applied := state.Apply(&raft.Log{Data: entry}).([]byte)
	if !applied {
		return state.View().Halted
	}
	var result fsm.Result
	if err := json.Unmarshal(reply, &result); err != nil || result.Refusal == "" {
		return err
	}
	return result.Refusal
}
