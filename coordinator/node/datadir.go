package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// What the node itself keeps in the data directory.
const (
	adminKeyFile   = "admin.key"
	fileRecordFile = "file.json"
	storeDir       = "store"
	// storeFoundedFile is empty; that it exists tells a lost store from a new one.
	storeFoundedFile = "store.founded"
)

// lockDataDir creates a data directory and holds it until the result is
// closed or the process ends.
func lockDataDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w: choose another with --data-dir", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return dir, nil
	}
	_ = dir.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("the data directory %s is locked by another running member: stop it, or give this one its own --data-dir", path)
	}
	return nil, fmt.Errorf("lock the data directory %s: %w", path, err)
}

// GeneratedAdminKey returns the key that a member with none configured made
// in its data directory.
func GeneratedAdminKey(dataDir string) (string, error) {
	path := filepath.Join(dataDir, adminKeyFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	key := strings.TrimSpace(string(text))
	if len(key) < config.MinAPIKeyLength {
		return "", fmt.Errorf("%s is corrupt: delete it, and the member makes a new key when it starts", path)
	}
	return key, nil
}

func ensureAdminKey(dataDir string) (string, error) {
	key, err := GeneratedAdminKey(dataDir)
	if errors.Is(err, fs.ErrNotExist) {
		key = rand.Text()
		err = coordinator.Directory(dataDir).Write(adminKeyFile, []byte(key+"\n"))
	}
	return key, err
}
