package dataplane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// loopFinder follows example topics through a plan, looking for a ring on
// which some protocol cannot carry the trail.
type loopFinder struct {
	*builder
	// readers holds the routes that read each place.
	readers map[string][]*route
	seen    map[loopStep]bool
	path    []*route
}

type loopStep struct {
	route *route
	topic string
}

func (b *builder) refuseUnstoppableLoops() {
	if !slices.ContainsFunc(b.plan.endpoints, func(e *endpoint) bool { return e.traits.Headerless && e.traits.Place != "" }) {
		return
	}
	f := loopFinder{builder: b, readers: map[string][]*route{}, seen: map[loopStep]bool{}}
	for _, r := range b.plan.routes {
		if place := b.identities[r.source].traits.Place; place != "" {
			f.readers[place] = append(f.readers[place], r)
		}
	}
	for _, r := range b.plan.routes {
		for _, sub := range r.subs {
			if sub.Example != "" && !r.drains && f.follow(r, sub.Example) {
				return
			}
		}
	}
}

func (f *loopFinder) follow(r *route, topic string) (refused bool) {
	filter := r.matchingFilter(topic)
	if filter == nil {
		return false
	}
	if at := slices.Index(f.path, r); at >= 0 {
		return f.judgeRing(f.path[at:])
	}
	if f.seen[loopStep{r, topic}] || len(f.path) == maxHops {
		return false
	}
	f.seen[loopStep{r, topic}], f.path = true, append(f.path, r)
	defer func() { f.path = f.path[:len(f.path)-1] }()
	for i, b := range r.bindings {
		m := &Message{Topic: topic}
		for _, part := range b.address {
			m.Headers = append(m.Headers, Header{part.text, sampleValue})
		}
		next, err := b.address.render(m, filter)
		if err != nil {
			continue
		}
		for _, reader := range f.readers[f.destination(r, i).Place] {
			if f.follow(reader, next) {
				return true
			}
		}
	}
	return false
}

func (f *loopFinder) destination(r *route, binding int) Traits {
	return f.senders[r.spec.Bindings[binding].Sender.ID].endpoint.traits
}

func (f *loopFinder) judgeRing(ring []*route) (refused bool) {
	var names []string
	for i, r := range ring {
		names = append(names, r.name)
		source, next := f.identities[r.source].traits, f.identities[ring[(i+1)%len(ring)].source].traits
		refused = refused || source.Headerless
		for j := range r.bindings {
			destination := f.destination(r, j)
			refused = refused || destination.Headerless && destination.Place == next.Place
		}
	}
	if refused {
		index := slices.IndexFunc(f.plan.config.Routes, func(r config.Route) bool { return r.ID == names[0] })
		f.fail(fmt.Sprintf("routes[%d]", index), "messages would go round %s for ever, over a protocol with no headers to tell them by: "+
			"make the addresses and filters disjoint, or use MQTT 5", strings.Join(append(names, names[0]), " -> "))
	}
	return refused
}
