package rollout_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cohort-bridge/cohort/rollout"
)

var epoch = []string{"a", "b", "c"}

// drawCommand favours the rollout in progress and the commands that advance it,
// so that runs get as far as confirming.
func drawCommand(t *rapid.T, latest uint64) rollout.Command {
	generation := rapid.SampledFrom([]uint64{latest, latest, latest, latest, latest, latest - 1, latest + 1}).Draw(t, "generation")
	member := rapid.SampledFrom([]string{"a", "b", "c", "a", "b", "c", "stranger", ""}).Draw(t, "member")
	coin := rapid.Bool().Draw(t, "coin")
	c := rollout.Command{At: time.Unix(rapid.Int64Range(0, 1e9).Draw(t, "clock"), 0).UTC()}
	switch rapid.SampledFrom(strings.Fields("ack ack ack ack ack ack propose propose confirm confirm report report nack doom expire cancel")).Draw(t, "kind") {
	case "propose":
		c.Propose = &rollout.Propose{
			Digest: rapid.SampledFrom([]string{"x", "y", "first"}).Draw(t, "digest"), Epoch: epoch, StageTimeout: time.Second,
			IfVersion:     rapid.SampledFrom([]uint64{0, 0, 1, latest}).Draw(t, "if"),
			ConfirmWindow: rapid.SampledFrom([]time.Duration{time.Minute, 0}).Draw(t, "window"),
		}
	case "ack":
		c.Ack = &rollout.Ack{Generation: generation, Member: member}
	case "nack":
		c.Nack = &rollout.Nack{Generation: generation, Member: member, Reason: string(rapid.SliceOf(rapid.Byte()).Draw(t, "reason"))}
	case "report":
		c.Report = &rollout.Report{Generation: generation, Member: member, Converged: coin}
	case "doom":
		c.Doom = &rollout.Doom{Generation: generation, Member: member, Restarted: coin}
	case "confirm":
		c.Confirm = &rollout.Confirm{Generation: generation}
		for _, id := range epoch {
			if !coin || id != member {
				c.Confirm.Answers = append(c.Confirm.Answers, rollout.Report{
					Generation: generation, Member: id, Converged: rapid.IntRange(0, 9).Draw(t, "health") < 9,
				})
			}
		}
	case "expire":
		c.Expire = &rollout.Expire{Generation: generation, Trial: coin}
	case "cancel":
		c.Cancel = &rollout.Cancel{Generation: generation}
	}
	return c
}

func TestInvariants(t *testing.T) {
	legal := map[rollout.State][]rollout.State{
		"":                {rollout.Proposed},
		rollout.Proposed:  {rollout.Staging, rollout.Aborted},
		rollout.Staging:   {rollout.Committed, rollout.Aborted},
		rollout.Committed: {rollout.Confirmed, rollout.Reverted},
	}
	reached := map[rollout.State]bool{}
	rapid.Check(t, func(t *rapid.T) {
		m := seed(t)
		// The model knows only the commands and events, not the machine's fields.
		states := map[uint64]rollout.State{1: rollout.Committed}
		ended := map[uint64]bool{1: true}
		acks := map[rollout.Ack]bool{}
		version := uint64(1)

		for range 120 {
			c := drawCommand(t, m.Latest.Generation)
			next, events, err := m.Apply(c)
			if err != nil && (next != m || len(events) > 0) {
				t.Fatalf("a refused command changed the machine: %v", err)
			}
			if again, repeats, _ := next.Apply(c); again != next || len(repeats) > 0 {
				t.Fatal("a repeated command had a second effect")
			}
			if next != m && roundTrip(t, next) != next {
				t.Fatal("the machine did not survive a snapshot")
			}
			if c.Ack != nil && err == nil {
				acks[*c.Ack] = true
			}
			for _, e := range events {
				g := e.Generation
				if ended[g] || !slices.Contains(legal[states[g]], e.State) {
					t.Fatalf("rollout %d went from %q to %s (ended: %v)", g, states[g], e.State, ended[g])
				}
				if !ended[g-1] {
					t.Fatalf("rollout %d began before the last one ended", g)
				}
				for _, id := range epoch {
					if e.State == rollout.Committed && !acks[rollout.Ack{Generation: g, Member: id}] {
						t.Fatalf("committed without the ack of %s", id)
					}
					if e.State == rollout.Confirmed && !slices.Contains(c.Confirm.Answers, rollout.Report{Generation: g, Member: id, Converged: true}) {
						t.Fatalf("confirmed without a good answer from %s", id)
					}
				}
				if e.State == rollout.Aborted || e.State == rollout.Reverted {
					if !e.Final || next.Latest.Reason == "" || next.Latest.Cause == "" {
						t.Fatalf("%s without finality or a reason", e.State)
					}
				} else if e.Final {
					version = g
				}
				states[g], ended[g], reached[e.State] = e.State, e.Final, true
			}
			if next.Version != version {
				t.Fatalf("the confirmed version is %d, want %d", next.Version, version)
			}
			if !next.Latest.Final() {
				expired, _, _ := next.Apply(rollout.Command{Expire: &rollout.Expire{Generation: next.Latest.Generation, Trial: next.Latest.Trial()}})
				if !expired.Latest.Final() || expired.Version != next.Latest.Base {
					t.Fatal("a deadline does not bring the cohort back to the base version")
				}
			}
			m = next
		}
	})
	for _, state := range rollout.States() {
		if !reached[state] && !t.Failed() {
			t.Errorf("no run reached %s", state)
		}
	}
}

func TestBadEpochsAreRefused(t *testing.T) {
	for _, ids := range [][]string{nil, {"a", "a"}, {"a", ""}, strings.Split("abcdefghij", "")} {
		if _, err := rollout.Seed("x", "", ids, time.Time{}); err == nil {
			t.Errorf("accepted %q", ids)
		}
	}
}

func TestWhatMembersSayIsBounded(t *testing.T) {
	reason := rollout.Clip(strings.Repeat("é", 1<<20))
	if len(reason) > 2<<10 || !utf8.ValidString(reason) || rollout.Clip(reason) != reason {
		t.Errorf("clipped to %d bytes, or not stably", len(reason))
	}
	names := rollout.NamesOf(slices.Repeat([]string{"route-1"}, 1000)...).List()
	if len(names) != 513 || names[512] != "…and 488 more" {
		t.Errorf("%d names, ending in %q", len(names), names[len(names)-1])
	}
}
