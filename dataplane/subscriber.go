package dataplane

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"
)

const (
	// A filter is drained once its peer has been silent on it for drainQuiet
	// with room to send, or for drainLimit while other traffic fills the window.
	drainQuiet = 500 * time.Millisecond
	drainLimit = 30 * time.Second
	drainCheck = 250 * time.Millisecond
	// subscribeRetry is the wait before asking again for a refused subscription.
	subscribeRetry = 2 * time.Second
)

// wish is what the config wants of a feed at its peer. Zero leaves it as it is.
type wish int

const (
	// wishLater subscribes once the feed's destinations are up.
	wishLater wish = iota + 1
	wishActive
	wishGone
)

// subscription is a feed's state at its peer.
type subscription struct {
	wish wish
	// installed is true when the peer may hold the subscription, even with no connection.
	installed bool
	// active is true when this connection has confirmed it.
	active  bool
	refusal error
	// heardAt is the time of the last arrival, or of the first unsubscribe.
	heardAt      time.Duration
	unsubscribed bool
	drained      bool
}

func (f *feed) setWish(w wish) (changed bool) {
	if f.wish == w {
		return false
	}
	f.wish, f.unsubscribed, f.drained, f.refusal = w, false, false, nil
	return true
}

func (f *feed) setSubscription(sub Subscription) (changed bool) {
	changed = !sameSubscription(f.sub, sub)
	if f.sub = sub; changed {
		f.active, f.refusal = false, nil
	}
	return changed
}

func sameSubscription(a, b Subscription) bool {
	return a.QoS == b.QoS && reflect.DeepEqual(a.Settings, b.Settings)
}

// followWishes keeps a connection's subscriptions in line with the feeds, until the context ends.
func (s *session) followWishes(ctx context.Context, conn Conn) {
	for ctx.Err() == nil {
		// Adding first means that a replaced filter leaves no gap.
		retry := s.subscribe(ctx, conn)
		switch draining := s.unsubscribe(ctx, conn); {
		case draining:
			sleep(ctx, drainCheck, s.intake.resubscribe)
		case retry:
			sleep(ctx, subscribeRetry, s.intake.resubscribe)
		default:
			select {
			case <-s.intake.resubscribe:
			case <-ctx.Done():
			}
		}
	}
	s.intake.mu.Lock()
	defer s.intake.mu.Unlock()
	for _, f := range s.intake.feeds {
		f.active, f.refusal = false, nil
	}
}

func (s *session) subscribe(ctx context.Context, conn Conn) (retry bool) {
	in := &s.intake
	var feeds []*feed
	var subs []Subscription
	in.mu.Lock()
	for _, f := range in.feeds {
		if f.wish == wishActive && !f.active {
			f.installed = true
			feeds, subs = append(feeds, f), append(subs, f.sub)
		}
	}
	in.mu.Unlock()
	if len(subs) == 0 {
		return false
	}
	// Recorded first: after a crash nobody else could tell what the peer holds.
	var results []error
	unrecorded := s.plane.ledger.flushFor(s.identity, subs)
	if unrecorded == nil {
		results = conn.Subscribe(ctx, subs)
	}
	if ctx.Err() != nil {
		return false
	}
	defer s.plane.poke.raise()
	in.mu.Lock()
	defer in.mu.Unlock()
	for i, f := range feeds {
		err := unrecorded
		if err == nil {
			err = results[i]
		}
		if err == nil {
			f.active, f.refusal = sameSubscription(f.sub, subs[i]), nil
			continue
		}
		if f.refusal == nil {
			s.log().Warn("cannot subscribe", "event", "subscribe_failed", "filter", f.sub.Key, "error", err)
		}
		f.refusal, retry = fmt.Errorf("subscribe to %q: %w", f.sub.Key, err), true
	}
	return retry
}

// unsubscribe ends the feeds that are gone. A peer goes on sending their
// backlog, so it repeats the request as a barrier until they fall silent.
func (s *session) unsubscribe(ctx context.Context, conn Conn) (draining bool) {
	in := &s.intake
	var feeds []*feed
	var keys []string
	in.mu.Lock()
	asked := uptime()
	for _, f := range in.feeds {
		if f.wish == wishGone && f.installed && !f.drained {
			f.active = false
			feeds, keys = append(feeds, f), append(keys, f.sub.Key)
		}
	}
	roomy := !in.declining && (in.traits.ReceiveWindow == 0 || in.oldestUnsettled(asked) < drainQuiet && 2*in.unsettled < in.traits.ReceiveWindow)
	in.mu.Unlock()
	if len(keys) == 0 {
		return false
	}
	if err := conn.Unsubscribe(ctx, keys); err != nil && !errors.Is(err, ErrDenied) {
		return true
	}
	defer s.plane.poke.raise()
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range feeds {
		switch quiet := asked - f.heardAt; {
		case f.wish != wishGone:
		case !f.unsubscribed:
			f.unsubscribed, f.heardAt, draining = true, uptime(), true
		case roomy && quiet >= drainQuiet || quiet >= drainLimit:
			f.drained = true
		default:
			draining = true
		}
	}
	return draining
}

// oldestUnsettled is the age of the oldest message that a route holds.
func (in *intake) oldestUnsettled(now time.Duration) (age time.Duration) {
	for _, f := range in.feeds {
		if d := f.deliveries.head; d != nil {
			age = max(age, now-d.arrival.at)
		}
	}
	return age
}
