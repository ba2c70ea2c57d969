package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"
)

// document has the keys of a config that a simulation changes. The rest of
// each block passes through. What has no field or rest here is left out.
type document struct {
	Bridge     bridge      `yaml:"bridge"`
	Stores     yaml.Node   `yaml:"stores,omitempty"`
	Sessions   []session   `yaml:"sessions"`
	Receivers  yaml.Node   `yaml:"receivers"`
	Senders    yaml.Node   `yaml:"senders"`
	Bindings   []binding   `yaml:"bindings"`
	Routes     []route     `yaml:"routes"`
	Processors []processor `yaml:"processors,omitempty"`
}

type rest = map[string]yaml.Node

type bridge struct {
	DeploymentMode string  `yaml:"deployment_mode"`
	LogLevel       string  `yaml:"log_level"`
	Cluster        cluster `yaml:"cluster"`
	Rest           rest    `yaml:",inline"`
}

type cluster struct {
	Rollout      string   `yaml:"rollout"`
	Members      []string `yaml:"members"`
	Window       string   `yaml:"confirm_window,omitempty"`
	Hold         string   `yaml:"confirm_hold,omitempty"`
	StageTimeout string   `yaml:"stage_timeout,omitempty"`
}

type session struct {
	ID        string `yaml:"id"`
	Transport string `yaml:"transport"`
	Mode      string `yaml:"session_mode,omitempty"`
	Options   struct {
		Session connection `yaml:"session"`
	} `yaml:"options"`
}

type connection struct {
	URL  string   `yaml:"broker_url"`
	URLs []string `yaml:"broker_urls,omitempty"`
	Rest rest     `yaml:",inline"`
}

type binding struct {
	ID       string `yaml:"id"`
	SenderID string `yaml:"sender_id"`
	Address  string `yaml:"address,omitempty"`
}

type route struct {
	ID         string    `yaml:"id"`
	Processors []string  `yaml:"processors,omitempty"`
	Resolver   yaml.Node `yaml:"resolver,omitempty"`
	Rest       rest      `yaml:",inline"`
}

type processor struct {
	ID      string    `yaml:"id"`
	Type    string    `yaml:"type"`
	Options yaml.Node `yaml:"options,omitempty"`
}

// Forbidden is the first topic level under which the local brokers must refuse publishes.
const Forbidden = "simulation-forbidden"

// Change is a version of the workload's config.
type Change struct {
	// Label, unless zero, is stamped on every message, which changes every route.
	Label int
	// Window is zero for a commit that is final.
	Window time.Duration
	// Forbidden sends every message where the brokers refuse it.
	Forbidden bool
}

// Document returns the config with a change. The zero change is the first version.
func (w *Workload) Document(change Change) ([]byte, error) {
	d := w.document
	d.Bridge.Cluster.Window, d.Bridge.Cluster.Hold = change.Window.String(), w.Hold.String()
	d.Routes, d.Bindings = slices.Clone(d.Routes), slices.Clone(d.Bindings)
	if change.Label != 0 {
		stamp := processor{ID: labelHeader, Type: "headers"}
		if err := stamp.Options.Encode(map[string]map[string]string{"set": {labelHeader: strconv.Itoa(change.Label)}}); err != nil {
			return nil, err
		}
		d.Processors = append(slices.Clip(d.Processors), stamp)
		for i, r := range d.Routes {
			d.Routes[i].Processors = append(slices.Clip(r.Processors), stamp.ID)
		}
	}
	if change.Forbidden {
		for i := range d.Bindings {
			d.Bindings[i].Address = fmt.Sprintf("%s/%d", Forbidden, i)
		}
	}
	return yaml.Marshal(d)
}
