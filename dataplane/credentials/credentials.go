// Package credentials gives transports their passwords and certificates, from
// the config or from files that are read afresh for each connection.
package credentials

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Set is what a connection proves itself with, and whom it trusts.
type Set struct {
	Username, Password string
	TLS                TLS
}

// URI is the value of a credentials_uri key, which the config reader checks:
// file://a/b names a/b.json in the credentials directory. It may be empty.
type URI string

const scheme = "file://"

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *URI) UnmarshalText(text []byte) error {
	name, isFile := strings.CutPrefix(string(text), scheme)
	switch {
	case len(text) == 0:
	case strings.HasPrefix(name, "pms://"):
		return errors.New("AWS Parameter Store (pms://) is not supported: put the secret in a file under --credentials-dir, and write file://NAME")
	case !isFile || !fs.ValidPath(name) || name == ".":
		return errors.New("write file://NAME for NAME.json inside --credentials-dir, with no leading slash and no .. in NAME")
	}
	*u = URI(text)
	return nil
}

// file is the format of a credentials file, which is GoBridge's.
type file struct {
	Credentials struct {
		Password *struct{ Username, Password string }
		TLS      *struct {
			CertPEM, KeyPEM    string
			CAPEMs             []string
			InsecureSkipVerify bool
		}
	}
}

// Resolve fills what the config left empty from the file in dir, if u names one. Call it
// while building, and again for every connection so that a replaced file takes effect.
func (u URI) Resolve(dir string, inline Set) (Set, error) {
	if u == "" {
		return inline, nil
	}
	stored, err := read(dir, strings.TrimPrefix(string(u), scheme)+".json")
	if err != nil {
		return Set{}, fmt.Errorf("credentials_uri: %w", err)
	}
	s := inline
	if p := stored.Credentials.Password; p != nil {
		s.Username, s.Password = cmp.Or(s.Username, p.Username), cmp.Or(s.Password, p.Password)
	}
	if t := stored.Credentials.TLS; t != nil {
		if !s.TLS.hasCertificate() {
			s.TLS.CertPEM, s.TLS.KeyPEM = t.CertPEM, t.KeyPEM
		}
		if s.TLS.CACertPEM == "" && s.TLS.CACertFile == "" {
			s.TLS.CACertPEM = strings.Join(t.CAPEMs, "\n")
		}
		// A file must not switch off the check against authorities that the config names.
		s.TLS.InsecureSkipVerify = s.TLS.InsecureSkipVerify || t.InsecureSkipVerify && inline.TLS.CACertPEM+inline.TLS.CACertFile == ""
	}
	return s, nil
}

// read reports a fault of this host as an *fs.PathError, and never quotes the file.
func read(dir, name string) (stored file, err error) {
	if dir == "" {
		return stored, &fs.PathError{Op: "open", Path: name, Err: errors.New("no directory to look in: set --credentials-dir")}
	}
	root, err := os.OpenRoot(dir) // which no symbolic link can lead out of
	if err != nil {
		return stored, err
	}
	defer root.Close()
	text, err := root.ReadFile(name)
	if err != nil {
		return stored, fmt.Errorf("in %s: %w", dir, err)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || json.Unmarshal(text, &stored) != nil || stored == (file{}) {
		return stored, &fs.PathError{Op: "read", Path: name, Err: errors.New(
			`write it as {"credentials":{"Password":{"Username":"...","Password":"..."},"TLS":{"CertPEM":"...","KeyPEM":"...","CAPEMs":["..."]}}}`)}
	}
	return stored, nil
}
