package rollout_test

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/rollout"
)

var searchDepth = flag.Uint64("rollouts", 2, "how many rollouts in a row the exhaustive search covers")

// TestEveryState tries every command in every state that three members can reach.
// That covers any order, loss and repetition of what they send.
func TestEveryState(t *testing.T) {
	t.Parallel()
	type arrival struct {
		from int
		by   *rollout.Command
	}
	states, arrivals := []watched{watch(seed(t))}, []arrival{{}}
	index := map[watched]int{states[0]: 0}
	alphabets := map[uint64][]rollout.Command{}
	causes := map[rollout.Cause]bool{}
	sources := map[int][]int{}
	var succeeded []int
	var steps int

	for i := 0; i < len(states); i++ {
		w := states[i]
		causes[w.machine.Latest.Cause] = true
		if w.version == w.generation {
			succeeded = append(succeeded, i)
		}
		if alphabets[w.generation] == nil {
			alphabets[w.generation] = alphabet(w.generation)
		}
		for j, c := range alphabets[w.generation] {
			steps++
			next, err := w.apply(c)
			if err != nil {
				var path []string
				for a := (arrival{i, &c}); a.by != nil; a = arrivals[a.from] {
					text, _ := json.Marshal(a.by)
					path = slices.Insert(path, 0, string(text))
				}
				t.Fatalf("%v, after:\n%s", err, strings.Join(path, "\n"))
			}
			if next == w || next.generation > 1+*searchDepth {
				continue
			}
			if _, seen := index[next]; !seen {
				index[next] = len(states)
				states, arrivals = append(states, next), append(arrivals, arrival{i, &alphabets[w.generation][j]})
			}
			if next.generation == w.generation {
				sources[index[next]] = append(sources[index[next]], i)
			}
		}
	}
	t.Logf("%d states, %d steps", len(states), steps)

	// A machine that refused everything would break no rule.
	hopeful := map[int]bool{}
	for queue := succeeded; len(queue) > 0; queue = queue[1:] {
		if !hopeful[queue[0]] {
			hopeful[queue[0]], queue = true, append(queue, sources[queue[0]]...)
		}
	}
	for i, w := range states {
		if !w.ended && !hopeful[i] {
			t.Fatalf("this rollout has not ended, and can never succeed: %+v", w.machine.Latest)
		}
	}
	for _, cause := range []rollout.Cause{
		rollout.CauseNack, rollout.CauseStageTimeout, rollout.CauseWindowEnded,
		rollout.CauseDoomed, rollout.CauseRestart, rollout.CauseOperator,
	} {
		if !causes[cause] {
			t.Errorf("no rollout ended by %s", cause)
		}
	}
}

// alphabet is every command that can arrive while a rollout is the latest: about it,
// the one before or the one after, and from a member or a stranger. Times and free
// text are fixed, since they decide nothing.
func alphabet(latest uint64) (commands []rollout.Command) {
	add := func(c ...rollout.Command) { commands = append(commands, c...) }
	for _, digest := range []string{"first", "other"} {
		for _, window := range []time.Duration{0, time.Minute} {
			for read := range latest + 1 {
				add(rollout.Command{Propose: &rollout.Propose{
					Digest: digest, Epoch: epoch, IfVersion: read, StageTimeout: time.Second, ConfirmWindow: window,
				}})
			}
		}
	}
	for g := latest - 1; g <= latest+1; g++ {
		add(rollout.Command{Cancel: &rollout.Cancel{Generation: g}},
			rollout.Command{Expire: &rollout.Expire{Generation: g}},
			rollout.Command{Expire: &rollout.Expire{Generation: g, Trial: true}})
		for _, id := range append([]string{"stranger"}, epoch...) {
			add(rollout.Command{Ack: &rollout.Ack{Generation: g, Member: id}},
				rollout.Command{Nack: &rollout.Nack{Generation: g, Member: id}},
				rollout.Command{Doom: &rollout.Doom{Generation: g, Member: id}},
				rollout.Command{Doom: &rollout.Doom{Generation: g, Member: id, Restarted: true}})
			for _, report := range reports(g, id) {
				add(rollout.Command{Report: &report})
			}
		}
		for _, answers := range rounds(g, epoch) {
			add(rollout.Command{Confirm: &rollout.Confirm{Generation: g, Answers: answers}})
		}
	}
	return commands
}

func reports(generation uint64, id string) []rollout.Report {
	return []rollout.Report{
		{Generation: generation, Member: id},
		{Generation: generation, Member: id, Converged: true},
		{Generation: generation, Member: id, Converged: true, Abstains: true},
	}
}

// rounds is every way in which members can answer, answer about an earlier trial, or not answer.
func rounds(generation uint64, members []string) (all [][]rollout.Report) {
	if len(members) == 0 {
		return [][]rollout.Report{nil}
	}
	stale := rollout.Report{Generation: generation - 1, Member: members[0], Converged: true}
	for _, rest := range rounds(generation, members[1:]) {
		all = append(all, rest)
		for _, answer := range append(reports(generation, members[0]), stale) {
			all = append(all, append([]rollout.Report{answer}, rest...))
		}
	}
	return all
}
