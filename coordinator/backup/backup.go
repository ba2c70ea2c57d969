// Package backup is the format of a backup file: a line with the format's version,
// the sections in turn, and a SHA-256 of all that came before it. A section is a
// run of frames, each with its length, up to an empty one, so that it can be
// written before its size is known.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	heading    = "cohort backup %d\n"
	format     = 1
	frameBytes = 256 << 10
)

// The ways in which a file can be unusable.
var (
	ErrNotBackup = errors.New("not a file that 'cohort backup' wrote")
	ErrNewer     = errors.New("written by a newer release of cohort: restore it with that release")
	ErrDamaged   = errors.New("damaged or cut short: use another backup")
)

// Write writes a backup with the given sections. Nothing reaches the writer until
// there is a frame's worth, so an early failure leaves it untouched.
func Write(to io.Writer, sections ...func(io.Writer) error) error {
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(to, sum), frameBytes)
	fmt.Fprintf(out, heading, format)
	for _, section := range sections {
		if err := section(frameWriter{out}); err != nil {
			return err
		}
		_ = out.WriteByte(0) // Flush returns the first error.
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := to.Write(sum.Sum(nil))
	return err
}

type frameWriter struct{ out *bufio.Writer }

func (w frameWriter) Write(data []byte) (int, error) {
	if len(data) > 0 {
		_, _ = w.out.Write(binary.AppendUvarint(nil, uint64(len(data)))) // The next write repeats its error.
	}
	return w.out.Write(data)
}

// Reader yields the sections of a backup in turn.
type Reader struct{ in *bufio.Reader }

// Open checks the whole of a file against its checksum, before anything trusts a part.
func Open(file io.ReaderAt, size int64) (*Reader, error) {
	var version int
	in := bufio.NewReader(io.NewSectionReader(file, 0, size))
	if _, err := fmt.Fscanf(in, heading, &version); err != nil || version < 1 {
		return nil, ErrNotBackup
	}
	if version > format {
		return nil, fmt.Errorf("%w (format %d, and this one reads %d)", ErrNewer, version, format)
	}
	body := size - sha256.Size
	if body < 0 {
		return nil, ErrDamaged
	}
	sum, stored := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, body)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(stored, body); err != nil {
		return nil, err
	}
	if !bytes.Equal(sum.Sum(nil), stored) {
		return nil, ErrDamaged
	}
	return &Reader{in}, nil
}

// Next returns the next section. The one before it must have been read to its end.
func (r *Reader) Next() io.Reader { return &section{in: r.in} }

type section struct {
	in    *bufio.Reader
	left  uint64
	ended bool
}

func (s *section) Read(into []byte) (n int, err error) {
	if s.left == 0 && !s.ended {
		if s.left, err = binary.ReadUvarint(s.in); err != nil {
			return 0, ErrDamaged
		}
		s.ended = s.left == 0
	}
	if s.ended {
		return 0, io.EOF
	}
	n, err = s.in.Read(into[:min(uint64(len(into)), s.left)])
	if s.left -= uint64(n); errors.Is(err, io.EOF) {
		err = ErrDamaged
	}
	return n, err
}
