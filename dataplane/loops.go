package dataplane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// loopFinder follows sketches of topics through a plan, looking for a ring on
// which some protocol cannot carry the trail.
type loopFinder struct {
	*builder
	// readers holds the routes that read each place.
	readers map[string][]*route
	seen    map[loopStep]bool
	path    []*route
}

type loopStep struct {
	route  *route
	sketch string
	lap    int
}

// freeLaps is how often a ring may narrow the topic to suit its filters. One
// that takes a level off each time round could do so for ever, yet ends every message.
const freeLaps = 2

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
		if clear(f.seen); !r.drains && f.enter(r, anyTail) {
			return
		}
	}
}

// enter tries a sketch on each of a route's filters.
func (f *loopFinder) enter(r *route, sketch string) (refused bool) {
	var ring []*route
	lap := 0
	for i, passed := range f.path {
		if passed == r {
			ring, lap = f.path[i:], lap+1
		}
	}
	if lap > 0 && !f.losesTrail(ring) {
		return false
	}
	if lap == freeLaps {
		sketch = pinCaptures.Replace(sketch)
	}
	for _, sub := range r.subs {
		filter, known := sub.Filter.(sketcher)
		if !known {
			continue
		}
		switch topic, fits := filter.narrow(sketch); {
		case !fits || f.seen[loopStep{r, topic, lap}] || !filter.Match(topic):
		case lap == freeLaps:
			f.refuse(ring)
			return true
		default:
			f.seen[loopStep{r, topic, lap}] = true
			if f.leave(r, topic, filter) {
				return true
			}
		}
	}
	return false
}

// leave follows a sketch to the readers of each of a route's destinations.
func (f *loopFinder) leave(r *route, sketch string, filter Filter) (refused bool) {
	f.path = append(f.path, r)
	defer func() { f.path = f.path[:len(f.path)-1] }()
	for i, b := range r.bindings {
		m := &Message{Topic: sketch}
		for _, part := range b.address {
			m.Headers = append(m.Headers, Header{part.text, anyValue})
		}
		next, err := b.address.render(m, filter)
		if err == nil && slices.ContainsFunc(f.readers[f.destination(r, i).Place], func(reader *route) bool { return f.enter(reader, next) }) {
			return true
		}
	}
	return false
}

func (f *loopFinder) destination(r *route, binding int) Traits {
	return f.senders[r.spec.Bindings[binding].Sender.ID].endpoint.traits
}

func (f *loopFinder) losesTrail(ring []*route) bool {
	for i, r := range ring {
		source, next := f.identities[r.source].traits, f.identities[ring[(i+1)%len(ring)].source].traits
		for j := range r.bindings {
			if destination := f.destination(r, j); source.Headerless || destination.Headerless && destination.Place == next.Place {
				return true
			}
		}
	}
	return false
}

func (f *loopFinder) refuse(ring []*route) {
	var names []string
	for _, r := range ring {
		names = append(names, r.name)
	}
	index := slices.IndexFunc(f.plan.config.Routes, func(r config.Route) bool { return r.ID == names[0] })
	f.fail(fmt.Sprintf("routes[%d]", index), "messages could go round %s for ever, over a protocol with no headers to tell them by: "+
		"make the addresses and filters disjoint, or use MQTT 5", strings.Join(append(names, names[0]), " -> "))
}
