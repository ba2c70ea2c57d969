// Package workload turns a config into one that a simulation can run on loopback,
// with the same routes, and makes the messages to send through it.
package workload

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

// Sample is the config that scenarios run unless they are given another.
//
//go:embed sample.yaml
var Sample []byte

const (
	leastMembers = 3
	// leastHold leaves time for a fault to land in a trial.
	leastHold = 2 * time.Second
	// filler stands for whatever only the user's systems know.
	filler = "sample"
	// maxBrokers bounds the processes that one simulation starts.
	maxBrokers = 16
)

// Workload is a config that names no host, file or secret.
type Workload struct {
	Members []string
	// Brokers has an entry for each broker that the config named.
	Brokers []Broker
	Sources []Source
	// Unwatched lists the bindings that are no source's destination.
	Unwatched []Unwatched
	// Window and Hold time a trial.
	Window, Hold, StageTimeout time.Duration
	// Headerless is set if a session speaks MQTT 3.1.1, which carries no label and reports no refusal.
	Headerless bool
	// CarriesAll is set for the Sample, whose routes are known to deliver every message.
	CarriesAll bool
	// Notes say how it differs from the config as written.
	Notes []string

	document document
	// headers are those that addresses need.
	headers []string
}

// Broker says what the routes do with a broker.
type Broker struct{ Source, Destination bool }

// Variable names the variable from which a member takes its URL for Brokers[i].
func Variable(i int) string { return fmt.Sprintf("SIMULATED_BROKER_%d", i) }

// portable lists the keys of an MQTT session that are kept. A key that is not
// known here might hold an address or a secret.
var portable = strings.Fields(`client_id client_id_suffix protocol_version message_id clean_start session_expiry_interval
	keep_alive no_local will connect_timeout reconnect_timeout reconcile_timeout reconnect_delay reconnect_max_delay
	receive_maximum send_maximum max_send_bytes max_payload_bytes ingress_memory_budget_bytes`)

// Load reads a config, whose file name errors cite. It reads no variable and no other file.
func Load(name string, text []byte, plugins *dataplane.Registry) (*Workload, error) {
	parsed, err := config.Parse(name, text)
	if err != nil {
		return nil, err
	}
	written, err := parsed.Check(plugins.Catalog())
	if err != nil {
		return nil, err
	}
	if err := refuseOtherTransports(written); err != nil {
		return nil, err
	}
	plain, err := parsed.YAML()
	if err != nil {
		return nil, err
	}
	w := &Workload{CarriesAll: bytes.Equal(text, Sample)}
	if err := yaml.Unmarshal(plain, &w.document); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	brokerOf := w.localize()
	if len(w.Brokers) > maxBrokers {
		return nil, fmt.Errorf("%s names %d brokers, and a simulation starts at most %d", name, len(w.Brokers), maxBrokers)
	}
	w.makeCohort(written.Bridge)
	plan, err := w.build(plugins)
	if err != nil {
		return nil, fmt.Errorf("%s does not work as a simulation runs it (%s):\n%w", name, strings.Join(w.Notes, "; "), err)
	}
	cfg := plan.Config()
	w.takeTiming(cfg.Bridge.Cluster)
	if w.findSources(cfg, brokerOf); len(w.Sources) == 0 {
		return nil, fmt.Errorf("%s has no route that a simulation can send messages to", name)
	}
	if plan, err = w.removeObstacles(plan, plugins, brokerOf); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return w, w.findDestinations(plan, brokerOf)
}

func refuseOtherTransports(cfg *config.Config) error {
	var problems []error
	check := func(list string, i int, transport string) {
		if transport != mqtt.Transport().Schema.Name {
			problems = append(problems, cfg.Problem(fmt.Sprintf("%s[%d]", list, i),
				"a simulation has no stand-in for %s, only for MQTT; simulate a copy without this entry and its routes", transport))
		}
	}
	for i, s := range cfg.Sessions {
		check("sessions", i, s.Transport)
	}
	for i, r := range cfg.Receivers {
		if r.SessionID == "" {
			check("receivers", i, r.Transport)
		}
	}
	for i, s := range cfg.Senders {
		if s.SessionID == "" {
			check("senders", i, s.Transport)
		}
	}
	return errors.Join(problems...)
}

func (w *Workload) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.Notes, text) {
		w.Notes = append(w.Notes, text)
	}
}

// urlPrefix is a scheme and credentials, in which two URLs of one broker may differ.
var urlPrefix = regexp.MustCompile(`^\w+://(.*@)?`)

// localize gives each broker its own stand-in, since on one for all a route would read what it wrote.
func (w *Workload) localize() (brokerOf map[string]int) {
	brokerOf = map[string]int{}
	var named []string
	for i, s := range w.document.Sessions {
		c := &w.document.Sessions[i].Options.Session
		address := urlPrefix.ReplaceAllString(cmp.Or(append([]string{c.URL}, c.URLs...)...), "")
		if !slices.Contains(named, address) {
			named = append(named, address)
		}
		brokerOf[s.ID] = slices.Index(named, address)
		c.URL, c.URLs = "${"+Variable(brokerOf[s.ID])+"}", nil
		maps.DeleteFunc(c.Rest, func(key string, _ yaml.Node) bool { return !slices.Contains(portable, key) })
	}
	w.Brokers = make([]Broker, len(named))
	return brokerOf
}

func (w *Workload) makeCohort(written config.Bridge) {
	for i := range max(len(written.Cluster.Members), leastMembers) {
		w.Members = append(w.Members, fmt.Sprintf("node-%c", 'a'+i))
	}
	if written.DeploymentMode == config.Standalone {
		w.note("the standalone bridge runs as %d members, with every session exclusive and so durable", len(w.Members))
		for i, s := range w.document.Sessions {
			w.document.Sessions[i].Mode = string(config.Exclusive)
			delete(s.Options.Session.Rest, "client_id_suffix")
			delete(s.Options.Session.Rest, "clean_start")
		}
	} else if len(written.Cluster.Members) < leastMembers {
		w.note("it runs on %d members, the fewest that outlive one", leastMembers)
	}
	if written.Cluster.Rollout != config.RolloutCoordinated {
		w.note("rollouts are coordinated")
	}
	b := &w.document.Bridge
	b.DeploymentMode, b.LogLevel = string(config.Clustered), string(config.LogInfo) // The checker reads the logs.
	b.Cluster.Rollout, b.Cluster.Members = string(config.RolloutCoordinated), w.Members
}

// required matches a reference with no default, and also one that $$ escapes.
var required = regexp.MustCompile(`\$?\$\{(\w+|file:[^}]*)\}`)

// build fills in the references that have no default, and builds the result as a member will.
func (w *Workload) build(plugins *dataplane.Registry) (*dataplane.Plan, error) {
	text, err := yaml.Marshal(w.document)
	if err != nil {
		return nil, err
	}
	ours := map[string]string{}
	for i := range w.Brokers {
		ours[Variable(i)] = fmt.Sprintf("tcp://127.0.0.1:%d", i+1) // never dialled
	}
	text = required.ReplaceAllFunc(text, func(reference []byte) []byte {
		if reference[1] == '$' || ours[string(reference[2:len(reference)-1])] != "" {
			return reference
		}
		w.note("%s is %q", reference, filler)
		return []byte(filler)
	})
	w.document = document{}
	if err := yaml.Unmarshal(text, &w.document); err != nil {
		return nil, err
	}
	parsed, err := config.Parse("the simulated config", text)
	if err != nil {
		return nil, err
	}
	env := config.Env{LookupEnv: func(name string) (string, bool) { return ours[name], ours[name] != "" }}
	plane, err := dataplane.New(dataplane.Options{MemberID: w.Members[0], Plugins: plugins, Env: env})
	if err != nil {
		return nil, err
	}
	return plane.Stage(parsed)
}

func (w *Workload) takeTiming(c config.Cluster) {
	w.Hold, w.StageTimeout = max(c.ConfirmHold, leastHold), c.StageTimeout
	w.Window = max(c.ConfirmWindow, w.Hold*5/2)
	if w.Window != c.ConfirmWindow || w.Hold != c.ConfirmHold {
		w.note("trials have a window of %s and a hold of %s, so that faults can land in them", w.Window, w.Hold)
	}
}
