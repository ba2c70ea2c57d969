package processors

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Headers returns the plugin that edits headers.
func Headers() dataplane.ProcessorType {
	return define[HeadersOptions]("headers", "Removes, copies and sets headers.")
}

// HeadersOptions is the options block of a headers processor. Its steps apply in the order of its fields.
type HeadersOptions struct {
	Remove      []string          `yaml:"remove" doc:"Names to remove. A final * stands for any ending."`
	Copy        map[string]string `yaml:"copy" doc:"Headers to set, each from the named header of the message as it came in."`
	Set         map[string]string `yaml:"set" secret:"true" doc:"Headers to set to fixed values."`
	SetIfAbsent map[string]string `yaml:"set_if_absent" secret:"true" doc:"The same, for a message that lacks them."`
}

// Validate implements config.Options.
func (o *HeadersOptions) Validate(c *config.Checker) {
	if len(o.Remove)+len(o.Copy)+len(o.Set)+len(o.SetIfAbsent) == 0 {
		c.Errorf("", "set at least one of remove, copy, set and set_if_absent")
	}
	for i, pattern := range o.Remove {
		if pattern == "" || strings.Contains(strings.TrimSuffix(pattern, "*"), "*") {
			c.Errorf(fmt.Sprintf("remove[%d]", i), "write a header's name, or its start and then *")
		}
	}
	check := func(key string, values map[string]string) {
		for _, h := range sorted(values) {
			if err := checkWritable(h.Name); err != nil {
				c.Errorf(key+"."+h.Name, "%v", err)
			}
		}
	}
	check("copy", o.Copy)
	check("set", o.Set)
	check("set_if_absent", o.SetIfAbsent)
}

// checkWritable refuses names that stand for something other than a plain header.
func checkWritable(name string) error {
	switch lower := strings.ToLower(name); {
	case name == "":
		return errors.New("a header needs a name")
	case strings.HasPrefix(lower, dataplane.ReservedPrefix), strings.HasPrefix(lower, "mqtt."), lower == "gobridge.subject":
		return errors.New("x-bridge.*, mqtt.* and gobridge.subject belong to the bridge: choose another name")
	}
	return nil
}

type headerEdits struct {
	remove                   []string
	copies, set, setIfAbsent []dataplane.Header
}

func (o *HeadersOptions) build() (dataplane.Processor, error) { //nolint:unparam // buildable requires the error
	return &headerEdits{o.Remove, sorted(o.Copy), sorted(o.Set), sorted(o.SetIfAbsent)}, nil
}

func sorted(values map[string]string) (list []dataplane.Header) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, dataplane.Header{Name: name, Value: values[name]})
	}
	return list
}

func (e *headerEdits) Process(w *dataplane.Work) error {
	headers := w.Without(e.removes).Headers
	for _, h := range e.copies {
		if value, ok := w.Header(h.Value); ok {
			headers = withHeader(headers, h.Name, value)
		}
	}
	for _, h := range e.set {
		headers = withHeader(headers, h.Name, h.Value)
	}
	w.Headers = headers
	for _, h := range e.setIfAbsent {
		if _, present := w.Header(h.Name); !present {
			w.Headers = withHeader(w.Headers, h.Name, h.Value)
		}
	}
	return nil
}

// removes spares the bridge's own headers, since loop protection depends on them.
func (e *headerEdits) removes(h dataplane.Header) bool {
	return !strings.HasPrefix(h.Name, dataplane.ReservedPrefix) && slices.ContainsFunc(e.remove, func(pattern string) bool {
		start, open := strings.CutSuffix(pattern, "*")
		return h.Name == pattern || open && strings.HasPrefix(h.Name, start)
	})
}

// withHeader returns a new list in which the name has only this value.
func withHeader(headers []dataplane.Header, name, value string) []dataplane.Header {
	list := append(make([]dataplane.Header, 0, len(headers)+1), headers...)
	list = slices.DeleteFunc(list, func(h dataplane.Header) bool { return h.Name == name })
	return append(list, dataplane.Header{Name: name, Value: value})
}
