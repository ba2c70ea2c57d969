package bench

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/bench/rig"
)

func run(t *testing.T, opts Options, workloads ...Workload) Report {
	t.Helper()
	opts.Progress = io.Discard
	report, err := Run(t.Context(), opts, workloads)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// scripted returns one sample a round, and notes its turns.
func scripted(name string, turns *string, samples ...Sample) Subject {
	return Subject{Name: name, Measure: func(context.Context, Options, Workload) (next Sample, _ error) {
		*turns += name
		if len(samples) == 0 {
			return Sample{}, errors.New("it would not start")
		}
		next, samples = samples[0], samples[1:]
		return next, nil
	}}
}

func TestSubjectsTakeTurnsAndMediansAreCompared(t *testing.T) {
	var turns string
	twice := rig.Tally{Duplicate: 2}
	report := run(t, Options{Rounds: 3, Duration: time.Second}, Workload{
		Name: "w", Load: rig.Load{Window: 100, RoundTrip: 10 * time.Millisecond}, Subjects: []Subject{
			scripted("a", &turns, Sample{Rate: 90000, CPU: 1, Tally: twice}, Sample{Rate: 10, CPU: 2}, Sample{Rate: 6000, CPU: 9, Tally: twice}),
			scripted("b", &turns, Sample{Rate: 2000, CPU: 8}, Sample{Rate: 2000, CPU: 8}, Sample{Rate: 1, CPU: 8}),
		}})
	if turns != "abbaab" {
		t.Errorf("the turns were %s", turns)
	}
	var table strings.Builder
	if err := errors.Join(report.WriteTable(&table), report.Err()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"w a 6,000 2.00 - - - 0 4 0 0 -", "b 3.00x 0.25x", "(10,000) 0.60x"} {
		if !strings.Contains(strings.Join(strings.Fields(table.String()), " "), want) {
			t.Errorf("no %q in:\n%s", want, &table)
		}
	}
}

func TestWhatFailsARun(t *testing.T) {
	for name, test := range map[string]struct {
		tally                      rig.Tally
		rival, stores, unstartable bool
		want                       string
	}{
		"a loss":                     {tally: rig.Tally{Lost: 1}, want: "1 lost"},
		"a reordering":               {tally: rig.Tally{Reordered: 1}, want: "1 reordered"},
		"corruption":                 {tally: rig.Tally{Corrupt: 1}, want: "1 corrupt"},
		"an early ack":               {tally: rig.Tally{AckedEarly: 1}, want: "1 acked early"},
		"a missing ack":              {tally: rig.Tally{Unacked: 1}, want: "1 never acked"},
		"an overrun":                 {tally: rig.Tally{Overruns: 1}, want: "1 past"},
		"a rival that cannot start":  {rival: true, unstartable: true, want: "would not start"},
		"not a duplicate":            {tally: rig.Tally{Duplicate: 1}},
		"not a rival's loss":         {tally: rig.Tally{Lost: 1}, rival: true},
		"not a store's early ack":    {tally: rig.Tally{AckedEarly: 1}, stores: true},
		"but a store's loss as well": {tally: rig.Tally{Lost: 1}, stores: true, want: "1 lost"},
	} {
		// The fault is in one round of three, where a median would hide it.
		samples := []Sample{{Rate: 1}, {Rate: 1, Tally: test.tally}, {Rate: 1}}
		if test.unstartable {
			samples = nil
		}
		subject := scripted("a", new(string), samples...)
		subject.Rival = test.rival
		err := run(t, Options{Rounds: 3, Duration: time.Second}, Workload{AcksFromStore: test.stores, Subjects: []Subject{subject}}).Err()
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestWithoutMosquittoCohortRunsAlone(t *testing.T) {
	chosen, err := Select("headline,brokers")
	if err != nil {
		t.Fatal(err)
	}
	runnable, notices := plan(chosen, false)
	if len(runnable) != 1 || len(runnable[0].Subjects) != 1 || runnable[0].Subjects[0].Name != "Cohort" || len(notices) != 2 {
		t.Errorf("planned %+v, with notices %q", runnable, notices)
	}
	if _, err := Select("headlin"); err == nil || !strings.Contains(err.Error(), "choose from headline") {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestEveryWorkloadRunsOnRealProcesses(t *testing.T) {
	opts := Options{Cohort: filepath.Join(t.TempDir(), "cohort"), Rounds: 1, Duration: 100 * time.Millisecond}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", opts.Cohort, "../../cmd/cohort")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	report := run(t, opts, Workloads...)
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	for _, c := range report.Workloads {
		for _, r := range c.Results {
			unmetered := runtime.GOOS == "linux" && r.Subject != noBridge.Name && (r.CPU == 0 || r.PeakRSS == 0)
			if r.Rate == 0 || r.P50 == 0 || r.P99 < r.P50 || r.Duplicate > 0 || unmetered {
				t.Errorf("%s, %s: %+v", c.Name, r.Subject, r.Sample)
			}
		}
	}

	err := run(t, opts, Workload{RouteConfig: "route_typo: 1", Config: "top_typo: 1", Subjects: []Subject{cohort}}).Err()
	for _, want := range []string{"the bridge ended", "route_typo", "top_typo"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a bad config gave %v, with no %q", err, want)
		}
	}
}
