package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// asCommandVariable makes the test binary act as cohort, so that tests get
// real processes with no build step.
const asCommandVariable = "TEST_AS_COHORT"

func TestMain(m *testing.M) {
	if os.Getenv(asCommandVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// shell runs cohort in a directory of its own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	return &shell{t, t.TempDir(), slices.Concat([]string{
		asCommandVariable + "=1", "GORACE=atexit_sleep_ms=0",
		"COHORT_ADMIN_ADDR=127.0.0.1:0", "COHORT_MONITOR_ADDR=127.0.0.1:0", "COHORT_LOG_FORMAT=json",
	}, env)}
}

func (s *shell) write(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(s.t, os.WriteFile(path, []byte(text), 0o600))
}

func (s *shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	s.t.Cleanup(cancel)
	self, err := os.Executable()
	must(s.t, err)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// expect runs a command line to its end, checks its exit code and what it
// says on either stream, and returns its standard output.
func (s *shell) expect(line string, code int, says ...string) string {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.command(strings.Fields(line)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // judged by its exit code
	output := stdout.String() + stderr.String()
	missing := slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(output, text) })
	if got := cmd.ProcessState.ExitCode(); got != code || missing || strings.ContainsAny(output, "\x1b\u009b") {
		s.t.Errorf("cohort %s: want exit %d, no escapes and %q; got exit %d:\n%s", line, code, says, got, output)
	}
	return stdout.String()
}

// process is a command that is still running.
type process struct {
	*exec.Cmd
	t     *testing.T
	lines chan string
}

func (s *shell) start(line string) *process {
	p := &process{s.command(strings.Fields(line)...), s.t, make(chan string, 10000)}
	output, input, err := os.Pipe()
	must(s.t, err)
	p.Stdout, p.Stderr = input, input
	must(s.t, p.Start())
	must(s.t, input.Close())
	s.t.Cleanup(func() { p.exitCode() })
	go func() {
		defer close(p.lines)
		defer output.Close()
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			p.lines <- scanner.Text()
		}
	}()
	return p
}

// await returns the next line of output that holds text.
func (p *process) await(text string) string {
	p.t.Helper()
	var seen []string
	for line := range p.lines {
		if strings.Contains(line, text) {
			return line
		}
		seen = append(seen, line)
	}
	p.t.Fatalf("%v ended without saying %q:\n%s", p.Args[1:], text, strings.Join(seen, "\n"))
	return ""
}

func (p *process) listeners() (admin, monitor string) {
	var event struct {
		Admin   string `json:"admin_addr"`
		Monitor string `json:"monitor_addr"`
	}
	must(p.t, json.Unmarshal([]byte(p.await(`"event":"listening"`)), &event))
	return event.Admin, event.Monitor
}

func (p *process) adminAddr() string {
	admin, _ := p.listeners()
	return admin
}

func (p *process) exitCode() int {
	_ = p.Wait() // judged by its exit code
	return p.ProcessState.ExitCode()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPlainTextKeepsJSONIntact(t *testing.T) {
	const hostile = "a\x1b[2Jb\u009b1mc\u202ed\x7f\ré"
	var out strings.Builder
	_, _ = io.WriteString(plainText{&out}, hostile+"\x9b\n")
	if want := `a\u001b[2Jb\u009b1mc\u202ed\u007f\u000dé` + "\ufffd\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
	out.Reset()
	must(t, printJSON(plainText{&out}, hostile))
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != hostile {
		t.Errorf("got %q, %v", back, err)
	}
}
