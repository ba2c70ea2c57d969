package bench

import (
	"strings"
	"testing"
)

func TestChartDrawsRacesToScale(t *testing.T) {
	compared := func(w Workload, ours, theirs float64) Comparison {
		return summarise(w.withDefaults(), []Result{{Rounds: []Sample{{Rate: ours}}}, {Rounds: []Sample{{Rate: theirs}}}})
	}
	paced := Workload{Summary: "paced"}
	paced.Rate = 1000
	var svg strings.Builder
	report := Report{Workloads: []Comparison{compared(Workload{Summary: "a < b"}, 4000, 1000), compared(paced, 1000, 1000)}}
	if err := report.WriteChart(&svg); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"a &lt; b", `width="380"`, `width="95"`, "4,000 (4.0x)"} {
		if !strings.Contains(svg.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &svg)
		}
	}
	if strings.Contains(svg.String(), "paced") {
		t.Error("a workload whose rate the rig sets was drawn")
	}
}
