package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

// steering matches what a terminal obeys rather than shows: control
// characters but for newline and tab, and bidirectional overrides.
var steering = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// plainText keeps text from users and servers from steering the terminal. It
// spells such characters as JSON does, so JSON passes with its meaning intact.
type plainText struct{ to io.Writer }

func (p plainText) Write(text []byte) (int, error) {
	safe := steering.ReplaceAllStringFunc(strings.ToValidUTF8(string(text), "\ufffd"), func(char string) string {
		r, _ := utf8.DecodeRuneInString(char)
		return fmt.Sprintf(`\u%04x`, r)
	})
	if _, err := io.WriteString(p.to, safe); err != nil {
		return 0, err
	}
	return len(text), nil
}

// oneLine keeps a value from starting a row or a column of its own.
func oneLine(value string) string {
	return strings.Join(strings.Fields(value), " ")
}

func printRow(table io.Writer, cells ...any) {
	for i, cell := range cells {
		fmt.Fprint(table, choose(i > 0, "\t", ""), oneLine(fmt.Sprint(cell)))
	}
	fmt.Fprintln(table)
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printEach(w io.Writer, prefix string, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, prefix+oneLine(line))
	}
}
