package dataplane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// loopFinder follows sketches of topics through a plan, looking for a ring on
// which some protocol cannot carry the trail.
type loopFinder struct {
	*builder
	// taps holds the subscriptions that draw on each place.
	taps map[string][]*tap
	seen map[loopStep]bool
	path []*route
}

// tap is one way into a route.
type tap struct {
	route  *route
	filter sketcher
}

type loopStep struct {
	tap    *tap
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
	f := loopFinder{builder: b, taps: map[string][]*tap{}, seen: map[loopStep]bool{}}
	var all []*tap
	for _, r := range b.plan.routes {
		for _, sub := range r.subs {
			draw := sub.Draws
			if draw.Place == "" {
				draw = Draw{b.identities[r.source].traits.Place, sub.Filter}
			}
			if filter, known := draw.Addresses.(sketcher); known && draw.Place != "" {
				t := &tap{r, filter}
				all, f.taps[draw.Place] = append(all, t), append(f.taps[draw.Place], t)
			}
		}
	}
	for _, t := range all {
		if clear(f.seen); f.enter(t, anyTail) {
			return
		}
	}
}

// enter tries a sketch on a tap's filter.
func (f *loopFinder) enter(t *tap, sketch string) (refused bool) {
	var ring []*route
	lap := 0
	for i, passed := range f.path {
		if passed == t.route {
			ring, lap = f.path[i:], lap+1
		}
	}
	if lap > 0 && !f.losesTrail(ring) {
		return false
	}
	if lap == freeLaps {
		sketch = pinCaptures.Replace(sketch)
	}
	switch topic, fits := t.filter.narrow(sketch); {
	case !fits || f.seen[loopStep{t, topic, lap}] || !t.filter.Match(topic):
		return false
	case lap == freeLaps:
		f.refuse(ring)
		return true
	default:
		f.seen[loopStep{t, topic, lap}] = true
		return f.leave(t.route, topic, t.filter)
	}
}

// leave follows a sketch to the taps of each of a route's destinations.
func (f *loopFinder) leave(r *route, sketch string, filter Filter) (refused bool) {
	f.path = append(f.path, r)
	defer func() { f.path = f.path[:len(f.path)-1] }()
	for i, b := range r.bindings {
		m := &Message{Topic: sketch}
		for _, part := range b.address {
			m.Headers = append(m.Headers, Header{part.text, anyValue})
		}
		next, err := b.address.render(m, filter)
		place := cmp.Or(f.sender(r, i).target.Place, f.sender(r, i).endpoint.traits.Place)
		if err == nil && slices.ContainsFunc(f.taps[place], func(t *tap) bool { return f.enter(t, next) }) {
			return true
		}
	}
	return false
}

func (f *loopFinder) sender(r *route, binding int) *builtSender {
	return f.senders[r.spec.Bindings[binding].Sender.ID]
}

func (f *loopFinder) losesTrail(ring []*route) bool {
	for i, r := range ring {
		source, next := f.identities[r.source].traits, f.identities[ring[(i+1)%len(ring)].source].traits
		for j := range r.bindings {
			if destination := f.sender(r, j).endpoint.traits; source.Headerless || destination.Headerless && destination.Place == next.Place {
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
