package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

// colour is the parameter of an SGR escape. It only repeats what the words say.
type colour string

const (
	uncoloured colour = ""
	bold       colour = "1"
	red        colour = "31"
	green      colour = "32"
	yellow     colour = "33"
)

func isTerminal(stream any) bool {
	file, ok := stream.(interface{ Fd() uintptr })
	return ok && term.IsTerminal(int(file.Fd()))
}

// line prints one line, in colour if it goes to a terminal that wants that.
func (p plainText) line(c colour, format string, args ...any) {
	if c == uncoloured || !isTerminal(p.to) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		fmt.Fprintf(p, format+"\n", args...)
		return
	}
	fmt.Fprint(p.to, "\x1b["+c+"m")
	fmt.Fprintf(p, format, args...)
	fmt.Fprint(p.to, "\x1b[0m\n")
}

// table aligns rows, and colours them afterwards, since escapes have no width.
type table struct {
	text    strings.Builder
	colours []colour
}

func (t *table) row(c colour, cells ...any) {
	for i, cell := range cells {
		t.text.WriteString(choose(i > 0, "\t", "") + oneLine(fmt.Sprint(cell)))
	}
	t.text.WriteString("\n")
	t.colours = append(t.colours, c)
}

func (t *table) print(out plainText) error {
	var aligned strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(plainText{writer}, t.text.String()); err != nil {
		return err
	}
	if err := writer.Flush(); err != nil {
		return err
	}
	lines := strings.Split(aligned.String(), "\n")
	for i, c := range t.colours {
		out.line(c, "%s", strings.TrimRight(lines[i], " "))
	}
	return nil
}
