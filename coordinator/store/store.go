// Package store is a member's access to the replicated messages. They have a
// Raft group of their own, so that a storm of them never delays a rollout.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

// DefaultDLQBytes is the DLQ's limit unless one is set.
const DefaultDLQBytes = 1 << 30

const healthInterval = time.Second

// Config describes a member's store.
type Config struct {
	// Network also gives the member's id.
	Network peer.Network
	// Dir is a directory of the store's own.
	Dir    string
	Logger *slog.Logger
	// Timeout bounds each round with the other members; see replica.Config.
	Timeout time.Duration
}

// Store is safe for concurrent use. Its reads see every write that any member
// finished before them, and so need a quorum like its writes.
type Store struct {
	group    *replica.Group
	machine  *messages.Machine
	adds     chan *pendingAdd
	dlqBytes atomic.Int64
	outbox   *Outbox

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// Open starts the member's replica. A new one waits for Bootstrap.
func Open(cfg Config) (*Store, error) {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	machine, err := messages.Open(filepath.Join(cfg.Dir, stateFile))
	if err != nil {
		return nil, err
	}
	group, err := replica.Open(replica.Config{
		Name: Log, Network: cfg.Network, Storage: replica.Dir(cfg.Dir), FSM: machine,
		Logger: cfg.Logger, Timeout: cfg.Timeout,
	})
	if err != nil {
		return nil, errors.Join(err, machine.Close())
	}
	s := &Store{group: group, machine: machine, adds: make(chan *pendingAdd)}
	s.life, s.end = context.WithCancel(context.Background())
	s.SetDLQLimit(DefaultDLQBytes)
	s.outbox = newOutbox(s)
	s.running.Go(s.commitAdds)
	s.running.Go(s.outbox.commitRounds)
	s.running.Go(func() { s.watchHealth(cmp.Or(cfg.Logger, slog.Default())) })
	return s, nil
}

// Bootstrap founds the group on the cohort's first roster. On a store that has
// state it does nothing.
func (s *Store) Bootstrap(members []string) error { return s.group.Bootstrap(members) }

// Group is the store's Raft group, for its voters, its leader and its quorum.
func (s *Store) Group() *replica.Group { return s.group }

// Health is nil unless this member cannot write to its disk.
func (s *Store) Health() error { return cmp.Or(s.machine.Health(), s.group.Health()) }

// watchHealth gives up the lead while the disk fails: raft sees nothing wrong
// with such a leader, and it would hold up every member's writes.
func (s *Store) watchHealth(log *slog.Logger) {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-s.life.Done():
			return
		}
		err := s.Health()
		if err != nil {
			_ = s.group.TransferLeadership(s.life) // Tried again on the next tick.
		}
		if err != nil && !failing {
			log.Error("the message store cannot write", "error", err)
		} else if err == nil && failing {
			log.Info("the message store writes again")
		}
		failing = err != nil
	}
}

// Close stops the replica. The network stays open.
func (s *Store) Close() error {
	s.end()
	s.running.Wait()
	s.machine.Stop()
	return errors.Join(s.group.Close(), s.machine.Close())
}
