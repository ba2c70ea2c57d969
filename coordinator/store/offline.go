package store

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

// Log names the store's Raft group.
const Log = "messages"

const stateFile = "messages.db"

// Offline is the log in the directory of a store that is not open.
func Offline(dir, member string) replica.Offline {
	return replica.Offline{Storage: replica.Dir(dir), Member: member}
}

// Recover makes a member the only voter of a store that is not open, and keeps
// every message that its log holds.
func Recover(dir, member string) error {
	machine, err := messages.Open(filepath.Join(dir, stateFile))
	if err != nil {
		return err
	}
	// Applying waits for a full disk to clear, which suits only a running member.
	done := make(chan struct{})
	defer close(done)
	go stopOnFault(machine, done)
	err = Offline(dir, member).Recover(machine, machine.Health)
	return errors.Join(err, machine.Close())
}

func stopOnFault(machine *messages.Machine, done <-chan struct{}) {
	for machine.Health() == nil {
		select {
		case <-time.After(healthInterval):
		case <-done:
			return
		}
	}
	machine.Stop()
}
