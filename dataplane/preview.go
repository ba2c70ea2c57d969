package dataplane

import "slices"

// Effect is what a swap does to a connection.
type Effect string

// The effects of a swap. A connection that it leaves alone has none.
const (
	Connects     Effect = "connects"
	Reconnects   Effect = "reconnects"
	Disconnects  Effect = "disconnects"
	Resubscribes Effect = "resubscribes"
)

// Preview says, by the name of each connection, what a swap from the last final
// plan to next would do. It changes nothing.
func (p *Plane) Preview(next *Plan) map[string]Effect {
	p.mu.Lock()
	base := p.base.plan
	p.mu.Unlock()
	if base == nil {
		return nil
	}
	outgoing := make(map[string]*endpoint, len(base.endpoints))
	for _, e := range base.connections() {
		outgoing[e.traits.Identity] = e
	}
	effects := map[string]Effect{}
	for _, e := range next.connections() {
		old := outgoing[e.traits.Identity]
		delete(outgoing, e.traits.Identity)
		switch {
		case old == nil:
			effects[e.name] = Connects
		case !old.sameSettings(e):
			effects[e.name] = Reconnects
		case !old.sameFeeds(e):
			effects[e.name] = Resubscribes
		}
	}
	for _, old := range outgoing {
		// To an operator, a session that keeps its name under a new identity is the same one.
		if effects[old.name] == Connects {
			effects[old.name] = Reconnects
		} else {
			effects[old.name] = Disconnects
		}
	}
	return effects
}

// connections leaves out the outbox's queues, which are endpoints only to the runtime.
func (p *Plan) connections() []*endpoint {
	return slices.DeleteFunc(slices.Clone(p.endpoints), func(e *endpoint) bool { return e.settings.Transport == outboxTransport })
}

func (e *endpoint) sameFeeds(other *endpoint) bool {
	subs := make(map[string]Subscription, len(e.feeds))
	for _, f := range e.feeds {
		subs[f.sub.Key] = f.sub
	}
	return len(e.feeds) == len(other.feeds) && !slices.ContainsFunc(other.feeds, func(f *feedPlan) bool {
		sub, kept := subs[f.sub.Key]
		return !kept || !sameSubscription(sub, f.sub)
	})
}
