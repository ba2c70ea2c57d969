package dataplane

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// The outbox is a transport like any other to the runtime: each queue has a
// writer, which every member runs, and a reader, which needs the queue's lease.
const outboxTransport = "outbox"

const (
	defaultRemember = time.Hour
	// A queue that no route drains is dead-lettered once it has been seen so twice, this far apart.
	orphanInterval = 2 * time.Second
)

// splitAtOutbox has a shared_outbox route store what it would have sent, adds the routes that send it, and returns their sources.
func (b *builder) splitAtOutbox(path string, r *route) (readers []*endpoint) {
	if r.spec.Route.DeliveryMode != config.SharedOutbox {
		return nil
	}
	if strings.Contains(r.id, queueSeparator) {
		b.fail(path+".id", "the id of a shared_outbox route cannot hold %q", queueSeparator)
	}
	store := b.plan.config.Stores.Outbox
	r.spec.Limits = QueueLimits{Depth: r.policy.MaxOutboxDepth, TotalBytes: store.MaxBytes, Remember: defaultRemember}
	if store.Options.Retention != nil {
		r.spec.Limits.Remember = *store.Options.Retention
	}
	for _, storing := range r.bindings {
		queue, sending, drain := QueueName(r.id, storing.id), *storing, *r
		writer := outboxEndpoint(&queueWriter{store: b.options.Outbox, queue: queue}, "writer", queue)
		reader := readerEndpoint(b.options.Outbox, queue)
		sending.index, sending.marksResend = 0, true
		drain.id, drain.source, drain.drains, drain.onlyBinding = queue, reader.traits.Identity, true, sending.id
		drain.steps, drain.resolve, drain.bindings = nil, firstBinding, []*binding{&sending}
		storing.destination, storing.stores = writer.traits.Identity, true

		b.plan.routes, b.plan.endpoints = append(b.plan.routes, &drain), append(b.plan.endpoints, writer, reader)
		b.identities[writer.traits.Identity], b.identities[reader.traits.Identity] = writer, reader
		readers = append(readers, reader)
	}
	r.stores = true
	return readers
}

func outboxEndpoint(built Endpoint, part, queue string) *endpoint {
	return &endpoint{
		Endpoint: built, name: "outbox " + queue, traits: traitsOf(built, outboxTransport, part+" "+queue),
		settings: endpointSettings{Transport: outboxTransport}, lease: leaseTerms{grace: defaultGrace},
	}
}

func readerEndpoint(store Outbox, queue string) *endpoint {
	e := outboxEndpoint(&queueReader{store: store, queue: queue}, "reader", queue)
	e.lease.key, e.lease.stepDown = e.name, defaultStepDown
	e.addFeed(Subscription{Key: queue, QoS: 1}, queue)
	return e
}

// outboxSide is the half of Endpoint that only a config's entries use.
type outboxSide struct{}

func (outboxSide) Subscriptions(*config.Receiver) ([]Subscription, error) { return nil, nil }
func (outboxSide) Target(*config.Sender) (Target, error)                  { return Target{}, nil }

// orphanage tracks the queues that hold records and have no route, as a revert can leave them.
type orphanage struct {
	suspected map[string]bool
	// orphans holds, for each, a route with no binding, which dead-letters whatever it is given.
	orphans map[string]*route
}

func (p *Plane) backlogs() []Backlog {
	if p.options.Outbox == nil {
		return nil
	}
	return p.options.Outbox.Backlogs()
}

func (p *Plane) findOrphans() {
	backlogs := p.backlogs()
	current := len(backlogs) > 0 && (p.options.UpToDate == nil || p.options.UpToDate())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopping {
		return
	}
	found := orphanage{map[string]bool{}, map[string]*route{}}
	for _, b := range backlogs {
		queue := b.Queue
		if !current || p.standing != Final || p.running.routes[queue] != nil {
			continue
		}
		// A removed route drains its queue for as long as it can.
		if p.orphans[queue] != nil {
			found.orphans[queue] = p.orphans[queue]
		} else if p.sessions[readerEndpoint(nil, queue).traits.Identity] == nil {
			if found.suspected[queue] = true; p.suspected[queue] {
				r := &route{id: queue, drains: true, policy: config.Policy{MaxInFlight: maxReadAhead}}
				r.name, r.onlyBinding = splitQueueName(queue)
				found.orphans[queue] = r
			}
		}
	}
	changed := !maps.Equal(found.orphans, p.orphans)
	if p.orphanage = found; changed {
		p.apply()
		p.poke.raise()
	}
}

func (p *Plane) addOrphans() {
	for _, queue := range slices.Sorted(maps.Keys(p.orphans)) {
		p.running.add(readerEndpoint(p.options.Outbox, queue))
	}
}
