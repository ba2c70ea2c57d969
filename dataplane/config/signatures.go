package config

import (
	"errors"
	"fmt"
	"os"
)

const MaxDocumentBytes = 4 << 20

type source struct{}
type Document struct{ text []byte }
type Checker struct{}
type Env struct {
	LookupEnv func(string) (string, bool)
	ReadFile  func(string) ([]byte, error)
}
type Problem struct {
	File          string
	Line, Column  int
	Path, Message string
}
type Problems []Problem
type ChangeKind string
type Change struct {
	Kind                ChangeKind
	Path, Before, After string
}
type ReplacementClass string
type Replacement struct {
	Class ReplacementClass
	Path  string
}

func SystemEnv() Env                                     { return Env{os.LookupEnv, os.ReadFile} }
func (p Problem) Error() string                          { return p.Path + ": " + p.Message }
func (p Problems) Error() string                         { return fmt.Sprint([]Problem(p)) }
func (*Checker) Errorf(path, format string, args ...any) {}
func (*Checker) Noticef(format string, args ...any)      {}
func (*Checker) Unresolved(path string) bool             { return false }
func (*Checker) SessionMode() SessionMode                { return "" }
func (*Config) Problem(path, format string, args ...any) Problem {
	return Problem{Path: path, Message: fmt.Sprintf(format, args...)}
}
func Parse(name string, data []byte) (*Document, error)          { return &Document{data}, nil }
func (d *Document) Bytes() []byte                                { return d.text }
func (*Document) Resolve(Catalog, Env) (*Config, error)          { return nil, errors.ErrUnsupported }
func (*Document) Check(Catalog) (*Config, error)                 { return nil, errors.ErrUnsupported }
func (*Document) Digest(Catalog) (string, error)                 { return "", errors.ErrUnsupported }
func (*Document) Redacted(Catalog) *Document                     { return &Document{} }
func (*Document) MarshalJSON() ([]byte, error)                   { return nil, errors.ErrUnsupported }
func (*Document) YAML() ([]byte, error)                          { return nil, errors.ErrUnsupported }
func (*Document) Unredact(Catalog, *Document) (*Document, error) { return nil, errors.ErrUnsupported }
func Diff(Catalog, *Document, *Document) ([]Change, error)       { return nil, errors.ErrUnsupported }
func Replacements(before, after *Config) []Replacement           { return nil }
func RestartRequired(before, after *Config) []string             { return nil }
