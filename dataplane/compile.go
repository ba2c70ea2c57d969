package dataplane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// A failover takes the lease's time and about an election more.
const usualLeaseTTL, electionTime = 1500 * time.Millisecond, time.Second

const defaultSendTimeout = 30 * time.Second

func (b *builder) processor(index int, entry *config.Processor) {
	var built Processor
	err := guarded(func() (err error) {
		built, err = b.options.Plugins.processors[entry.Type].Build(entry)
		return err
	})
	if err != nil {
		b.fail(fmt.Sprintf("processors[%d]", index), "%q: %v", entry.ID, err)
		return
	}
	b.processors[entry.ID] = step{built, *entry}
}

func (b *builder) route(path string, listed *config.Route) {
	source, entry := b.receivers[listed.ReceiverID], new(*listed) // a copy, so as not to keep the whole list alive
	if source == nil {
		return
	}
	e := source.endpoint
	r := &route{
		id: entry.ID, name: entry.ID, receiverID: source.ID, source: e.traits.Identity, policy: entry.Policy, subs: source.subs,
		mark: markOf(b.salt, "route "+entry.ID), sourcePlace: markOf(b.salt, e.traits.Place),
		spec: routeSpec{Route: *entry, Receiver: *source.Receiver, Source: e.settings},
	}
	var err error
	if r.resolve, err = newResolver(entry); err != nil {
		b.fail(path+".resolver", "%v", err)
	}
	b.addSteps(path, r)
	for _, id := range entry.Bindings {
		b.bind(r, source, b.bindings[id])
	}
	for _, sub := range source.subs {
		e.addFeed(sub, r.id)
	}
	e.adoptable = e.spec.Clustered && e.lease.key == "" && e.traits.Retention > 0 && e.traits.Redelivers
	b.plan.routes = append(b.plan.routes, r)

	leased := b.splitAtOutbox(path, r)
	if !r.stores {
		b.checkDirect(path, r, source)
	}
	if tuning := entry.Session; tuning != nil {
		b.tuneLeases(path+".session", tuning, append(leased, b.sessions[tuning.SessionID]))
	}
}

func (b *builder) addSteps(path string, r *route) {
	for i, id := range r.spec.Route.Processors {
		s, built := b.processors[id]
		if !built {
			continue
		}
		r.steps, r.spec.Processors = append(r.steps, s), append(r.spec.Processors, s.entry)
		if chooser, chooses := s.Processor.(BindingChooser); chooses {
			for _, binding := range chooser.Bindings() {
				if !slices.Contains(r.spec.Route.Bindings, binding) {
					b.fail(fmt.Sprintf("%s.processors[%d]", path, i), "processor %q routes to %q, which is not among the bindings of route %q (%s)",
						id, binding, r.id, strings.Join(r.spec.Route.Bindings, ", "))
				}
			}
		}
	}
}

// checkDirect refuses what direct_hold cannot do safely.
func (b *builder) checkDirect(path string, r *route, source *builtReceiver) {
	e := source.endpoint
	if !e.traits.Redelivers && slices.ContainsFunc(source.subs, func(sub Subscription) bool { return sub.QoS > 0 }) {
		b.fail(path, "route %q would lose messages in a crash or a reconnect, since session %q does not resume: "+
			"set its session_mode to persistent, without clean_start, or subscribe with qos 0", r.id, e.name)
	}
	for _, binding := range r.bindings {
		if destination := b.identities[binding.destination]; e.spec.Clustered && e.lease.key == "" && destination.lease.key != "" {
			b.fail(path, "route %q takes messages on every member, but only one holds session %q: "+
				"set the route's delivery_mode to shared_outbox, or make its source exclusive", r.id, destination.name)
		}
	}
}

func (b *builder) tuneLeases(path string, tuning *config.RouteSession, endpoints []*endpoint) {
	failover := cmp.Or(tuning.LeaseTTL, usualLeaseTTL) + electionTime + tuning.StartupAllowance
	if tuning.FailoverSLO > 0 && failover > tuning.FailoverSLO {
		b.fail(path+".failover_slo", "a failover can take %s: lower lease_ttl or startup_allowance, or raise this", failover)
	}
	for _, e := range endpoints {
		if e == nil || e.lease.key == "" {
			continue
		}
		e.lease.ttl, e.lease.grace = max(e.lease.ttl, tuning.LeaseTTL), cmp.Or(tuning.StepDownGrace, e.lease.grace)
		if e.lease.stepDown = cmp.Or(tuning.BrokerHealthStepDown.After, e.lease.stepDown); tuning.BrokerHealthStepDown.Off {
			e.lease.stepDown = 0
		}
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
	e := sender.endpoint
	r.bindings = append(r.bindings, &binding{
		id: entry.ID, index: len(r.bindings), destination: e.traits.Identity, target: sender.target, address: template,
		timeout: cmp.Or(r.policy.SendTimeout, sender.target.Timeout, defaultSendTimeout), place: markOf(b.salt, cmp.Or(sender.target.Place, e.traits.Place)),
	})
	r.spec.Bindings = append(r.spec.Bindings, bindingSpec{*entry, *sender.Sender, e.settings})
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
