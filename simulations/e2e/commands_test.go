package e2e

import (
	"bufio"
	"context"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

// nothingLost matches the row of counts: sent, delivered, lost.
const nothingLost = `(?m)^ +[1-9]\d* +[1-9]\d* +0 `

// terminal is a command whose output is read as it comes.
type terminal struct {
	t     *testing.T
	cmd   *exec.Cmd
	temp  string
	lines *bufio.Scanner
	seen  string
}

func launch(t *testing.T, args ...string) *terminal {
	t.Helper()
	path := binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	term := &terminal{t: t, cmd: exec.CommandContext(ctx, path, args...), temp: t.TempDir()}
	term.cmd.Env = append(os.Environ(), "TMPDIR="+term.temp)
	output, err := term.cmd.StdoutPipe()
	must(t, err)
	term.cmd.Stderr, term.lines = term.cmd.Stdout, bufio.NewScanner(output)
	must(t, term.cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = term.cmd.Wait() // it has usually been waited for
		t.Log("\n" + term.seen)
	})
	return term
}

// expect reads on until a line matches each pattern in turn, and returns the last one's groups.
func (term *terminal) expect(patterns ...string) (groups []string) {
	term.t.Helper()
	for _, pattern := range patterns {
		for groups = nil; groups == nil; groups = regexp.MustCompile(pattern).FindStringSubmatch(term.lines.Text()) {
			if !term.read() {
				term.t.Fatalf("the output ended without %q", pattern)
			}
		}
	}
	return groups
}

func (term *terminal) read() bool {
	more := term.lines.Scan()
	term.seen += term.lines.Text() + "\n"
	return more
}

// expectExit also checks that the command left no file behind.
func (term *terminal) expectExit(code int) {
	term.t.Helper()
	for term.read() {
	}
	_ = term.cmd.Wait() // judged by its exit code
	if got := term.cmd.ProcessState.ExitCode(); got != code {
		term.t.Errorf("exit code %d, want %d", got, code)
	}
	if left, err := os.ReadDir(term.temp); err != nil || len(left) > 0 {
		term.t.Errorf("left behind: %v, %v", left, err)
	}
}

// expectClosed waits until nothing listens at an address.
func expectClosed(t *testing.T, addr string) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		must(t, conn.Close())
	}
	t.Errorf("a member still listens at %s", addr)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	demo := launch(t, "demo")
	demo.expect("embedded broker", "version 2 .*CONFIRMED", "version 3 is REVERTED", nothingLost, "checks passed")
	demo.expectExit(0)
}

func TestDemoKeepsRunningForItsCommands(t *testing.T) {
	t.Parallel()
	demo := launch(t, "demo", "--keep")
	demo.expect(`console is at http://127.0.0.1:\d+/console/`)
	enter := demo.expect("cd .*")[0]
	for _, c := range [][2]string{{".* status", "version 2 confirmed"}, {".* apply good.yaml", "version 4 is serving"}} {
		line := enter + " && " + demo.expect(c[0])[0]
		if output, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput(); err != nil || !strings.Contains(string(output), c[1]) {
			t.Errorf("%s: want %q, got %v:\n%s", line, c[1], err, output)
		}
	}
	monitor := demo.expect("http://(.*)/metrics")[1]
	must(t, demo.cmd.Process.Signal(os.Interrupt))
	demo.expectExit(0)
	expectClosed(t, monitor)
}

func TestMembersDieWithTheDemo(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a child's life to its parent's")
	}
	demo := launch(t, "demo", "--keep")
	monitor := demo.expect("http://(.*)/metrics")[1]
	must(t, demo.cmd.Process.Kill())
	expectClosed(t, monitor)
}
