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

// endpoint is a built Endpoint and what a plan takes from it.
type endpoint struct {
	Endpoint
	name     string
	traits   Traits
	settings endpointSettings
	feeds    []*feedPlan
	lease    leaseTerms
	// adoptable is true for a durable source of which each member has its own.
	// AdoptedFrom is set on this member's stand-in for another's.
	adoptable   bool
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

	sessions, identities map[string]*endpoint
	receivers            map[string]*builtReceiver
	senders              map[string]*builtSender
	bindings             map[string]int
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
	b.refuseUnsupported()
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
	for i := range cfg.Routes {
		b.route(fmt.Sprintf("routes[%d]", i), &cfg.Routes[i])
	}
}

func (b *builder) refuseUnsupported() {
	cfg := b.plan.config
	for i, r := range cfg.Routes {
		if r.DeliveryMode == config.SharedOutbox {
			b.fail(fmt.Sprintf("routes[%d].delivery_mode", i), "shared_outbox is not supported: use direct_hold")
		}
		if r.Resolver != nil {
			b.fail(fmt.Sprintf("routes[%d].resolver", i), "resolvers are not supported: use an address template")
		}
	}
}

func (b *builder) endpoint(list string, index int, name string, settings endpointSettings, spec Spec) *endpoint {
	path := fmt.Sprintf("%s[%d]", list, index)
	spec.MemberID, spec.Clustered = b.options.MemberID, b.plan.config.Bridge.DeploymentMode == config.Clustered
	spec.TransportAddr, spec.CredentialsDir = cmp.Or(b.options.TransportAddr, b.plan.config.HTTP.TransportAddr), b.options.CredentialsDir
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

func (b *builder) route(path string, entry *config.Route) {
	source := b.receivers[entry.ReceiverID]
	if source == nil {
		return
	}
	r := &route{
		id: entry.ID, receiverID: source.ID, policy: entry.Policy, subs: source.subs,
		spec: routeSpec{Route: *entry, Receiver: *source.Receiver, Source: source.endpoint.settings},
	}
	for _, id := range entry.Bindings {
		b.bind(r, source, b.bindings[id])
	}
	reliable := slices.ContainsFunc(source.subs, func(sub Subscription) bool { return sub.QoS > 0 })
	if reliable && !source.endpoint.traits.Redelivers {
		b.fail(path, "route %q would lose messages in a crash or a reconnect, since session %q does not resume: "+
			"set its session_mode to persistent, without clean_start, or subscribe with qos 0", r.id, source.endpoint.name)
	}
	for _, sub := range source.subs {
		source.endpoint.addFeed(sub, r.id)
	}
	e := source.endpoint
	e.adoptable = e.spec.Clustered && e.lease.key == "" && e.traits.Retention > 0 && e.traits.Redelivers
	if entry.Session != nil {
		b.tuneLease(path+".session", entry.Session, b.sessions[entry.Session.SessionID])
	}
	b.plan.routes = append(b.plan.routes, r)
}

// A failover takes the lease's time and about an election more.
const usualLeaseTTL, electionTime = 1500 * time.Millisecond, time.Second

func (b *builder) tuneLease(path string, tuning *config.RouteSession, e *endpoint) {
	failover := cmp.Or(tuning.LeaseTTL, usualLeaseTTL) + electionTime + tuning.StartupAllowance
	if tuning.FailoverSLO > 0 && failover > tuning.FailoverSLO {
		b.fail(path+".failover_slo", "a failover can take %s: lower lease_ttl or startup_allowance, or raise this", failover)
	}
	if e == nil || e.lease.key == "" {
		return
	}
	e.lease.ttl, e.lease.grace = max(e.lease.ttl, tuning.LeaseTTL), cmp.Or(tuning.StepDownGrace, e.lease.grace)
	if e.lease.stepDown = cmp.Or(tuning.BrokerHealthStepDown.After, e.lease.stepDown); tuning.BrokerHealthStepDown.Off {
		e.lease.stepDown = 0
	}
}

func (b *builder) bind(r *route, source *builtReceiver, index int) {
	entry := &b.plan.config.Bindings[index]
	sender := b.senders[entry.SenderID]
	if sender == nil {
		return
	}
	template, err := checkAddress(cmp.Or(entry.Address, sender.target.DefaultAddress), sender.target, source)
	if err != nil {
		b.fail(fmt.Sprintf("bindings[%d].address", index), "binding %q: %v", entry.ID, err)
		return
	}
	if e := source.endpoint; e.spec.Clustered && e.lease.key == "" && sender.endpoint.lease.key != "" {
		b.fail(fmt.Sprintf("bindings[%d]", index), "route %q takes messages on every member, but only one holds session %q: "+
			"set the route's delivery_mode to shared_outbox, or make its source exclusive", r.id, sender.endpoint.name)
	}
	r.bindings = append(r.bindings, &binding{
		id: entry.ID, index: len(r.bindings), destination: sender.endpoint.traits.Identity, target: sender.target,
		address: template, timeout: min(r.policy.SendTimeout, cmp.Or(sender.target.Timeout, r.policy.SendTimeout)),
	})
	r.spec.Bindings = append(r.spec.Bindings, bindingSpec{*entry, *sender.Sender, sender.endpoint.settings})
}

func checkAddress(text string, target Target, source *builtReceiver) (address, error) {
	template, err := parseAddress(text)
	if err != nil {
		return nil, err
	}
	for _, sub := range source.subs {
		if name, missing := template.unmatched(sub.Filter); missing {
			return nil, fmt.Errorf("filter %q of receiver %q has no wildcard for {%s}", sub.Key, source.ID, name)
		}
	}
	if target.CheckAddress != nil {
		err = target.CheckAddress(template.sample(), false)
	}
	return template, err
}

// addFeed subscribes a route. Routes that name one filter share it, at the highest QoS asked for.
func (e *endpoint) addFeed(sub Subscription, routeID string) {
	at := slices.IndexFunc(e.feeds, func(f *feedPlan) bool { return f.sub.Key == sub.Key })
	if at < 0 {
		e.feeds = append(e.feeds, &feedPlan{sub, []string{routeID}})
		return
	}
	f := e.feeds[at]
	f.sub.QoS = max(f.sub.QoS, sub.QoS)
	if !slices.Contains(f.routeIDs, routeID) {
		f.routeIDs = append(f.routeIDs, routeID)
	}
}
