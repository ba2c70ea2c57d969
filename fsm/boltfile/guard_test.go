package boltfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
)

// touch opens the file, writes to it and runs whileOpen.
func touch(path string, whileOpen func()) error {
	return Guard(path, func(options *bbolt.Options) error {
		db, err := bbolt.Open(path, 0o600, options)
		if err != nil {
			return err
		}
		whileOpen()
		return errors.Join(db.Update(func(tx *bbolt.Tx) error {
			_, err := tx.CreateBucketIfNotExists([]byte("bucket"))
			return err
		}), db.Close())
	})
}

func TestLockedFileAndMissingDirectoryAreNotCalledDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file.db")
	var second error
	if err := touch(path, func() { second = touch(path, func() {}) }); err != nil || !errors.Is(second, ErrLocked) {
		t.Errorf("first open: %v; second: %v", err, second)
	}
	if err := touch(filepath.Join(t.TempDir(), "absent", "file.db"), func() {}); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) {
		t.Errorf("in a missing directory: %v", err)
	}
}

func TestDamageIsAnErrorAndFreesTheLock(t *testing.T) {
	headers := 2 * os.Getpagesize()
	for name, damage := range map[string]func([]byte) []byte{
		"not a database": func([]byte) []byte { return []byte("some text") },
		"zeroed":         func(b []byte) []byte { return make([]byte, len(b)) },
		"cut short":      func(b []byte) []byte { return b[:headers] },
		"garbled pages":  func(b []byte) []byte { return append(b[:headers], bytes.Repeat([]byte{0xA5}, len(b)-headers)...) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file.db")
			created := touch(path, func() {})
			content, err := os.ReadFile(path)
			if err = errors.Join(created, err, os.WriteFile(path, damage(content), 0o600)); err != nil {
				t.Fatal(err)
			}
			for range 2 {
				if err := touch(path, func() {}); !errors.Is(err, ErrCorrupt) {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}
