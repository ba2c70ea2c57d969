package backup

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func written(t *testing.T, sections ...string) []byte {
	t.Helper()
	var file bytes.Buffer
	var writers []func(io.Writer) error
	for _, section := range sections {
		writers = append(writers, func(w io.Writer) error {
			_, err := io.WriteString(w, section[:len(section)/2])
			_, again := io.WriteString(w, section[len(section)/2:])
			return errors.Join(err, again)
		})
	}
	if err := Write(&file, writers...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func open(file []byte) (*Reader, error) { return Open(bytes.NewReader(file), int64(len(file))) }

func TestSectionsComeBack(t *testing.T) {
	sections := []string{strings.Repeat("large", frameBytes), "", "\x00"}
	r, err := open(written(t, sections...))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range sections {
		if got, err := io.ReadAll(r.Next()); err != nil || string(got) != want {
			t.Errorf("section %d has %d bytes, want %d; error %v", i, len(got), len(want), err)
		}
	}
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := written(t, "messages", "control")
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{file[:i], flipped} {
			if _, err := open(damaged); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotBackup) {
				t.Errorf("%q: got %v", damaged, err)
			}
		}
	}
	if _, err := open([]byte("cohort backup 2\n")); !errors.Is(err, ErrNewer) {
		t.Errorf("a newer format: got %v", err)
	}
}
