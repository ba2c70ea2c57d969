// Package e2e tests the built binary as a cohort of three processes, under traffic.
// The tests judge outcomes. Timings are logged, since they depend on the machine.
package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

const (
	moduleRoot = "../.."
	rate       = 300
)

var buildDir string

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores. The command line still wins.
	err := flag.Set("test.parallel", "6")
	if err != nil {
		panic(err)
	}
	if buildDir, err = os.MkdirTemp("", "cohort-build-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// build leaves out the race detector, which would slow every member of every test.
var build = sync.OnceValues(func() (string, error) {
	// The test cache sees only what this process reads, and must see the binary's sources change.
	err := filepath.WalkDir(moduleRoot, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "cohort")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, moduleRoot+"/cmd/cohort").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build cohort: %w\n%s", err, output)
	}
	return path, nil
})

func binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a harness.Rig whose failures end the test.
type rig struct {
	*harness.Rig
	t *testing.T
}

// start runs a rig until the test ends, and then judges its history.
func start(t *testing.T, opts harness.RigOptions) rig {
	t.Helper()
	opts.Binary, opts.Rate = binary(t), rate
	r, err := harness.StartRig(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() {
		history := r.Events()
		for _, v := range checker.CheckLogs(history) {
			if v.Violation != nil {
				t.Errorf("%s: %v", v.Promise, v.Violation)
			}
		}
		if err := r.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			for _, e := range history {
				fmt.Fprintln(t.Output(), e.Member, e.Kind, e.Line)
			}
		}
	})
	return rig{r, t}
}

// rollOut posts a document through one member, and checks the outcome on all.
func (r rig) rollOut(through *harness.Member, document []byte, want wire.State, reasons ...string) wire.Rollout {
	r.t.Helper()
	generation, err := harness.Post(r.t.Context(), through.Admin, document)
	must(r.t, err)
	return r.expectOutcome(generation, want, reasons...)
}

func (r rig) expectOutcome(generation uint64, want wire.State, reasons ...string) wire.Rollout {
	r.t.Helper()
	outcome, err := r.AwaitOutcome(r.t.Context(), generation)
	must(r.t, err)
	if outcome.State != want {
		r.t.Fatalf("rollout %d is %s (%s), want %s", generation, outcome.State, outcome.Reason, want)
	}
	for _, reason := range reasons {
		if !strings.Contains(outcome.Reason, reason) {
			r.t.Errorf("the reason of rollout %d does not say %q: %s", generation, reason, outcome.Reason)
		}
	}
	r.t.Logf("rollout %d: %s %s", generation, outcome.State, outcome.Reason)
	return outcome
}

// expectServing checks that every running member has a version, and that traffic shows it.
func (r rig) expectServing(version uint64, topic string) {
	r.t.Helper()
	must(r.t, r.AwaitServing(r.t.Context(), version))
	must(r.t, r.AwaitFlow(r.t.Context()))
	must(r.t, r.AwaitOnly(r.t.Context(), topic))
}

// expectAtLeastOnce ends the traffic and checks that all of it was delivered.
func (r rig) expectAtLeastOnce() harness.Account {
	r.t.Helper()
	account, err := r.Settle(r.t.Context())
	must(r.t, err)
	r.t.Logf("through %s: %d sent, %d duplicates, longest pause %s", r.Broker.Kind, account.Sent, account.Duplicates, account.LongestPause.Round(time.Millisecond))
	if account.Sent == 0 || account.Lost != 0 || account.DeadLetters != 0 {
		r.t.Errorf("want every message delivered and none dead-lettered, got %+v", account)
	}
	return account
}

// expectUndisturbed also checks that nothing came twice, and no source session reconnected.
func (r rig) expectUndisturbed() {
	r.t.Helper()
	r.expectExactlyOnce()
	r.expectSourcesKept()
}

func (r rig) expectExactlyOnce() {
	r.t.Helper()
	if account := r.expectAtLeastOnce(); account.Duplicates != 0 && !slices.ContainsFunc(r.Members, r.wasStarved) {
		r.t.Errorf("%d messages came twice", account.Duplicates)
	}
}

// wasStarved reports whether a member that never stopped was silent for so long that another rightly took its session.
func (r rig) wasStarved(m *harness.Member) bool {
	adoptions := r.Events().Of(harness.LeaseGranted).Where(func(e harness.Event) bool { return e.Adopts == m.ID })
	if len(adoptions) == 0 || len(m.Events().Of(harness.Exited)) > 0 {
		return false
	}
	r.t.Logf("%s was starved: %s", m.ID, adoptions[0].Line)
	return true
}

func (r rig) expectSourcesKept() {
	r.t.Helper()
	for _, m := range r.Members {
		if connects := r.Gate.Connects(harness.SourceClientID(m)); connects != 1 && !r.wasStarved(m) {
			r.t.Errorf("the source session of %s connected %d times, want once", m.ID, connects)
		}
	}
}
