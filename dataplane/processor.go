package dataplane

import (
	"errors"
	"fmt"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

// ProcessorType is a plugin that routes apply to messages.
type ProcessorType struct {
	Schema config.ProcessorSchema
	// Build compiles one entry of the config's processors, while staging.
	Build func(*config.Processor) (Processor, error)
}

// Processor is one step of a route. It runs on the source's reader, so it must
// not block; several routes may call it at once. A panic fails only the message.
type Processor interface {
	// Process returns nil to pass the message on, ErrFiltered to discard it by the
	// route's on_filtered, and a *Busy to have the route wait and then offer it
	// again. Any other error rejects the message; a Failure chooses the code.
	Process(*Work) error
}

// BindingChooser is implemented by a Processor that sets Work.Binding, so that
// staging can check the bindings against each route that uses it.
type BindingChooser interface {
	Bindings() []string
}

// ErrFiltered is a processor's way to discard a message.
var ErrFiltered = errors.New("the message was filtered out")

// Work is a message on its way through a route's processors.
type Work struct {
	// Message is this route's copy, but its slices are shared: replace them, and never write into them.
	Message
	RouteID string
	// Binding, if set, is the only one that gets the message.
	Binding string
	// JSON is for processors to Load the payload into, so that a run of them reads it once.
	JSON match.Document

	watchers []func(error)
}

// ErrNoOutcome is told to a watcher when a message left the route undecided, as in a config change.
var ErrNoOutcome = errors.New("the message had no outcome on this route")

// Watch has f called once: with nil when the message is delivered, with its
// Failure when it fails, or with ErrNoOutcome. Like Process, f must not block.
func (w *Work) Watch(f func(error)) { w.watchers = append(w.watchers, f) }

func (w *Work) tell(outcome error) {
	if w == nil {
		return
	}
	for _, f := range w.watchers {
		_ = guarded(func() error { f(outcome); return nil }) // the message's fate is sealed
	}
	w.watchers = nil
}

func guarded(step func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = Rejected(CodePanic, fmt.Errorf("panic: %v", r))
		}
	}()
	return step()
}

func (t ProcessorType) register(r *Registry) error {
	if _, taken := r.processors[t.Schema.Name]; taken {
		return fmt.Errorf("two types of processor are named %q", t.Schema.Name)
	}
	r.processors[t.Schema.Name] = t
	r.catalog.Processors = append(r.catalog.Processors, t.Schema)
	return nil
}
