package processors

import (
	"fmt"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

// Filter returns the plugin that keeps, discards or steers messages.
func Filter() dataplane.ProcessorType {
	return define[FilterOptions]("filter", "Keeps, discards or steers the messages that match conditions or an expression.")
}

// Action is what a filter does with a message that matches.
type Action string

// The actions.
const (
	Pass  Action = "pass"
	Drop  Action = "drop"
	Route Action = "route"
)

// FilterOptions is the options block of a filter.
type FilterOptions struct {
	Conditions []config.Condition `yaml:"conditions" doc:"A message matches when all of these hold."`
	Expression string             `yaml:"expression" doc:"In place of conditions: a message matches when this is true."`
	Invert     bool               `yaml:"invert" doc:"Swap the messages that match with those that do not."`
	Action     Action             `yaml:"action" default:"pass" enum:"pass,drop,route" doc:"Keep only the messages that match, discard them, or send them to route_to."`
	RouteTo    string             `yaml:"route_to" literal:"true" doc:"For route: a binding of each route that uses the filter."`
	PayloadLimit
}

// Validate implements config.Options.
func (o *FilterOptions) Validate(c *config.Checker) {
	if (len(o.Conditions) == 0) == (o.Expression == "") && !c.Unresolved("conditions") {
		c.Errorf("expression", "a filter needs either conditions or an expression")
	}
	if (o.Action == Route) != (o.RouteTo != "") && !c.Unresolved("action") {
		c.Errorf("route_to", "route_to and action: route go together: set both or neither")
	}
	for i, condition := range o.Conditions {
		key := fmt.Sprintf("conditions[%d]", i)
		condition.Validate(c, key)
		if _, err := match.ParseField(condition.Field); err != nil {
			c.Errorf(key+".field", "%v", err)
		}
	}
	if o.Expression != "" {
		if _, err := compileExpression(o.Expression); err != nil {
			c.Errorf("expression", "%v", err)
		}
	}
}

type filter struct {
	*FilterOptions
	matches func(*dataplane.Work) (bool, error)
}

func (o *FilterOptions) build() (dataplane.Processor, error) {
	if o.Expression != "" {
		e, err := compileExpression(o.Expression)
		return &filter{o, e.matches}, err
	}
	m, err := match.Compile(o.Conditions)
	return &filter{o, func(w *dataplane.Work) (bool, error) { return m.Test(w, w.Payload, &w.JSON) }}, err
}

func (f *filter) Bindings() []string {
	if f.Action != Route {
		return nil
	}
	return []string{f.RouteTo}
}

// Process fails a message that it cannot judge, where discarding it would lose it in silence.
func (f *filter) Process(w *dataplane.Work) error {
	if err := f.admit(w.Payload); err != nil {
		return err
	}
	matched, err := f.matches(w)
	switch matched = matched != f.Invert; {
	case err != nil:
		return invalidPayload(err)
	case f.Action == Pass && !matched, f.Action == Drop && matched:
		return dataplane.ErrFiltered
	case f.Action == Route && matched:
		w.Binding = f.RouteTo
	}
	return nil
}
