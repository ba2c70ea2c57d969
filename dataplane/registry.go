package dataplane

import (
	"fmt"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Plugin is something that a program adds to its data plane: a Transport or a ProcessorType.
type Plugin interface {
	register(*Registry) error
}

// Registry is a fixed set of plugins.
type Registry struct {
	catalog    config.Catalog
	transports map[string]Transport
	processors map[string]ProcessorType
}

// NewRegistry gathers plugins, refusing two of one name.
func NewRegistry(plugins ...Plugin) (*Registry, error) {
	r := &Registry{transports: map[string]Transport{}, processors: map[string]ProcessorType{}}
	for _, plugin := range plugins {
		if err := plugin.register(r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Catalog describes the plugins' options to the config reader.
func (r *Registry) Catalog() config.Catalog { return r.catalog }

func (t Transport) register(r *Registry) error {
	for _, name := range append([]string{t.Schema.Name}, t.Schema.Aliases...) {
		if _, taken := r.transports[name]; taken {
			return fmt.Errorf("two transports are named %q", name)
		}
		r.transports[name] = t
	}
	r.catalog.Transports = append(r.catalog.Transports, t.Schema)
	return nil
}
