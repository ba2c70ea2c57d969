package node

import (
	"context"
	"errors"
	"log/slog"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

// deadLetters has no store, so a message that cannot be delivered stays unacked.
type deadLetters struct{}

func (*deadLetters) open(peer.Network, string, *slog.Logger) error { return nil }
func (*deadLetters) join([]fsm.Member) error                       { return nil }
func (*deadLetters) follow(config.DLQStore)                        {}
func (*deadLetters) size() (count, bytes uint64)                   { return 0, 0 }
func (*deadLetters) handOver(context.Context) error                { return nil }
func (*deadLetters) close() error                                  { return nil }

func (*deadLetters) Add(context.Context, []dataplane.DeadLetter) error {
	return errors.New("this member has no dead-letter store")
}
