package dataplane

import (
	"errors"
	"slices"
)

// Outcome is what a route makes of a message, if its destinations accept what they are sent.
type Outcome struct {
	Sends []Send
	// Failure is the first, if any. Dropped says that it is not dead-lettered.
	Failure *Failure
	Dropped bool
}

// Send is a message as a binding would get it.
type Send struct {
	Binding, Address string
	Message          *Message
}

// RoutesFor names the routes whose receivers take a topic.
func (p *Plan) RoutesFor(topic string) (ids []string) {
	takes := func(sub Subscription) bool { return sub.Filter == nil || sub.Filter.Match(topic) }
	for _, r := range p.routes {
		if !r.drains && slices.ContainsFunc(r.subs, takes) {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// Try takes a message through a route's processors, resolver and addresses, and sends nothing.
func (p *Plan) Try(routeID string, m Message) (Outcome, error) {
	at := slices.IndexFunc(p.routes, func(r *route) bool { return r.id == routeID && !r.drains })
	if at < 0 {
		return Outcome{}, ErrUnknownRoute
	}
	r, d := p.routes[at], &delivery{arrival: &Arrival{Message: m}, feed: &feed{}}
	var outcome Outcome
	fail := func(failure *Failure) {
		if outcome.Failure == nil {
			outcome.Failure, outcome.Dropped = failure, failure.Category == CategoryLooped || r.drops(failure)
		}
	}
	prepared, bindings, err := r.prepare(d)
	defer d.work.tell(ErrNoOutcome)
	if failure, failed := err.(*Failure); failed { //nolint:errorlint // prepare unwraps
		fail(failure)
	} else if err != nil {
		return outcome, errors.Join(errors.New("the route would hold the message back"), err)
	}
	for _, b := range bindings {
		sending := *b
		sending.stores = false // as when it leaves the outbox
		if address, failure := sending.addressFor(prepared, d); failure != nil {
			fail(failure)
		} else {
			outcome.Sends = append(outcome.Sends, Send{b.id, address, prepared})
		}
	}
	return outcome, nil
}
