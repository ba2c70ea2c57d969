package dataplane

import (
	"maps"
	"slices"
)

// generation is a plan in use. Its routes are shared with earlier plans wherever they are the same.
type generation struct {
	plan   *Plan
	routes map[string]*route
	// endpoints are the plan's, and then those that this member has taken on beside them.
	endpoints  []*endpoint
	identities map[string]*endpoint
}

// generationOf indexes a plan, keeping each route that is already running as it is.
func (p *Plane) generationOf(plan *Plan) generation {
	if plan == p.running.plan {
		return p.running
	}
	if plan == p.base.plan {
		return p.base
	}
	g := generation{plan: plan, routes: make(map[string]*route, len(plan.routes))}
	for _, r := range plan.routes {
		if g.routes[r.id] = r; r.sameAs(p.base.routes[r.id]) {
			g.routes[r.id] = p.base.routes[r.id]
		}
	}
	return g
}

// extend lists a generation's endpoints, with those of adopted members.
func (p *Plane) extend(g *generation) {
	if g.plan == nil {
		return
	}
	g.endpoints, g.identities = nil, make(map[string]*endpoint, len(g.plan.endpoints))
	for _, e := range g.plan.endpoints {
		g.add(e)
	}
	for _, member := range slices.Sorted(maps.Keys(p.adopted)) {
		for _, e := range g.plan.endpoints {
			if a := p.adopted[member]; e.adoptable && !a.ending {
				g.add(p.standIn(e, member, a.key))
			}
		}
	}
}

func (g *generation) add(e *endpoint) {
	if e != nil && g.identities[e.traits.Identity] == nil {
		g.endpoints, g.identities[e.traits.Identity] = append(g.endpoints, e), e
	}
}

// standIn builds another member's version of an endpoint. It only receives:
// its messages take this member's routes, and leave by this member's connections.
func (p *Plane) standIn(own *endpoint, member, leaseKey string) *endpoint {
	spec := own.spec
	spec.MemberID = member
	built, err := p.options.Plugins.transports[own.settings.Transport].Build(spec)
	if err != nil {
		p.log.Error("cannot adopt a session", "session", own.name, "adopted", member, "error", err)
		return nil
	}
	e := *own
	e.Endpoint, e.traits = built, traitsOf(built, own.settings.Transport, own.entry)
	e.name, e.adoptable, e.adoptedFrom = own.name+" of "+member, false, member
	e.lease = leaseTerms{key: leaseKey, grace: defaultGrace}
	return &e
}
