package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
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

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print the result as JSON") }

func wantsJSON(cmd *cobra.Command) bool {
	on, _ := cmd.Flags().GetBool("json") // false without the flag
	return on
}

// printResult prints a command's result, as JSON or for people.
func printResult[Result any](cmd *cobra.Command, result Result, forPeople func(out plainText) error) error {
	out := plainText{cmd.OutOrStdout()}
	if wantsJSON(cmd) {
		return printJSON(out, result)
	}
	return forPeople(out)
}

// saying prints a result for people in one sentence or a few.
func saying(format string, args ...any) func(plainText) error {
	return func(out plainText) error {
		_, err := fmt.Fprintf(out, format+"\n", args...)
		return err
	}
}

// narration is where a command tells of its progress, which must not mix with JSON.
func narration(cmd *cobra.Command) plainText {
	return plainText{choose(wantsJSON(cmd), cmd.ErrOrStderr(), cmd.OutOrStdout())}
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func printEach(w io.Writer, prefix string, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, prefix+oneLine(line))
	}
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
