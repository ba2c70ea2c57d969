// Package report writes the results of simulations as one page that needs no other file, and no script.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"github.com/cohort-bridge/cohort/simulations/scenario"
)

// Run is the results of one command.
type Run struct {
	Passed bool   `json:"passed"`
	Seed   uint64 `json:"seed"`
	// Config is the name of the user's file, and Notes say what was changed in it.
	Config  string            `json:"config,omitempty"`
	Notes   []string          `json:"notes,omitempty"`
	Results []scenario.Result `json:"results"`
}

// Tally counts the results by status.
func (r Run) Tally() string {
	count := map[scenario.Status]int{}
	for _, result := range r.Results {
		count[result.Status]++
	}
	return fmt.Sprintf("%d passed, %d failed, %d skipped", count[scenario.Passed], count[scenario.Failed], count[scenario.Skipped])
}

//go:embed report.html
var pageText string

// WriteHTML writes the page.
func (r Run) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{"chart": draw}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}
