package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Env is where references find their values. A nil function finds nothing.
type Env struct {
	LookupEnv func(name string) (string, bool)
	ReadFile  func(path string) ([]byte, error)
}

// SystemEnv returns the environment and the files of this process.
func SystemEnv() Env { return Env{LookupEnv: os.LookupEnv, ReadFile: readReferencedFile} }

const maxReferencedFileBytes = 1 << 20

func readReferencedFile(path string) ([]byte, error) {
	// Opening a pipe or reading a device could block staging for ever.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxReferencedFileBytes+1))
	if len(data) > maxReferencedFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxReferencedFileBytes>>20)
	}
	return data, err
}

// segment is a piece of a value: literal text, or one reference.
type segment struct {
	text           string // the literal, or the reference's default
	variable, file string
	hasDefault     bool
}

func (s segment) isReference() bool { return s.variable != "" || s.file != "" }

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

	errMalformedReference = errors.New("malformed reference; write ${NAME}, ${NAME:-default} or ${file:/path}, or $${ for a literal ${")
)

// splitReferences cuts a value into literals and references.
func splitReferences(text string) ([]segment, error) {
	var segments []segment
	for text != "" {
		before, after, found := strings.Cut(text, "${")
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			segments, text = append(segments, segment{text: literal + "${"}), after
			continue
		}
		if before != "" {
			segments = append(segments, segment{text: before})
		}
		if !found {
			break
		}
		end := closingBrace(after)
		if end < 0 || strings.Contains(after[:end], "${") {
			return nil, errMalformedReference
		}
		var s segment
		s.variable, s.text, s.hasDefault = strings.Cut(after[:end], ":-")
		if path, ok := strings.CutPrefix(after[:end], "file:"); ok && path != "" {
			s = segment{file: path}
		} else if !variableName.MatchString(s.variable) {
			return nil, errMalformedReference
		}
		segments, text = append(segments, s), after[end+1:]
	}
	return segments, nil
}

// closingBrace skips balanced braces, since a default may be an address template.
func closingBrace(text string) int {
	depth := 0
	for i, c := range []byte(text) {
		switch c {
		case '{':
			depth++
		case '}':
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}

// expander looks references up for one Resolve.
type expander struct {
	env   Env
	files map[string]string // read once, so that two uses agree
	bytes int
}

func (e *expander) expand(s segment) (text string, err error) {
	if s.file != "" {
		text, err = e.file(s.file)
	} else {
		text, err = e.variable(s)
	}
	if e.bytes += len(text); e.bytes > maxExpandedBytes {
		return "", fmt.Errorf("the document's references add up to more than %d MiB", maxExpandedBytes>>20)
	}
	return text, err
}

func (e *expander) variable(s segment) (string, error) {
	var value string
	var set bool
	if e.env.LookupEnv != nil {
		value, set = e.env.LookupEnv(s.variable)
	}
	switch {
	case value == "" && s.hasDefault:
		return s.text, nil
	case !set:
		return "", fmt.Errorf("the environment variable %[1]s is not set; set it, or write ${%[1]s:-default}", clip(s.variable, 80))
	}
	return value, nil
}

func (e *expander) file(path string) (string, error) {
	if text, ok := e.files[path]; ok {
		return text, nil
	}
	data, err := []byte(nil), fs.ErrNotExist
	if e.env.ReadFile != nil {
		data, err = e.env.ReadFile(path)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
		return "", fmt.Errorf("read the file %q: %w", clip(path, 300), err)
	}
	// Editors and echo end a file with a line break that is no part of the value.
	e.files[path] = strings.TrimRight(string(data), "\r\n")
	return e.files[path], nil
}
