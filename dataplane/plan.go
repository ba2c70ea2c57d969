package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Plan is a config that has been built and can be swapped to. It holds nothing that needs closing.
type Plan struct {
	config    *config.Config
	endpoints []*endpoint
	routes    []*route
}

// Config is the plan's config, resolved on this member.
func (p *Plan) Config() *config.Config { return p.config }

// Queues names the outbox queues that the plan drains.
func (p *Plan) Queues() (names []string) {
	for _, r := range p.routes {
		if r.drains {
			names = append(names, r.id)
		}
	}
	return names
}

// endpoint is a built Endpoint and what a plan takes from it.
type endpoint struct {
	Endpoint
	name     string
	traits   Traits
	settings endpointSettings
	feeds    []*feedPlan
	lease    leaseTerms
	// adoptable is true for a durable source of which each member has its own.
	adoptable bool
	// adoptedFrom is set on this member's stand-in for another's.
	adoptedFrom string
	// spec and entry are what it was built from.
	spec  Spec
	entry string
	// document is the config that it was built from, for the ledger.
	document []byte
}

// endpointSettings is what a connection depends on.
type endpointSettings struct {
	Transport string
	Mode      config.SessionMode
	Options   config.Options
}

type feedPlan struct {
	sub      Subscription
	routeIDs []string
}

func (e *endpoint) sameSettings(other *endpoint) bool {
	return e == other || reflect.DeepEqual(e.settings, other.settings)
}

// Defaults for the traits that a transport leaves at zero.
const (
	defaultMemoryBudget      = 32 << 20
	defaultReconnectDelay    = 100 * time.Millisecond
	defaultReconnectMaxDelay = 2 * time.Second
)

// Stage resolves a document on this member and builds it, touching no network.
// Faults in the document come as config.Problems.
func (p *Plane) Stage(document *config.Document) (*Plan, error) {
	cfg, err := document.Resolve(p.options.Plugins.catalog, p.options.Env)
	if err != nil {
		return nil, err
	}
	b := builder{
		options: &p.options, document: document.Bytes(), plan: &Plan{config: cfg},
		sessions: map[string]*endpoint{}, identities: map[string]*endpoint{},
		receivers: map[string]*builtReceiver{}, senders: map[string]*builtSender{}, bindings: map[string]int{},
		processors: map[string]step{}, salt: cfg.Bridge.ID,
	}
	if p.options.CohortID != nil {
		b.salt = p.options.CohortID()
	}
	if b.build(); len(b.problems) > 0 {
		return nil, b.problems
	}
	return b.plan, nil
}

// builder turns a valid config into a plan. An entry that fails is left out of
// its map, and what refers to it is skipped, so each fault is reported once.
type builder struct {
	options  *Options
	document []byte
	plan     *Plan
	problems config.Problems
	// salt keeps this cohort's loop marks apart from those of any other.
	salt string

	sessions, identities map[string]*endpoint
	receivers            map[string]*builtReceiver
	senders              map[string]*builtSender
	bindings             map[string]int
	processors           map[string]step
}

type builtReceiver struct {
	*config.Receiver
	endpoint *endpoint
	subs     []Subscription
}

type builtSender struct {
	*config.Sender
	endpoint *endpoint
	target   Target
}

func (b *builder) fail(path, format string, args ...any) {
	problem := b.plan.config.Problem(path, format, args...)
	if !slices.Contains(b.problems, problem) {
		b.problems = append(b.problems, problem)
	}
}

func (b *builder) build() {
	cfg := b.plan.config
	used := map[string]bool{}
	for _, r := range cfg.Receivers {
		used[r.SessionID] = true
	}
	for _, s := range cfg.Senders {
		used[s.SessionID] = true
	}
	for i := range cfg.Sessions {
		if s := &cfg.Sessions[i]; used[s.ID] {
			settings := endpointSettings{s.Transport, s.Mode, s.Options}
			b.sessions[s.ID] = b.endpoint("sessions", i, s.ID, settings, Spec{Session: s})
		}
	}
	for i := range cfg.Receivers {
		b.receiver(i, &cfg.Receivers[i])
	}
	for i := range cfg.Senders {
		b.sender(i, &cfg.Senders[i])
	}
	for i, binding := range cfg.Bindings {
		b.bindings[binding.ID] = i
	}
	for i := range cfg.Processors {
		b.processor(i, &cfg.Processors[i])
	}
	for i := range cfg.Routes {
		b.route(fmt.Sprintf("routes[%d]", i), &cfg.Routes[i])
	}
	b.refuseUnstoppableLoops()
}

func (b *builder) endpoint(list string, index int, name string, settings endpointSettings, spec Spec) *endpoint {
	path := fmt.Sprintf("%s[%d]", list, index)
	spec.BridgeID = b.plan.config.Bridge.ID
	spec.MemberID, spec.Clustered = b.options.MemberID, b.plan.config.Bridge.DeploymentMode == config.Clustered
	spec.TransportAddr, spec.CredentialsDir = cmp.Or(b.options.TransportAddr, b.plan.config.HTTP.TransportAddr), b.options.CredentialsDir
	spec.TransportTLS = b.options.TransportTLS
	built, err := b.options.Plugins.transports[settings.Transport].Build(spec)
	if err != nil {
		problem := b.plan.config.Problem(path, "%q: %v", name, err)
		_, problem.Local = errors.AsType[*fs.PathError](err)
		b.problems = append(b.problems, problem)
		return nil
	}
	entry := list + " " + name
	t := traitsOf(built, settings.Transport, entry)
	if rival := b.identities[t.Identity]; rival != nil {
		b.fail(path, "%q and %q would evict each other: give each its own client id or address, or use one for both", rival.name, name)
		return nil
	}
	e := &endpoint{Endpoint: built, name: name, traits: t, settings: settings, spec: spec, entry: entry, document: b.document}
	e.lease.grace = defaultGrace
	if settings.Mode == config.Exclusive {
		// By claim, so that two addresses of one broker cannot have two owners.
		e.lease.key, e.lease.stepDown = settings.Transport+" "+cmp.Or(t.Claim, name), defaultStepDown
	}
	b.identities[t.Identity], b.plan.endpoints = e, append(b.plan.endpoints, e)
	return e
}

func traitsOf(e Endpoint, transport, entry string) Traits {
	t := e.Traits()
	t.Identity = transport + " " + cmp.Or(t.Identity, entry)
	t.MemoryBudget = cmp.Or(t.MemoryBudget, defaultMemoryBudget)
	t.ReconnectDelay = cmp.Or(t.ReconnectDelay, defaultReconnectDelay)
	t.ReconnectMaxDelay = max(cmp.Or(t.ReconnectMaxDelay, defaultReconnectMaxDelay), t.ReconnectDelay)
	return t
}

func (b *builder) receiver(index int, r *config.Receiver) {
	e, path := b.sessions[r.SessionID], fmt.Sprintf("receivers[%d]", index)
	if r.SessionID == "" {
		e = b.endpoint("receivers", index, r.ID, endpointSettings{Transport: r.Transport, Options: r.Options}, Spec{Receiver: r})
	}
	if e == nil {
		return
	}
	subs, err := e.Subscriptions(r)
	if err != nil {
		b.fail(path, "%q: %v", r.ID, err)
		return
	}
	b.receivers[r.ID] = &builtReceiver{r, e, subs}
}

func (b *builder) sender(index int, s *config.Sender) {
	e := b.sessions[s.SessionID]
	if s.SessionID == "" {
		e = b.endpoint("senders", index, s.ID, endpointSettings{Transport: s.Transport, Options: s.Options}, Spec{Sender: s})
	}
	if e == nil {
		return
	}
	target, err := e.Target(s)
	if err != nil {
		b.fail(fmt.Sprintf("senders[%d]", index), "%q: %v", s.ID, err)
		return
	}
	b.senders[s.ID] = &builtSender{s, e, target}
}
