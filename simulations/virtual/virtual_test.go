package virtual

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	schedules = flag.Uint64("schedules", defaultSchedules, "how many seeds to run, from the first")
	trace     = flag.Bool("trace", false, "print the timeline of schedules that pass, too")
	keepGoing = flag.Bool("keep-going", false, "run the remaining seeds after one fails")
	logLevel  slog.Level
)

func init() {
	flag.TextVar(&logLevel, "level", slog.LevelInfo, "the timeline's log level; debug adds Raft's")
}

func TestSchedules(t *testing.T) {
	// A panic in a member then shows the command that reruns its seed.
	t.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1")
	began := time.Now()
	var next, ran atomic.Uint64
	var seen tally
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *schedules && (!t.Failed() || *keepGoing); i = next.Add(1) - 1 {
				seen.add(play(t, *firstSeed+i))
				ran.Add(1)
			}
		})
	}
	workers.Wait()
	t.Logf("%d schedules, %.1f a second, with %s", ran.Load(), float64(ran.Load())/time.Since(began).Seconds(), &seen)

	// Schedules that no longer reach the hard cases would pass for ever. A short run may miss one by chance.
	if ran.Load() >= 300 && !t.Failed() {
		for _, needed := range []string{"confirmed", "reverted", "aborted", "local_revert", "lease_lapsed", "joined"} {
			if seen.counts[needed] == 0 {
				t.Errorf("no schedule led to %s", needed)
			}
		}
	}
}

// TestRegressions runs the seeds that once found a fault, often enough to be likely
// to meet it again. A change to newSchedule gives them other meanings, so each fault
// also has a test of its own beside its fix.
func TestRegressions(t *testing.T) {
	for _, seed := range []uint64{
		1,    // A follower with a full disk was sent an old snapshot, and went back in time.
		33,   // The simulated log wrapped around when it was compacted while empty.
		314,  // A leader acted on a removal that it had failed to write, and lost its quorum for good.
		1941, // A snapshot whose answer was lost kept a follower behind for a minute.
		4526, // A request to join was lost, and awaited for ten seconds.
		4601, // The same for an ack, past the stage timeout.
		6050, // A second offer of the lead left raft refusing every write.
	} {
		for range defaultSchedules / 20 {
			play(t, seed)
		}
	}
}

// play runs one seed as a subtest, and returns its history.
func play(t *testing.T, seed uint64) *history {
	rerun := fmt.Sprintf("go test ./simulations/virtual -run Schedules -seed %d -schedules 1 -count 200 -failfast", seed)
	h := &history{}
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		defer func() {
			if t.Failed() || *trace {
				t.Logf("timeline:\n%s\nA seed repeats the faults, but not the order of goroutines. Rerun it with:\n\t%s", h.timeline(), rerun)
			}
		}()
		pprof.Do(context.Background(), pprof.Labels("rerun", rerun), func(context.Context) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				h = &w.history
				w.suffer()
				if err := w.recover(); err != nil {
					t.Errorf("the cohort recovers once the faults end: %v", err)
				}
				w.end()
				for _, violation := range h.violations() {
					t.Error(violation)
				}
			})
		})
	})
	return h
}

func (h *history) timeline() string {
	var b strings.Builder
	for _, e := range h.events {
		line := e.Line
		if _, rest, logged := strings.Cut(line, `"msg":`); logged {
			line = strings.TrimSuffix(rest, "}\n")
		}
		fmt.Fprintf(&b, "%9s %s %s\n", clock(e.Time), e.Member, line)
	}
	return b.String()
}

// tally counts what the schedules led to.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(h *history) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	for _, r := range h.rollouts {
		t.counts[string(r.State)]++
	}
	for _, e := range h.events {
		switch e.Kind {
		case "joined", "local_revert", "lease_granted", "lease_lapsed", "process_frozen", "process_started":
			t.counts[string(e.Kind)]++
		}
	}
}

func (t *tally) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprint(t.counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}
