package processors

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

// Transform returns the plugin that maps the fields of JSON payloads.
func Transform() dataplane.ProcessorType {
	return define[TransformOptions]("transform", "Copies and converts the fields of a JSON payload.")
}

// TransformOptions is the options block of a transform.
type TransformOptions struct {
	Mappings     []Mapping `yaml:"mappings" required:"true" doc:"Applied in order. Each reads the message as it came in."`
	DropUnmapped bool      `yaml:"drop_unmapped" doc:"Start from an empty object in place of the payload."`
	FailOnError  bool      `yaml:"fail_on_error" default:"true" doc:"Fail the message when a value cannot be converted. When false, such a value counts as absent."`
	PayloadLimit
}

// Mapping copies one value.
type Mapping struct {
	Source       string       `yaml:"source" doc:"A JSON path such as $.a.b, header.NAME or subject. Without one, default_value is used."`
	Target       string       `yaml:"target" required:"true" doc:"A JSON path such as $.a.b or a.b, or header.NAME."`
	Transform    Conversion   `yaml:"transform" enum:"string,int,float,bool,base64encode,base64decode" doc:"How to convert the value."`
	DefaultValue config.Value `yaml:"default_value" doc:"Written as it is when the source is absent or null."`
	Required     bool         `yaml:"required" doc:"Fail the message when the source is absent or null and there is no default_value."`
}

// Validate implements config.Options.
func (o *TransformOptions) Validate(c *config.Checker) {
	for i := range o.Mappings {
		if _, key, err := compileMapping(o.Mappings[i]); err != nil {
			c.Errorf(fmt.Sprintf("mappings[%d].%s", i, key), "%v", err)
		}
	}
}

type transform struct {
	*TransformOptions
	mappings []mapping
}

type mapping struct {
	Mapping
	// source is nil for a mapping that has only a fallback.
	source   *match.Field
	fallback gjson.Result
	// header is set for a target that is one.
	header string
	target payloadTarget
}

func (o *TransformOptions) build() (dataplane.Processor, error) {
	t := &transform{TransformOptions: o}
	for i := range o.Mappings {
		m, key, err := compileMapping(o.Mappings[i])
		if err != nil {
			return nil, fmt.Errorf("mappings[%d].%s: %w", i, key, err)
		}
		t.mappings = append(t.mappings, m)
	}
	return t, nil
}

// compileMapping gives the key that is at fault along with any error.
func compileMapping(entry Mapping) (m mapping, key string, err error) {
	m.Mapping = entry
	if data := m.DefaultValue.Data; data != nil {
		encoded, err := json.Marshal(data)
		if err != nil {
			return m, "default_value", err
		}
		m.fallback = gjson.ParseBytes(encoded)
	}
	if err := m.compileSource(); err != nil {
		return m, "source", err
	}
	if err := m.compileTarget(); err != nil {
		return m, "target", err
	}
	return m, "", nil
}

const headerPrefix = "header."

func (m *mapping) compileSource() error {
	switch {
	case m.Source == "" && m.DefaultValue.Data != nil:
	case m.Source == "subject", strings.HasPrefix(m.Source, headerPrefix), strings.HasPrefix(m.Source, "$"):
		field, err := match.ParseField(m.Source)
		m.source = &field
		return err
	default:
		return errors.New("write a JSON path such as $.a.b, header.NAME or subject, or give only a default_value")
	}
	return nil
}

func (m *mapping) compileTarget() error {
	text := m.Target
	if name, isHeader := strings.CutPrefix(text, headerPrefix); isHeader {
		m.header = name
		return checkWritable(name)
	}
	if !strings.HasPrefix(text, "$") {
		text = "$." + text
	}
	path, err := match.ParsePath(text)
	m.target = newPayloadTarget(path)
	return err
}

// Process changes the message only once every mapping has succeeded.
func (t *transform) Process(w *dataplane.Work) error {
	if err := t.admit(w.Payload); err != nil {
		return err
	}
	if err := w.JSON.Load(w.Payload); err != nil {
		return invalidPayload(err)
	}
	payload, headers := draft{base: w.JSON}, w.Headers
	if t.DropUnmapped {
		_ = payload.base.Load([]byte("{}")) // which is valid
	}
	for i := range t.mappings {
		m := &t.mappings[i]
		value, err := m.value(w, t.FailOnError)
		switch {
		case err != nil, !value.Exists():
		case m.header == "":
			err = payload.set(&m.target, encode(value))
		case value.Type != gjson.Null:
			headers = withHeader(headers, m.header, match.Text(value))
		}
		if err != nil {
			return invalidPayload(fmt.Errorf("mapping %s to %s: %w", m.Source, m.Target, err))
		}
	}
	w.Payload, w.Headers = payload.bytes(), headers
	return nil
}

// value is what to write, and does not exist when there is nothing.
func (m *mapping) value(w *dataplane.Work, strict bool) (gjson.Result, error) {
	value, fault := gjson.Result{}, errAbsent
	if m.source != nil {
		value = m.source.Get(w, &w.JSON)
	}
	if value.Type != gjson.Null {
		if value, fault = m.Transform.apply(value); fault == nil || strict {
			return value, fault
		}
	}
	switch {
	case m.fallback.Exists():
		return m.fallback, nil
	case m.Required:
		return value, fault
	}
	return value, nil
}

var errAbsent = errors.New("the source is required, but is absent or null")

func encode(value gjson.Result) []byte {
	if value.Raw == "" {
		return gjson.AppendJSONString(nil, value.Str)
	}
	return []byte(value.Raw)
}
