package checker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

func at(seconds float64) time.Time { return time.Unix(1000, 0).Add(time.Duration(seconds * 1e9)) }

// log adds an event, in order of time.
func (h *History) log(seconds float64, member string, e harness.Event) {
	e.Time, e.Member = at(seconds), member
	h.Events = append(h.Events, e)
	slices.SortStableFunc(h.Events, func(a, b harness.Event) int { return a.Time.Compare(b.Time) })
}

func (h *History) unlog(seconds float64, member string, kind harness.Kind) {
	h.Events = h.Events.Where(func(e harness.Event) bool { return e.Member != member || e.Kind != kind || !e.Time.Equal(at(seconds)) })
}

func swap(version uint64, trial bool) harness.Event {
	return harness.Event{Kind: harness.Swap, Version: version, Trial: trial}
}

// sound is a history in which version 2 is tried from 10 s and confirmed at 14 s,
// version 3 is tried from 20 s and reverted at 25 s, and version 4 is aborted.
func sound() *History {
	h := &History{
		Start: at(0), End: at(60), Members: []string{"a", "b"}, Last: map[string]wire.Status{},
		Posts: []Post{{Label: 1, Generation: 2}, {Label: 2, Generation: 3}, {Label: 3, Generation: 4}, {Label: 4}},
		Streams: []Stream{{Name: "s", Ordered: true, Accepted: []bool{true, true, false, true}, Arrivals: []Arrival{
			{At: at(1), Number: 0}, {At: at(21), Number: 1, Label: 2}, {At: at(22), Number: 0, Label: 2}, {At: at(30), Number: 3, Label: 1},
		}}},
	}
	for _, m := range h.Members {
		h.log(0, m, harness.Event{Kind: harness.Started})
		h.log(1, m, swap(1, false))
		for version, from := range map[uint64]float64{2: 10, 3: 20} {
			h.log(from-1, m, harness.Event{Kind: harness.Staged, Version: version})
			h.log(from, m, harness.Event{Kind: harness.Rollout, Generation: version, State: "committed", Trial: true, Window: "5s"})
			h.log(from, m, swap(version, true))
		}
		h.log(14, m, swap(2, false))
		h.log(25, m, swap(2, false))
		h.Rollouts = append(h.Rollouts,
			Reported{m, wire.Rollout{Generation: 2, State: wire.Confirmed, ResolvedAt: at(14)}},
			Reported{m, wire.Rollout{Generation: 3, State: wire.Reverted}},
			Reported{m, wire.Rollout{Generation: 4, State: wire.Aborted}})
		h.Last[m] = wire.Status{ConfirmedVersion: 2, Health: wire.DeepHealth{ConfigWatch: wire.ConfigWatch{RunningVersion: 2}}}
	}
	h.log(1, "a", harness.Event{Kind: harness.LeaseGranted, Key: "k", Token: 1})
	h.log(5, "a", harness.Event{Kind: harness.LeaseLost, Key: "k", Token: 1, ValidUntil: at(3)})
	return h
}

func bLogs(seconds float64, events ...harness.Event) func(*History) {
	return func(h *History) {
		for _, e := range events {
			h.log(seconds, "b", e)
		}
	}
}

// lateRevert has b leave version 3 at 40 s, and be frozen between each pair of times.
func lateRevert(freezes ...float64) func(*History) {
	return func(h *History) {
		h.unlog(25, "b", harness.Swap)
		h.log(40, "b", swap(2, false))
		for i, seconds := range freezes {
			h.log(seconds, "b", harness.Event{Kind: []harness.Kind{harness.Frozen, harness.Thawed}[i%2]})
		}
	}
}

func samples(usage func(round int64) harness.Usage) func(*History) {
	return func(h *History) {
		for round := range int64(40) {
			h.Samples = append(h.Samples, Sample{Member: "a", Usage: usage(round)}, Sample{Member: "b"})
		}
	}
}

func TestEachWayOfBreakingAHistoryIsCaught(t *testing.T) {
	killed, started := harness.Event{Kind: harness.Killed}, harness.Event{Kind: harness.Started, Life: 2}
	grant := func(token uint64) harness.Event {
		return harness.Event{Kind: harness.LeaseGranted, Key: "k", Token: token}
	}
	// broken is part of the one promise that must fail, or empty if none may.
	for name, c := range map[string]struct {
		broken string
		change func(*History)
	}{
		"nothing wrong":               {"", func(*History) {}},
		"two outcomes in the logs":    {"one outcome", bLogs(26, harness.Event{Kind: harness.Rollout, Generation: 3, State: "aborted"})},
		"two outcomes in the APIs":    {"one outcome", func(h *History) { h.Rollouts[4].State = wire.Aborted }},
		"boot on the confirmed":       {"", bLogs(30, harness.Event{Kind: harness.Boot, Version: 2})},
		"boot on a reverted trial":    {"config that failed", bLogs(22, harness.Event{Kind: harness.Boot, Version: 3})},
		"reverted trial kept":         {"config that failed", bLogs(30, swap(3, false))},
		"boot on a trial that passed": {"booted on a trial", bLogs(12, harness.Event{Kind: harness.Boot, Version: 2})},
		"trial resumed":               {"booted on a trial", bLogs(22, killed, started, harness.Event{Kind: harness.Swap, Version: 3, Trial: true, Life: 2})},
		"ack missing":                 {"had built", func(h *History) { h.unlog(19, "b", harness.Staged) }},
		"ack late": {"had built", func(h *History) {
			h.unlog(19, "b", harness.Staged)
			h.log(21, "b", harness.Event{Kind: harness.Staged, Version: 3})
		}},
		"no local timer":           {"outlived", lateRevert()},
		"frozen past the window":   {"", lateRevert(21, 39)},
		"thawed long before":       {"outlived", lateRevert(21, 30)},
		"frozen only when overdue": {"outlived", lateRevert(35, 39)},
		"confirm for the dead":     {"without every member", bLogs(12, killed)},
		"death after the answer":   {"", bLogs(13.5, killed)},
		"confirm for the frozen": {"without every member", func(h *History) {
			h.log(11, "b", harness.Event{Kind: harness.Frozen})
			h.log(15, "b", harness.Event{Kind: harness.Thawed})
		}},
		"lease passed on":        {"", bLogs(4, grant(2))},
		"two holders":            {"two holders", bLogs(2, grant(2))},
		"token reused":           {"two holders", bLogs(4, grant(1))},
		"aborted config routes":  {"only committed", func(h *History) { h.Streams[0].Arrivals[1].Label = 3 }},
		"refused config routes":  {"only committed", func(h *History) { h.Streams[0].Arrivals[1].Label = 4 }},
		"two posts, one rollout": {"only committed", func(h *History) { h.Posts[3].Generation = 3 }},
		"crash":                  {"crashed", bLogs(30, harness.Event{Kind: harness.Exited, Reason: "exit status 2"})},
		"unclean stop":           {"crashed", bLogs(30, harness.Event{Kind: harness.Terminated}, harness.Event{Kind: harness.Exited, Reason: "exit status 1"})},
		"clean stop":             {"", bLogs(30, harness.Event{Kind: harness.Terminated}, harness.Event{Kind: harness.Exited, Reason: "exit status 0"})},
		"member silent":          {"agreed", func(h *History) { delete(h.Last, "b") }},
		"member behind":          {"agreed", func(h *History) { h.Last["b"] = wire.Status{ConfirmedVersion: 2} }},
		"traffic disagrees":      {"agreed", func(h *History) { h.Streams[0].Arrivals[3].Label = 2 }},
		"message lost":           {"arrived", func(h *History) { h.Streams[0].Accepted[2] = true }},
		"one copy of a fan-out lost": {"arrived", func(h *History) {
			h.Streams[0].Arrivals = append(h.Streams[0].Arrivals, Arrival{Number: 0, Place: 1}, Arrival{Number: 1, Place: 1})
		}},
		"a destination gets nothing": {"arrived", func(h *History) { h.Streams[0].Destinations = []Destination{{Place: 0}, {Place: 1}} }},
		"two bindings, one copy":     {"arrived", func(h *History) { h.Streams[0].Destinations = []Destination{{Place: 0}, {Place: 0}} }},
		"no traffic":                 {"arrived", func(h *History) { h.Streams[0] = Stream{} }},
		"message dead-lettered":      {"no fault sent", func(h *History) { h.Streams[0].Accepted[2], h.Streams[0].DeadLetters = true, []int{2} }},
		"overtaken":                  {"order", func(h *History) { slices.Reverse(h.Streams[0].Arrivals) }},
		"overtaken on a share":       {"", func(h *History) { slices.Reverse(h.Streams[0].Arrivals); h.Streams[0].Ordered = false }},
		"garbage":                    {"", samples(func(n int64) harness.Usage { return harness.Usage{HeapBytes: n % 5 * 20 * mebibyte} })},
		"warming up":                 {"", samples(func(n int64) harness.Usage { return harness.Usage{DiskBytes: min(n, 10) * 20 * mebibyte} })},
		"heap leaks":                 {"heap", samples(func(n int64) harness.Usage { return harness.Usage{HeapBytes: n * 2 * mebibyte} })},
		"goroutines leak":            {"goroutines", samples(func(n int64) harness.Usage { return harness.Usage{Goroutines: 200 + 3*n} })},
		"disk fills":                 {"disk", samples(func(n int64) harness.Usage { return harness.Usage{DiskBytes: n * 3 * mebibyte} })},
	} {
		h := sound()
		c.change(h)
		broken := slices.DeleteFunc(h.Check(), func(v Verdict) bool { return v.Violation == nil })
		if c.broken == "" && len(broken) > 0 || c.broken != "" && (len(broken) != 1 || !strings.Contains(broken[0].Promise, c.broken)) {
			t.Errorf("%s: want only %q broken, got %v", name, c.broken, broken)
		}
	}
}

func TestTrafficWithNoLabelsPassesNoCheckOfThem(t *testing.T) {
	h := sound()
	h.Unlabelled = true
	skipped := slices.DeleteFunc(h.Check(), func(v Verdict) bool { return v.Word() != "skip" })
	if len(skipped) != 1 || !strings.Contains(skipped[0].Promise, "only committed") {
		t.Errorf("skipped %v", skipped)
	}
}

func TestAHolderThatNeverLetsGoIsFound(t *testing.T) {
	h := sound()
	h.log(4, "b", harness.Event{Kind: harness.LeaseGranted, Key: "k", Token: 2})
	accounted := SilentHolder(h.Events)
	h.unlog(5, "a", harness.LeaseLost)
	silent := SilentHolder(h.Events)
	h.log(6, "a", harness.Event{Kind: harness.Killed})
	if killed := SilentHolder(h.Events); accounted != nil || silent == nil || killed != nil {
		t.Errorf("with an account: %v; with none: %v; killed: %v", accounted, silent, killed)
	}
}

func TestFigures(t *testing.T) {
	h := sound()
	lateRevert()(h)
	h.Streams[0].Accepted[2] = true
	want := Figures{Sent: 4, Delivered: 3, Lost: 1, Duplicates: 1, LongestPause: 20 * time.Second, Mixed: 15 * time.Second}
	if got := h.Figures(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
