package coordinator

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/cohort-bridge/cohort/fsm"
)

// What a member keeps outside the log: who it is, and local copies of the
// confirmed config and the roster.
const (
	identityFile  = "member.json"
	confirmedFile = "confirmed.json"
	rosterFile    = "roster.json"
	fileFormat    = 1
)

// Files holds a member's few small files.
type Files interface {
	// Read returns an error matching fs.ErrNotExist for a file never written.
	Read(name string) ([]byte, error)
	// Write replaces a file atomically, and is durable once it returns.
	Write(name string, data []byte) error
}

// Directory is Files on a real disk.
type Directory string

// Read implements Files.
func (d Directory) Read(name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(d), name))
}

// Write implements Files.
func (d Directory) Write(name string, data []byte) error {
	path := string(d)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(path, name), data, 0o600, renameio.WithTempDir(path)); err != nil {
		return err
	}
	// renameio syncs the file, but a power cut could still undo the rename.
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// MemoryFiles is Files for simulations. Its zero value is an empty disk.
type MemoryFiles struct{ files sync.Map }

// Read implements Files.
func (m *MemoryFiles) Read(name string) ([]byte, error) {
	if data, ok := m.files.Load(name); ok {
		return data.([]byte), nil
	}
	return nil, fs.ErrNotExist
}

// Write implements Files.
func (m *MemoryFiles) Write(name string, data []byte) error {
	m.files.Store(name, data)
	return nil
}

// LocalCopy returns the confirmed config as a member last saved it, which has
// version 0 if it never has. It takes no lock and changes nothing.
func LocalCopy(files Files) (fsm.Config, error) {
	return load[fsm.Config](files, confirmedFile, "delete it, and the member will fetch it from the log")
}

// load returns the zero value for a file that does not exist. The remedy is
// offered if the file is corrupt.
func load[T any](files Files, name, remedy string) (value T, err error) {
	data, err := files.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, fmt.Errorf("read %s: %w", name, err)
	}
	value, err = fsm.Unmarshal[T](fileFormat, data)
	switch {
	case errors.Is(err, fsm.ErrNewerFormat):
		err = fmt.Errorf("%s was %w", name, err)
	case err != nil:
		err = fmt.Errorf("%s is corrupt (%w): %s", name, err, remedy)
	}
	return value, err
}

func save[T any](files Files, name string, value T) error {
	data, err := fsm.Marshal(fileFormat, value)
	if err == nil {
		err = files.Write(name, data)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}
