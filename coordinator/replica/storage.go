package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/cohort-bridge/cohort/fsm/boltfile"
)

// formatVersion covers the directory's layout, the pieces and the seal of each
// log entry, and the header of each snapshot.
const formatVersion = 1

// The ways in which a directory can be unusable.
var (
	ErrLocked  = boltfile.ErrLocked
	ErrCorrupt = boltfile.ErrCorrupt
	ErrNewer   = boltfile.ErrNewer
)

// Storage is where a group keeps its log and snapshots: a Dir or a Memory.
type Storage interface {
	open(hclog.Logger) (stores, error)
}

type stores struct {
	logs      raft.LogStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore
	close     func() error
}

// Dir is a directory of one group's own. It is created if need be.
type Dir string

func (d Dir) open(log hclog.Logger) (stores, error) {
	dir := string(d)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return stores{}, fmt.Errorf("create the data directory: %w", err)
	}
	formatPath, logPath := filepath.Join(dir, "format"), filepath.Join(dir, "raft.db")
	formatted, err := checkFormat(formatPath)
	if err != nil {
		return stores{}, err
	}
	// Starting afresh would forget votes and entries that the others count on.
	if info, err := os.Stat(logPath); formatted && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
		return stores{}, fmt.Errorf("%s is %w (missing or empty)", logPath, ErrCorrupt)
	}
	var db *raftboltdb.BoltStore
	err = boltfile.Guard(logPath, func(options *bbolt.Options) (err error) {
		if db, err = raftboltdb.New(raftboltdb.Options{Path: logPath, BoltOptions: options}); err != nil {
			return err
		}
		if err = checkLog(&pieces{store: db}); err != nil {
			_ = db.Close()
		}
		return err
	})
	if err != nil {
		return stores{}, err
	}
	snapshots, err := openSnapshots(dir, log)
	if err == nil && !formatted {
		err = renameio.WriteFile(formatPath, fmt.Appendln(nil, formatVersion), 0o600)
	}
	if err != nil {
		return stores{}, errors.Join(err, db.Close())
	}
	return stores{&pieces{store: db}, db, snapshots, db.Close}, nil
}

func checkFormat(path string) (exists bool, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch version, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || version < 1:
		return false, fmt.Errorf("%s is %w", path, ErrCorrupt)
	case version > formatVersion:
		return false, fmt.Errorf("%s was %w (format %d; this one reads %d)", filepath.Dir(path), ErrNewer, version, formatVersion)
	}
	return true, nil
}

// checkLog reads every entry now, because raft panics on one that it cannot
// read and bbolt has no checksums on data.
func checkLog(logs raft.LogStore) error {
	first, err := logs.FirstIndex()
	if err != nil {
		return err
	}
	last, err := logs.LastIndex()
	if err != nil {
		return err
	}
	for index := last; index >= max(first, 1); index-- {
		var entry raft.Log
		if err := logs.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			break // An installed snapshot leaves a gap; raft reads nothing before it.
		} else if err != nil {
			return err
		}
		if entry.Index != index || entry.Type == raft.LogCommand && !intact(&entry) {
			return fmt.Errorf("log entry %d fails its checksum", index)
		}
	}
	return nil
}

func openSnapshots(dir string, log hclog.Logger) (raft.SnapshotStore, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, log)
	if err != nil {
		return nil, err
	}
	// Raft never removes the snapshot that it was writing when it was killed.
	parent := filepath.Join(dir, "snapshots")
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".tmp") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, entry.Name())))
		}
	}
	return snapshots, err
}

// latestSnapshot is the zero value when there is none.
func (s stores) latestSnapshot() (raft.SnapshotMeta, error) {
	list, err := s.snapshots.List()
	if len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], err
}

// checkContinuity makes sure that the log takes up where the snapshot ends.
func (s stores) checkContinuity(snapshot uint64) error {
	last, err := s.logs.LastIndex()
	if err != nil || last <= snapshot {
		return err
	}
	for index := snapshot + 1; index <= last; index++ {
		if err := s.logs.GetLog(index, new(raft.Log)); err != nil {
			return fmt.Errorf("the data directory is %w (log entry %d: %w)", ErrCorrupt, index, err)
		}
	}
	return nil
}
