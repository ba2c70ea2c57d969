package bench

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const notMeasured = "-"

// WriteTable prints the report for a person.
func (r Report) WriteTable(to io.Writer) error {
	fmt.Fprintln(to, r.Hardware)
	if r.Mosquitto != "" {
		fmt.Fprintf(to, "Mosquitto %s. ", r.Mosquitto)
	}
	fmt.Fprintf(to, "Rounds: %d of %g s. Figures are medians; counts are totals.\n\n", r.Rounds, r.Seconds)

	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }
	notes := r.Notices
	row("WORKLOAD", "BRIDGE", "MSG/S", "CPU us/MSG", "P50 ms", "P99 ms", "PEAK MiB", "LOST", "DUPLICATE", "REORDERED", "CORRUPT", "ACKED EARLY")
	for _, c := range r.Workloads {
		for _, s := range c.Results {
			if len(s.Rounds) == 0 {
				row(c.Name, s.Subject, "failed"+strings.Repeat("\t"+notMeasured, 9))
				continue
			}
			early := notMeasured
			if c.AcksSeen {
				early = grouped(s.AckedEarly)
			}
			row(c.Name, s.Subject, grouped(s.Rate), figure("%.2f", s.CPU), figure("%.3f", s.P50/1000), figure("%.3f", s.P99/1000),
				figure("%.0f", s.PeakRSS), grouped(s.Lost), grouped(s.Duplicate), grouped(s.Reordered), grouped(s.Corrupt), early)
			if s.Overruns > 0 {
				notes = append(notes, fmt.Sprintf("%s: %s sent %s messages past the destination's Receive Maximum.", c.Name, s.Subject, grouped(s.Overruns)))
			}
			if s.IdleRoutes > 0 {
				notes = append(notes, fmt.Sprintf("%s: %d routes of %s delivered nothing during a round.", c.Name, s.IdleRoutes, s.Subject))
			}
		}
	}
	heading := "\nWORK\tCOHORT OVER\tMSG/S\tCPU/MSG\tP99\n"
	for _, c := range r.Workloads {
		for _, ratio := range c.Ratios {
			fmt.Fprint(table, heading)
			heading = ""
			row(c.Name+": "+c.Summary, ratio.To, figure("%.2fx", ratio.Rate), figure("%.2fx", ratio.CPU), figure("%.2fx", ratio.P99))
		}
	}
	if len(notes) > 0 {
		row("\n" + strings.Join(notes, "\n"))
	}
	return table.Flush()
}

func figure(format string, value float64) string {
	if value == 0 {
		return notMeasured
	}
	return fmt.Sprintf(format, value)
}

func grouped[N int64 | float64](n N) string {
	return message.NewPrinter(language.English).Sprintf("%.0f", float64(n))
}
