package reference

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// symbolic matches text that stands for a value: a reference, or a redacted secret.
const symbolic = `\$\{|\[REDACTED\]`

// quoted has the patterns of values that may also be written as text.
var quoted = map[config.Shape]string{
	config.Boolean:  `^(true|True|TRUE|yes|on|false|False|FALSE|no|off)$`,
	config.Integer:  `^[-+]?[0-9]+$`,
	config.Number:   `^[-+]?[0-9.]+$`,
	config.Duration: `^(0|-?([0-9.]+(ns|us|µs|ms|s|m|h))+)$`,
}

// JSONSchema describes the document in draft 7, which editors support best. It
// judges each value alone; only the decoder checks how entries fit together.
func JSONSchema(c config.Catalog) *jsonschema.Schema {
	w := schemaWriter{slots: slotsOf(c)}
	root := w.value(config.DocumentOutline(), "")
	root.Schema, root.Title, root.Required = "http://json-schema.org/draft-07/schema#", "Cohort config", []string{"bridge"}
	root.Types = []string{"object"}
	root.Definitions = w.definitions()
	return root
}

type schemaWriter struct{ slots []slot }

func (w schemaWriter) definitions() map[string]*jsonschema.Schema {
	definitions := map[string]*jsonschema.Schema{}
	for _, s := range w.slots {
		for _, v := range s.variants {
			options := w.value(v.options, "options")
			options.Description = v.summary
			definitions[definitionName(s, v)] = options
		}
	}
	return definitions
}

func definitionName(s slot, v variant) string {
	return v.names[0] + "." + strings.ReplaceAll(s.path, "[]", "")
}

func (w schemaWriter) value(o config.Outline, path string) *jsonschema.Schema {
	switch o.Shape {
	case config.FreeForm, config.PluginOptions:
		return &jsonschema.Schema{}
	case config.Block:
		return w.block(o, path)
	case config.List:
		return &jsonschema.Schema{Types: []string{"array", "null"}, Items: w.value(*o.Element, path+"[]")}
	case config.Mapping:
		return &jsonschema.Schema{Types: []string{"object", "null"}, AdditionalProperties: w.value(*o.Element, path+".*")}
	}
	return scalar(o)
}

func (w schemaWriter) block(o config.Outline, path string) *jsonschema.Schema {
	block := &jsonschema.Schema{
		Types:                []string{"object", "null"},
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, key := range o.Keys {
		value := w.value(key.Outline, join(path, key.Name))
		value.Description, value.Default = key.Doc, defaultOf(key)
		if key.Inert != "" {
			value.Description, value.Deprecated = "Has no effect: "+key.Inert+".", true
		}
		block.Properties[key.Name] = value
		block.PropertyOrder = append(block.PropertyOrder, key.Name)
		if key.Required {
			block.Required = append(block.Required, key.Name)
		}
	}
	if i := slices.IndexFunc(w.slots, func(s slot) bool { return s.path == path }); i >= 0 {
		addPlugins(block, w.slots[i])
	}
	return block
}

// addPlugins ties an entry's options to the plugin that it names. An entry that
// takes its transport from a session may have the options of any.
func addPlugins(entry *jsonschema.Schema, s slot) {
	var names []string
	for _, v := range s.variants {
		ref := "#/definitions/" + definitionName(s, v)
		entry.Properties["options"].AnyOf = append(entry.Properties["options"].AnyOf, &jsonschema.Schema{Ref: ref})
		if s.selector == "" {
			continue
		}
		names = append(names, v.names...)
		entry.AllOf = append(entry.AllOf, &jsonschema.Schema{
			If:   &jsonschema.Schema{Required: []string{s.selector}, Properties: map[string]*jsonschema.Schema{s.selector: oneOf(v.names)}},
			Then: &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"options": {Ref: ref}}},
		})
	}
	if s.selector != "" {
		entry.Properties[s.selector].Enum = oneOf(names).Enum
	}
}

func oneOf(choices []string) *jsonschema.Schema {
	s := new(jsonschema.Schema)
	for _, choice := range choices {
		s.Enum = append(s.Enum, choice)
	}
	return s
}

func scalar(o config.Outline) *jsonschema.Schema {
	if len(o.Choices) > 0 {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{oneOf(o.Choices), {Types: []string{"string", "null"}, Pattern: symbolic}}}
	}
	// A key with no value has its default, and a number where text belongs is read as text.
	s := &jsonschema.Schema{Types: []string{"string", "null"}}
	switch o.Shape {
	case config.Text:
		s.Types = append(s.Types, "number", "boolean")
		return s
	case config.Boolean:
		s.Types = append(s.Types, "boolean")
	case config.Integer:
		s.Types, s.Minimum, s.Maximum = append(s.Types, "integer"), bound(o.Min), bound(o.Max)
	case config.Number:
		s.Types, s.Minimum, s.Maximum = append(s.Types, "number"), bound(o.Min), bound(o.Max)
	case config.Duration:
		s.Types, s.Minimum, s.Maximum = append(s.Types, "integer"), new(0.0), new(0.0) // only 0 needs no unit
	}
	s.Pattern = quoted[o.Shape] + "|" + symbolic
	return s
}

func bound(text string) *float64 {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil
	}
	return &x
}

func defaultOf(key config.Key) json.RawMessage {
	switch {
	case key.Default == "":
		return nil
	case key.Shape == config.Boolean || key.Shape == config.Integer || key.Shape == config.Number:
		return json.RawMessage(key.Default)
	}
	return json.RawMessage(strconv.Quote(key.Default))
}
