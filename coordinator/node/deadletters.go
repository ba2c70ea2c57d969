package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
)

func (n *Node) openStore(network peer.Network) (err error) {
	dir := filepath.Join(n.opts.DataDir, storeDir)
	if n.store, err = store.Open(store.Config{Network: network, Dir: dir, Logger: n.log}); err != nil {
		return err
	}
	n.onStop("close the store", n.store.Close)
	return nil
}

// foundStore founds the store's Raft group, once. A member that did so again
// after losing the store would vote with nothing, and could erase dead letters.
func (n *Node) foundStore() error {
	files := coordinator.Directory(n.opts.DataDir)
	_, err := files.Read(storeFoundedFile)
	if errors.Is(err, fs.ErrNotExist) {
		if err := n.store.Bootstrap(n.member.Founders()); err != nil {
			return fmt.Errorf("start the store: %w", err)
		}
		return files.Write(storeFoundedFile, nil)
	}
	if err == nil && !n.store.Group().HasState() {
		return n.member.Wiped(filepath.Join(n.opts.DataDir, storeDir) + " is gone")
	}
	return err
}

// deadLetters is the replicated store as the data plane needs it.
type deadLetters struct{ store *store.Store }

// Add stores the letters side by side, so that they share writes to the log.
func (d deadLetters) Add(ctx context.Context, letters []dataplane.DeadLetter) error {
	var adds errgroup.Group
	for _, letter := range letters {
		adds.Go(func() error {
			return d.store.Add(ctx, store.Entry{
				ID:            letter.ID,
				RouteID:       letter.RouteID,
				BindingID:     letter.BindingID,
				SessionID:     letter.SessionID,
				SourceID:      letter.SourceID,
				CorrelationID: letter.CorrelationID,
				Subject:       letter.Subject,
				Reason:        letter.Reason,
				Category:      letter.Category,
				ErrorCode:     letter.ErrorCode,
				LastError:     letter.LastError,
				FailedAt:      letter.FailedAt,
				Attempts:      letter.Attempts,
				PayloadSize:   int64(letter.PayloadSize),
				Truncated:     letter.Truncated,
				Message:       letter.Message,
			})
		})
	}
	return adds.Wait()
}
