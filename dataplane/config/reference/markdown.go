package reference

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

const preamble = `# Config reference

Every key of the [config document](configuration.md). ` + "`make docs`" + ` writes this page from the structs that the decoder fills,
and ` + "`cohort schema`" + ` prints the same for editors.
`

var shapeNames = map[config.Shape]string{
	config.Text: "text", config.Boolean: "true or false", config.Integer: "integer", config.Number: "number",
	config.Duration: "duration", config.FreeForm: "any value", config.Block: "block", config.PluginOptions: "block",
}

// Markdown is the manual's page of every key.
func Markdown(c config.Catalog) string {
	p := new(page)
	p.WriteString(preamble)
	for _, key := range config.DocumentOutline().Keys {
		fmt.Fprintf(p, "\n## %s\n\n%s\n", key.Name, key.Doc)
		p.table(key.Outline, "", key.Name)
	}
	for _, s := range slotsOf(c) {
		for _, v := range s.variants {
			if len(v.options.Keys) > 0 {
				fmt.Fprintf(p, "\n## %s: %s.options\n", v.names[0], s.path)
				if s.selector == "type" {
					fmt.Fprintf(p, "\n%s\n", v.summary)
				}
				p.table(v.options, "", v.names[0]+": "+s.path+".options")
			}
		}
	}
	p.inertKeys()
	return p.String()
}

type page struct {
	strings.Builder
	inert []inertKey
}

type inertKey struct{ path, reason string }

func (p *page) table(o config.Outline, path, section string) {
	if o.Shape == config.List {
		o, section = *o.Element, section+"[]"
	}
	if len(o.Keys) > 0 {
		p.WriteString("\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
		p.rows(o, path, section)
	}
}

func (p *page) rows(block config.Outline, parent, section string) {
	for _, key := range block.Keys {
		path := join(parent, key.Name)
		if key.Inert != "" {
			p.inert = append(p.inert, inertKey{section + "." + path, key.Inert})
			continue
		}
		fallback := ""
		if key.Required {
			fallback = "required"
		} else if key.Default != "" {
			fallback = "`" + key.Default + "`"
		}
		fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", path, describe(key.Outline), fallback, cell.Replace(key.Doc))
		inner := key.Outline
		for inner.Element != nil {
			inner, path = *inner.Element, path+"[]"
		}
		p.rows(inner, path, section)
	}
}

// cell keeps a description from being read as Markdown.
var cell = strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;", "$", `\$`)

func describe(o config.Outline) string {
	name := shapeNames[o.Shape]
	switch {
	case o.Shape == config.List:
		return "list: " + describe(*o.Element)
	case o.Shape == config.Mapping:
		return "mapping to " + describe(*o.Element)
	case len(o.Choices) > 0:
		return "`" + strings.Join(o.Choices, "`, `") + "`"
	case o.Min != "" && o.Max != "":
		return name + ", " + o.Min + " to " + o.Max
	case o.Max != "":
		return name + ", up to " + o.Max
	case o.Min != "" && o.Min != "0s" && !strings.HasPrefix(o.Min, "-"):
		return name + ", from " + o.Min
	}
	return name
}

func (p *page) inertKeys() {
	p.WriteString("\n## Keys with no effect\n\nThese GoBridge keys are accepted with a notice.\n\n| Because | Keys |\n|---|---|\n")
	var reasons []string
	for _, key := range p.inert {
		if !slices.Contains(reasons, key.reason) {
			reasons = append(reasons, key.reason)
		}
	}
	for _, reason := range reasons {
		var paths []string
		for _, key := range p.inert {
			if key.reason == reason {
				paths = append(paths, "`"+key.path+"`")
			}
		}
		fmt.Fprintf(p, "| %s | %s |\n", reason, strings.Join(paths, ", "))
	}
}
