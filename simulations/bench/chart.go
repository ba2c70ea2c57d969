package bench

import (
	"html/template"
	"io"
)

const (
	chartLeft, chartBarSpace = 320, 380
	chartTop, chartRow       = 44, 38
)

var chartTemplate = template.Must(template.New("chart").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{{.Height}}" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="100%" height="100%" fill="#fff"/>
<text x="310" y="24" text-anchor="end" font-weight="bold">Messages a second</text>
<rect x="320" y="13" width="12" height="12" fill="#1769c2"/><text x="338" y="24">Cohort</text>
<rect x="400" y="13" width="12" height="12" fill="#9aa5b1"/><text x="418" y="24">Mosquitto's bridge</text>
{{- range .Rows}}
<g transform="translate({{$.Left}} {{.Y}})">
<text x="-10" y="19" text-anchor="end">{{.Label}}</text>
<rect width="{{.Ours.Width}}" height="14" fill="#1769c2"/><text x="{{.Ours.Width}}" dx="6" y="12">{{.Ours.Text}}</text>
<rect y="15" width="{{.Theirs.Width}}" height="14" fill="#9aa5b1"/><text x="{{.Theirs.Width}}" dx="6" y="27" fill="#52606d">{{.Theirs.Text}}</text>
</g>
{{- end}}
</svg>
`))

// WriteChart draws, as SVG, the workloads that set Cohort's full speed against Mosquitto's.
func (r Report) WriteChart(to io.Writer) error {
	type bar struct {
		Width int
		Text  string
	}
	type row struct {
		Y            int
		Label        string
		Ours, Theirs bar
	}
	var races []Comparison
	var fastest float64
	for _, c := range r.Workloads {
		if !c.Paced && len(c.Ratios) > 0 && c.Ratios[0].To == mosquitto.Name {
			races, fastest = append(races, c), max(fastest, c.Results[0].Rate, c.Results[1].Rate)
		}
	}
	barOf := func(rate float64, note string) bar {
		return bar{int(chartBarSpace * rate / fastest), grouped(rate) + note}
	}
	var rows []row
	for i, c := range races {
		rows = append(rows, row{chartTop + i*chartRow, c.Summary, barOf(c.Results[0].Rate, figure(" (%.1fx)", c.Ratios[0].Rate)), barOf(c.Results[1].Rate, "")})
	}
	return chartTemplate.Execute(to, struct {
		Left, Height int
		Rows         []row
	}{chartLeft, chartTop + len(rows)*chartRow, rows})
}
