package dataplane

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// defaultStepDown is how long an owner may be cut off from a peer before it offers its lease to a member that is not.
	defaultStepDown = 3 * time.Second
	probeInterval   = time.Second
	probeTimeout    = 3 * time.Second
	fitnessCheck    = 250 * time.Millisecond
)

// leaseTerms say what lease an endpoint needs, if any.
type leaseTerms struct {
	key        string
	ttl, grace time.Duration
	// stepDown is zero for never.
	stepDown time.Duration
}

// leaseGroup is the sessions that routes tie together.
type leaseGroup struct {
	keys []string
	ttl  time.Duration
	// peers are the sessions that its owner must be able to connect, each with the time that it may be down.
	peers map[*session]time.Duration
}

// probe is a standby's last try at an ailing group's peers. Plane.mu guards it.
type probe struct {
	running, reached bool
	endedAt          time.Duration
}

func (p *Plane) declare(now time.Duration) {
	stance := Stance{
		Shares: slices.ContainsFunc(p.running.plan.endpoints, func(e *endpoint) bool { return e.adoptable }),
		Away:   p.paused,
	}
	for _, s := range p.sessions {
		stance.Away = stance.Away && s.gateState().parked
	}
	probes := p.probes
	p.probes = map[string]*probe{}
	for _, g := range p.leaseGroups() {
		if !p.paused {
			stance.Bids = append(stance.Bids, Bid{Keys: g.keys, TTL: g.ttl, Fitness: p.fitness(g, probes, now)})
		}
	}
	if !reflect.DeepEqual(stance, p.stance) {
		p.stance = stance
		p.options.Ownership.Declare(stance)
	}
}

func (p *Plane) leaseGroups() []*leaseGroup {
	byKey := map[string]*leaseGroup{}
	groupOf := func(terms leaseTerms) *leaseGroup {
		g := byKey[terms.key]
		if g == nil {
			g = &leaseGroup{keys: []string{terms.key}, peers: map[*session]time.Duration{}}
			byKey[terms.key] = g
		}
		g.ttl = max(g.ttl, terms.ttl)
		return g
	}
	for _, s := range p.sessions {
		e, _ := s.state()
		if e.lease.key == "" || e.adoptedFrom != "" || p.othersToEnd(e) {
			continue
		}
		g := groupOf(e.lease)
		g.peers[s] = e.lease.stepDown
		for _, destination := range s.intake.destinations() {
			d, _ := destination.state()
			if d.lease.key == "" {
				g.peers[destination] = e.lease.stepDown
			} else if other := groupOf(d.lease); other != g {
				g.keys, g.ttl = append(g.keys, other.keys...), max(g.ttl, other.ttl)
				maps.Copy(g.peers, other.peers)
				for _, key := range other.keys {
					byKey[key] = g
				}
			}
		}
	}
	var groups []*leaseGroup
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if g := byKey[key]; key == slices.Min(g.keys) {
			slices.Sort(g.keys)
			groups = append(groups, g)
		}
	}
	return groups
}

func (in *intake) destinations() (sessions []*session) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, l := range in.lanes {
		sessions = append(sessions, l.destinations...)
	}
	return sessions
}

func (p *Plane) fitness(g *leaseGroup, probes map[string]*probe, now time.Duration) Fitness {
	l := p.leases[g.keys[0]]
	if l.Holder == p.options.MemberID {
		for s, patience := range g.peers {
			if _, state := s.state(); !state.connected && patience > 0 {
				if now-state.since >= patience {
					return Unfit
				}
				p.lookAgain.Reset(fitnessCheck)
			}
		}
		return FitnessUnknown
	}
	if !l.Ailing {
		return FitnessUnknown
	}
	name := strings.Join(g.keys, "\n")
	last := cmp.Or(probes[name], new(probe))
	if p.probes[name] = last; !last.running && (last.endedAt == 0 || now-last.endedAt >= probeInterval) {
		last.running = true
		p.background.Go(func() { p.probe(g, last) })
	}
	p.lookAgain.Reset(fitnessCheck)
	if last.reached {
		return Fit
	}
	return FitnessUnknown
}

func (p *Plane) probe(g *leaseGroup, result *probe) {
	ctx, cancel := context.WithTimeout(p.life, probeTimeout)
	defer cancel()
	reached := true
	for s := range g.peers {
		e, state := s.state()
		if prober, can := e.Endpoint.(Prober); e.lease.key == "" {
			reached = reached && state.connected
		} else if can {
			reached = reached && prober.Probe(ctx) == nil
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	*result = probe{reached: reached, endedAt: uptime()}
	p.poke.raise()
}

// soleOwner is the Ownership of a plane with no cohort: it holds whatever it bids for.
type soleOwner struct {
	member  string
	changed signal

	mu     sync.Mutex
	tokens uint64
	leases map[string]Lease
}

func (o *soleOwner) Declare(stance Stance) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, bid := range stance.Bids {
		for _, key := range bid.Keys {
			if _, held := o.leases[key]; !held {
				o.tokens = max(o.tokens+1, uint64(time.Now().UnixNano())) // so that they grow across restarts too
				o.leases[key] = Lease{Key: key, Holder: o.member, Token: o.tokens}
				o.changed.raise()
			}
		}
	}
}

func (o *soleOwner) Leases() []Lease {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.leases))
}

func (o *soleOwner) Release(key string, _ uint64, _ bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.leases, key)
}

func (*soleOwner) ValidUntil(string, uint64) time.Time { return time.Now().Add(time.Hour) }
func (*soleOwner) IsFinished(string) bool              { return false }
func (*soleOwner) Strays() []string                    { return nil }
func (*soleOwner) Sweep(string)                        {}
func (*soleOwner) HasQuorum() bool                     { return true }
func (o *soleOwner) Changed() <-chan struct{}          { return o.changed }
