package main

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

// convention is how one command is held to what all of them promise.
type convention struct {
	command, args string
	exit          int
	// asks is true if it must refuse without --yes.
	asks bool
	// completes is among the offers for its first argument.
	completes string
	// streams is true if it runs until stopped or tells a story, and so has no one result.
	streams bool
}

// conventions runs in order against one bridge. DEAD stands for the id of a dead letter.
var conventions = []convention{
	{command: "run", streams: true},
	{command: "demo", streams: true},
	{command: "simulate", args: "--list", completes: "coordinator-death-mid-window"},
	{command: "version"},
	{command: "schema"},
	{command: "init", args: "tcp://127.0.0.1:1 a/# tcp://127.0.0.1:2 --dir new"},
	{command: "validate", args: "bridge.yaml", completes: "yaml"},
	{command: "test", args: "bridge.yaml cases.yaml", completes: "yaml"},
	{command: "probe", args: "--check"},
	{command: "status"},
	{command: "plan", args: "next.yaml --detailed-exitcode", exit: exitChanges, completes: "yaml"},
	{command: "apply", args: "next.yaml", completes: "yaml"},
	{command: "history", args: "2", completes: "2"},
	{command: "config get", args: "1", completes: "1"},
	{command: "rollback", asks: true, completes: "1"},
	{command: "revert", exit: exitFailure},
	{command: "inject", args: "main hello --topic in", exit: exitFailure, completes: "main"},
	{command: "dlq list"},
	{command: "dlq show", args: "DEAD", completes: "DEAD"},
	{command: "dlq redrive", args: "DEAD", asks: true, exit: exitFailure, completes: "DEAD"},
	{command: "dlq purge", asks: true},
	{command: "dlq delete", args: "DEAD", asks: true, exit: exitFailure},
	{command: "member list"},
	{command: "member add", args: "other 127.0.0.1:1", exit: exitFailure},
	{command: "member remove", args: "solo", asks: true, exit: exitFailure, completes: "solo"},
	{command: "backup", args: "old.backup", asks: true},
	{command: "restore", args: "old.backup --data-dir restored"},
	{command: "recover", args: "--data-dir restored", asks: true},
}

func leafCommands(parent *cobra.Command, into map[string]*cobra.Command) map[string]*cobra.Command {
	for _, cmd := range parent.Commands() {
		if leafCommands(cmd, into); !cmd.HasSubCommands() {
			into[strings.TrimPrefix(cmd.CommandPath(), "cohort ")] = cmd
		}
	}
	return into
}

// startBridge runs a bridge whose route needs the header key, and points the shell at it behind a dead address.
func startBridge(s *shell) (document string) {
	b := brokertest.Start(s.t, broker.Options{Kind: broker.Embedded})
	document = `bridge: {id: test}
sessions: [{id: mqtt, transport: mqtt, session_mode: persistent, options: {session: {broker_url: "tcp://` + b.Addr + `", client_id: c}}}]
receivers: [{id: in, session_id: mqtt, topics: [{topic: in, qos: 1}]}]
senders: [{id: out, session_id: mqtt}]
bindings: [{id: forward, sender_id: out, address: "out/{key}"}]
routes: [{id: main, receiver_id: in, bindings: [forward]}]
`
	s.write("bridge.yaml", document)
	admin, monitor := s.start("run --config bridge.yaml --member-id solo").listeners()
	s.env = append(s.env, "COHORT_ADDR="+ports.MustReserve()+","+admin, "COHORT_MONITOR_ADDR="+monitor)
	s.expect("status --wait 30s", 0)
	return document
}

func TestEveryCommandKeepsTheConventions(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("next.yaml", strings.Replace(startBridge(s), "out/", "next/", 1))
	s.write("cases.yaml", "cases: [{name: keyless, message: {topic: in}, expect: {outcome: dead_lettered}}]")
	s.write("old.backup", "")
	manual := readFromRepository(t, "docs/commands.md")

	commands, dead := leafCommands(newRootCommand(), map[string]*cobra.Command{}), ""
	for _, c := range conventions {
		cmd := commands[c.command]
		delete(commands, c.command)
		if cmd.Short == "" || !strings.Contains(cmd.Example, "  cohort "+c.command) || !strings.Contains(manual, "`cohort "+c.command) {
			t.Errorf("%s lacks a summary, an example or a row in the manual", c.command)
		}
		if want := strings.ReplaceAll(c.completes, "DEAD", dead); want != "" {
			offers, err := s.command(slices.Concat([]string{cobra.ShellCompNoDescRequestCmd}, strings.Fields(c.command), []string{""})...).Output()
			if err != nil || !slices.Contains(strings.Fields(string(offers)), want) {
				t.Errorf("%s completes to %q, not %s: %v", c.command, offers, want, err)
			}
		}
		if c.streams {
			continue
		}
		line := c.command + " " + strings.ReplaceAll(c.args, "DEAD", dead) + " --json"
		if c.asks {
			s.expect(line, exitFailure, "pass --yes")
			line += " --yes"
		}
		output := []byte(s.expect(line, c.exit))
		if !json.Valid(output) {
			t.Errorf("cohort %s printed no JSON: %q", line, output)
		}
		if c.command == "dlq list" {
			var letter struct{ ID string }
			must(t, json.Unmarshal(output, &letter))
			dead = letter.ID
		}
		if cmd.Flags().Lookup("addr") != nil {
			s.expect(line+" --addr "+ports.MustReserve(), exitUnavailable, `"error":`, "--addr")
		}
	}
	if len(commands) > 0 {
		t.Errorf("add %v to the conventions", slices.Sorted(maps.Keys(commands)))
	}
}

// onTerminal runs a command line on a terminal, types an answer, and returns the screen.
func (s *shell) onTerminal(line, typed string, env ...string) string {
	cmd := s.command(strings.Fields(line)...)
	cmd.Env = slices.Concat(cmd.Env, env)
	terminal, err := pty.Start(cmd)
	must(s.t, err)
	defer terminal.Close()
	_, err = io.WriteString(terminal, typed)
	must(s.t, err)
	screen, _ := io.ReadAll(terminal) // Linux reports the hang-up as an error
	_ = cmd.Wait()                    // judged by the screen
	return string(screen)
}

func TestTerminalGetsColourAndQuestions(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("next.yaml", strings.Replace(startBridge(s), "out/", "next/", 1))
	if screen := s.onTerminal("plan next.yaml", ""); !strings.Contains(screen, "\x1b[33m    ~ address: out/{key} -> next/{key}\x1b[0m") {
		t.Errorf("no colour: %q", screen)
	}
	for line, env := range map[string]string{"plan next.yaml": "NO_COLOR=1", "status": "TERM=dumb", "plan next.yaml --json": "TERM=xterm"} {
		if screen := s.onTerminal(line, "", env); strings.Contains(screen, "\x1b") || !strings.Contains(screen, "solo") {
			t.Errorf("%s %s: %q", env, line, screen)
		}
	}

	s.write("precious", "kept")
	for _, answer := range []string{"\n", "no\n", "Y\n"} {
		screen := s.onTerminal("backup precious", answer)
		content, err := os.ReadFile(filepath.Join(s.dir, "precious"))
		if err != nil || !strings.Contains(screen, "overwrite precious") || (string(content) == "kept") == (answer == "Y\n") {
			t.Errorf("after %q: %q, %v", answer, screen, err)
		}
	}
}
