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
	reached := map[rollout.State]bool{}
	rapid.Check(t, func(t *rapid.T) {
		w := watch(seed(t))
		for range 120 {
			next, err := w.apply(drawCommand(t, w.machine.Latest.Generation))
			if err != nil {
				t.Fatal(err)
			}
			if next != w && roundTrip(t, next.machine) != next.machine {
				t.Fatal("the machine did not survive a snapshot")
			}
			w, reached[next.state] = next, true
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
