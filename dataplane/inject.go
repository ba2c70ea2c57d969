package dataplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Injection is a message that an operator hands to a route.
type Injection struct {
	RouteID string
	// BindingID, if set, is the only binding that gets the message.
	BindingID string
	// Message loses its reserved headers unless Trusted is set, as for a redrive.
	Message Message
	Trusted bool
}

// Errors of Inject.
var (
	ErrUnknownRoute   = errors.New("route not found")
	ErrUnknownBinding = errors.New("route or binding not found")
	// ErrPaused is the answer between Pause and Resume.
	ErrPaused = errors.New("the bridge is stopped on this member")
)

// Elsewhere says that only another member can deliver, since it holds the destination's lease.
type Elsewhere struct {
	// Owner is empty while nobody does.
	Owner string
}

func (e *Elsewhere) Error() string {
	return fmt.Sprintf("the destination is exclusive, and its owner is %q", e.Owner)
}

// injection is an injected arrival's way back to its caller. Its intake's mutex guards outcome.
type injection struct {
	bindingID string
	trusted   bool
	outcome   error
	settled   chan struct{}
}

func (i *injection) Settle(error) { close(i.settled) }

func (a *Arrival) injection() *injection {
	if a.origin == nil {
		return nil
	}
	return a.origin.injection
}

// Inject returns nil once the route has delivered the message or put it in the
// outbox, and a *Failure if it settled it otherwise. After the context's error, the outcome is unknown.
func (p *Plane) Inject(ctx context.Context, i Injection) error {
	injected := &injection{bindingID: i.BindingID, trusted: i.Trusted, outcome: failNoRoute, settled: make(chan struct{})}
	a := &Arrival{Message: i.Message, Settler: injected}
	a.Topic, a.origin, a.unrepeatable = cmp.Or(a.Topic, a.Subject), &origin{injection: injected}, true
	in, err := p.place(a, i)
	for errors.Is(err, errMoving) && sleep(ctx, pollTick, nil) {
		in, err = p.place(a, i)
	}
	if err != nil {
		return err
	}
	select {
	case <-injected.settled:
		return injected.outcome
	case <-ctx.Done():
		in.takeBack(a)
		return context.Cause(ctx)
	}
}

var errMoving = errors.New("the route is being changed")

func (p *Plane) place(a *Arrival, i Injection) (*intake, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.running.routes[i.RouteID]
	switch {
	case p.paused || p.stopping:
		return nil, ErrPaused
	case r == nil || r.drains:
		return nil, ErrUnknownRoute
	case i.BindingID != "" && r.binding(i.BindingID) == nil:
		return nil, ErrUnknownBinding
	}
	for _, b := range r.bindings {
		if e := p.running.identities[b.destination]; p.standby(e) && (i.BindingID == "" || i.BindingID == b.id) {
			return nil, &Elsewhere{Owner: p.leases[e.lease.key].Holder}
		}
	}
	in := &p.sessions[r.source].intake
	in.mu.Lock()
	defer in.unlock()
	at := slices.IndexFunc(in.feeds, func(f *feed) bool { return f.planned && hasRoute(f.lanes, r.id) })
	if in.paused || at < 0 {
		return nil, errMoving
	}

	in.arrivals++
	a.at, a.number, a.position, a.size, a.holds = uptime(), in.arrivals, in.position, a.footprint(), 1
	in.unsettled, in.unrepeatable, in.bytes = in.unsettled+1, in.unrepeatable+1, in.bytes+a.size
	l := laneOf(in.feeds[at].lanes, r.id)
	l.received()
	l.offer(a, in.feeds[at], nil, a.at)
	in.release(a)
	return in, nil
}

// takeBack keeps a message that its caller has given up on from being sent long afterwards.
func (in *intake) takeBack(a *Arrival) {
	in.mu.Lock()
	defer in.unlock()
	for _, f := range in.feeds {
		for d := f.deliveries.head; d != nil && !f.draining; d = d.next {
			if d.arrival == a {
				d.lane.withdraw(d, true)
				d.lane.remove(d)
				tidy([]*delivery{d})
				in.release(a)
				return
			}
		}
	}
}
