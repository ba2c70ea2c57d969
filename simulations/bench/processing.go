package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/cohort-bridge/cohort/simulations/bench/rig"
)

// processing has Cohort filter and transform each message, while Mosquitto forwards it untouched.
// The fields that matter come last, so finding them takes a pass over the whole payload.
var processing = Workload{
	Name: "processors", Summary: "1 KiB JSON; Cohort filters and transforms it",
	Load:        rig.Load{QoS: 1, Size: 1024, Sent: rig.Envelope{Before: readingStart, After: readingEnd + `}`}},
	Subjects:    []Subject{processingCohort, mosquitto},
	RouteConfig: "processors: [warm, flatten]",
	Config: `processors:
  - {id: warm, type: filter, options: {conditions: [{field: $.sensor.celsius, operator: gt, value: 20}]}}
  - {id: flatten, type: transform, options: {mappings: [{source: $.sensor.celsius, target: celsius}]}}
`,
}

var processingCohort = Subject{Name: cohort.Name, Measure: func(ctx context.Context, opts Options, w Workload) (Sample, error) {
	w.Arrives = rig.Envelope{Before: readingStart, After: readingEnd + `,"celsius":21.5}`}
	return cohort.Measure(ctx, opts, w)
}}

const readingEnd = `","sensor":{"id":"boiler-7","celsius":21.5}`

var readingStart = func() string {
	var fields strings.Builder
	for i := range 20 {
		fmt.Fprintf(&fields, `"tag_%d":"line %[1]d","value_%[1]d":%[1]d.25,`, i)
	}
	return `{` + fields.String() + `"data":"`
}()
