package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/backup"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Backup writes the cohort's config history, roster and stored messages while it
// runs, with everything that was committed before the call. It needs a quorum.
func (n *Node) Backup(ctx context.Context, to io.Writer) error {
	// Messages go first, so that the control state is no older than any fencing token in them.
	return backup.Write(to,
		func(w io.Writer) error { return n.store.Group().Export(ctx, w) },
		func(w io.Writer) error { return n.member.Export(ctx, w) },
	)
}

// Refounded describes the cohort of one that Restore or Recover has made.
type Refounded struct {
	MemberID      string `json:"member_id"`
	ConfigVersion uint64 `json:"config_version"`
}

// Restore makes an empty data directory into a cohort of one, with the contents
// of a backup file. The member id defaults to the host name.
func Restore(path, dataDir, memberID string) (_ Refounded, err error) {
	if memberID, err = memberIDOrHostName(memberID); err != nil {
		return Refounded{}, err
	}
	if err := config.CheckMemberID(memberID); err != nil {
		return Refounded{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return Refounded{}, err
	}
	defer file.Close()
	sections, err := OpenBackup(file)
	if err != nil {
		return Refounded{}, fmt.Errorf("%s: %w", path, err)
	}
	lock, err := lockDataDir(dataDir)
	if err != nil {
		return Refounded{}, err
	}
	defer lock.Close()
	names, err := lock.Readdirnames(0)
	if err != nil {
		return Refounded{}, err
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }) {
		return Refounded{}, fmt.Errorf("the data directory %s is not empty: move it away, or choose another with --data-dir", dataDir)
	}
	member, err := coordinator.OpenStopped(dataDir, memberID)
	if err != nil {
		return Refounded{}, err
	}
	return refound(member, dataDir, "cohort restore", func() error {
		if err := storeLog(member, dataDir).Import(sections.Next()); err != nil {
			return err
		}
		return member.Log().Import(sections.Next())
	})
}

// OpenBackup checks that a file is a whole backup.
func OpenBackup(file *os.File) (*backup.Reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return backup.Open(file, info.Size())
}

// Survivor is the data directory of a stopped member, which it holds until Close.
type Survivor struct {
	MemberID string
	// Control and Messages are where its two logs end.
	Control, Messages replica.Position

	dataDir string
	member  *coordinator.Stopped
	lock    io.Closer
}

// OpenSurvivor reads a stopped member's data directory, and changes nothing in it.
func OpenSurvivor(dataDir string) (_ *Survivor, err error) {
	noMember := fmt.Errorf("%s holds no member: give --data-dir the directory of one that survived, or use 'cohort restore'", dataDir)
	if _, err := os.Stat(filepath.Join(dataDir, storeDir)); errors.Is(err, fs.ErrNotExist) {
		return nil, noMember
	}
	s := &Survivor{dataDir: dataDir}
	if s.lock, err = lockDataDir(dataDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if s.member, err = coordinator.OpenStopped(dataDir, ""); err != nil {
		return nil, err
	}
	if s.MemberID = s.member.MemberID(); !s.member.HasLog() {
		return nil, noMember
	}
	if s.Control, err = s.member.Log().Position(); err != nil {
		return nil, err
	}
	if s.Messages, err = storeLog(s.member, dataDir).Position(); err != nil {
		return nil, err
	}
	if s.Control.Index == 0 || s.Messages.Index == 0 {
		return nil, noMember
	}
	return s, nil
}

// Recover makes the member a cohort of one, for when the quorum is lost for good.
// What only the other members had stored is lost.
func (s *Survivor) Recover() (Refounded, error) {
	return refound(s.member, s.dataDir, "cohort recover", func() error { return nil })
}

// Close releases the directory.
func (s *Survivor) Close() error { return s.lock.Close() }

func storeLog(member *coordinator.Stopped, dataDir string) replica.Offline {
	return store.Offline(filepath.Join(dataDir, storeDir), member.MemberID())
}

func refound(member *coordinator.Stopped, dataDir, actor string, fill func() error) (Refounded, error) {
	view, err := member.Refound(actor, func() error {
		if err := fill(); err != nil {
			return err
		}
		if err := store.Recover(filepath.Join(dataDir, storeDir), member.MemberID()); err != nil {
			return fmt.Errorf("the messages log: %w", err)
		}
		return coordinator.Directory(dataDir).Write(storeFoundedFile, nil)
	})
	if err != nil {
		return Refounded{}, fmt.Errorf("data directory %s: %w", dataDir, err)
	}
	return Refounded{MemberID: member.MemberID(), ConfigVersion: view.Confirmed().Version}, nil
}
