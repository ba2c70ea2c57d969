package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// entryOverhead is charged for each entry, so that many small ones also
	// lead to a snapshot.
	entryOverhead = 1 << 10
	snapshotRetry = time.Second
)

// growth measures the log in bytes; raft only counts entries.
type growth struct {
	mu sync.Mutex
	// sizes are those of the entries since the last snapshot.
	sizes []int64
	total int64
	grew  signal
}

func (w *growth) add(entries []*raft.Log) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range entries {
		size := int64(len(entry.Data)) + entryOverhead
		w.sizes = append(w.sizes, size)
		w.total += size
	}
	w.grew.fire()
}

// due gives the number of entries once they pass limit, else 0, and how many
// of the newest to keep for a follower that is a little behind.
func (w *growth) due(limit int64) (entries int, keep uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total < limit {
		return 0, 0
	}
	room := limit / 2
	for _, size := range slices.Backward(w.sizes) {
		keep++
		if room -= size; room < 0 {
			break
		}
	}
	return len(w.sizes), keep
}

func (w *growth) forget(entries int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, size := range w.sizes[:entries] {
		w.total -= size
	}
	w.sizes = slices.Clone(w.sizes[entries:])
}

// compact takes a snapshot whenever the log has grown by floor bytes or by the
// size of the last snapshot, whichever is more: a large state is then not
// rewritten for each small change, and the log stays in proportion to it.
func (g *Group) compact(floor, lastSize int64) {
	for g.life.Err() == nil {
		grew := g.growth.grew.wait()
		entries, keep := g.growth.due(max(floor, lastSize))
		if entries == 0 {
			select {
			case <-grew:
			case <-g.life.Done():
			}
			continue
		}
		g.reconfigure(func(c *raft.ReloadableConfig) { c.TrailingLogs = keep })
		if err := g.raft.Snapshot().Error(); err != nil { // Raft has logged it.
			pause(g.life, snapshotRetry, nil)
			continue
		}
		g.growth.forget(entries)
		if snapshot, err := g.stores.latestSnapshot(); err == nil {
			lastSize = snapshot.Size
		}
	}
}
