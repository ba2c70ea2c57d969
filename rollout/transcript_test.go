package rollout_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/rollout"
)

var update = flag.Bool("update", false, "rewrite the transcripts' output")

// TestTranscripts replays the stories in testdata. In each, a line is a comment,
// a command, or the indented output of the command above it. The cohort is a, b
// and c, on version 1 with the digest "first".
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			story, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := replay(t, string(story), func(m rollout.Machine) rollout.Machine { return m })
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(story) {
				t.Errorf("the output differs (-update rewrites it):\n%s", got)
			}
			restored := replay(t, string(story), func(m rollout.Machine) rollout.Machine { return roundTrip(t, m) })
			if restored != got {
				t.Errorf("the output differs with a snapshot between steps:\n%s", restored)
			}
		})
	}
}

type failer interface{ Fatal(...any) }

func seed(t failer) rollout.Machine {
	m, err := rollout.Seed("first", "file", []string{"a", "b", "c"}, time.Unix(0, 0).UTC())
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func roundTrip(t failer, m rollout.Machine) (restored rollout.Machine) {
	data, err := json.Marshal(m)
	if err == nil {
		err = json.Unmarshal(data, &restored)
	}
	if err != nil {
		t.Fatal(err)
	}
	return restored
}

func replay(t *testing.T, story string, between func(rollout.Machine) rollout.Machine) string {
	var out strings.Builder
	m := seed(t)
	for line := range strings.Lines(story) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		if line == "\n" || line[0] == '#' {
			continue
		}
		next, events, err := m.Apply(parse(t, line))
		m = between(next)
		if err != nil {
			fmt.Fprintf(&out, "  refused: %v\n", err)
			continue
		}
		r := m.Latest
		for _, e := range events {
			fmt.Fprintf(&out, "  rollout %d is %s\n", e.Generation, e.State)
		}
		if r.Reason != "" {
			fmt.Fprintf(&out, "  %s: %s\n", r.Cause, r.Reason)
		}
		if unproven := r.Unproven(); len(unproven) > 0 {
			fmt.Fprintf(&out, "  unproven %v\n", unproven)
		}
		if r.Final() {
			fmt.Fprintf(&out, "  final; the cohort is on version %d (%s)\n", m.Version, m.Digest)
		} else {
			fmt.Fprintf(&out, "  waiting for %v\n", r.Waiting())
		}
	}
	return out.String()
}

// parse reads "verb subject [words] [key=value]... [: reason]".
func parse(t *testing.T, line string) rollout.Command {
	head, reason, _ := strings.Cut(strings.TrimSpace(line), ": ")
	var words []string
	options := map[string]string{}
	for _, field := range strings.Fields(head) {
		if key, value, ok := strings.Cut(field, "="); ok {
			options[key] = value
		} else {
			words = append(words, field)
		}
	}
	generation, _ := strconv.ParseUint(words[1], 10, 64)
	who := words[len(words)-1]
	switch words[0] {
	case "propose":
		window, _ := time.ParseDuration(options["window"])
		version, _ := strconv.ParseUint(options["if"], 10, 64)
		return rollout.Command{Propose: &rollout.Propose{
			Digest: words[1], Epoch: []string{"c", "a", "b"}, IfVersion: version,
			StageTimeout: 30 * time.Second, ConfirmWindow: window,
		}}
	case "ack":
		return rollout.Command{Ack: &rollout.Ack{Generation: generation, Member: who}}
	case "nack":
		return rollout.Command{Nack: &rollout.Nack{Generation: generation, Member: who, Reason: reason}}
	case "converged", "unconverged", "abstains":
		return rollout.Command{Report: &rollout.Report{
			Generation: generation, Member: who, Converged: words[0] != "unconverged", Abstains: words[0] == "abstains", Reason: reason,
			Unproven: rollout.NamesOf(strings.Split(options["unproven"], ",")...),
		}}
	case "doomed", "restarted":
		return rollout.Command{Doom: &rollout.Doom{Generation: generation, Member: who, Restarted: words[0] == "restarted", Reason: reason}}
	case "confirm":
		confirm := rollout.Confirm{Generation: generation}
		for _, member := range words[2:] {
			confirm.Answers = append(confirm.Answers, rollout.Report{Generation: generation, Member: member, Converged: true, Abstains: strings.Contains(options["stopped"], member)})
		}
		return rollout.Command{Confirm: &confirm}
	case "stage-timeout", "window-ends":
		return rollout.Command{Expire: &rollout.Expire{Generation: generation, Trial: words[0] == "window-ends"}}
	case "cancel":
		return rollout.Command{Cancel: &rollout.Cancel{Generation: generation, Actor: who}}
	}
	t.Fatalf("unknown command %q", line)
	return rollout.Command{}
}
