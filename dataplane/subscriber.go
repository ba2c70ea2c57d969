package dataplane

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
)

const (
	// A filter is drained once its peer, with room to send, has been silent on it
	// for drainQuiet, or has sent only other filters' messages for drainLimit.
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
	// heardAt is the time of the last arrival.
	heardAt time.Duration
	drain   drainWatch
	drained bool
}

// drainWatch is the evidence so far that a dropped filter's backlog has all come.
type drainWatch struct {
	lookedAt          time.Duration
	arrivals, emptied uint64
	// idle and bypassed add up the time towards drainQuiet and drainLimit.
	idle, bypassed time.Duration
}

func (f *feed) setWish(w wish) (changed bool) {
	if f.wish == w {
		return false
	}
	f.wish, f.drain, f.drained, f.refusal = w, drainWatch{}, false, nil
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
		f.active, f.refusal, f.drain = false, nil, drainWatch{}
	}
}

func (s *session) subscribe(ctx context.Context, conn Conn) (retry bool) {
	if s.inDoubt() {
		return true
	}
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
	for _, f := range in.feeds {
		if f.wish == wishGone && f.installed && !f.drained {
			f.active = false
			feeds, keys = append(feeds, f), append(keys, f.sub.Key)
		}
	}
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
	ending := !slices.ContainsFunc(in.feeds, func(f *feed) bool { return f.planned })
	for _, f := range feeds {
		if f.wish == wishGone {
			f.drained = in.watchDrain(f, ending)
			draining = draining || !f.drained
		}
	}
	return draining
}

// watchDrain takes one look, just after a barrier. A peer that waits for our
// acks is silent too, so only time in which it could have sent counts. Ending
// the session discards whatever it still has, so that needs all of it silent.
func (in *intake) watchDrain(f *feed, ending bool) (drained bool) {
	now, last := uptime(), f.drain
	w := drainWatch{lookedAt: now, arrivals: in.arrivals, emptied: in.emptied}
	heardAt, roomy := f.heardAt, in.unsettled == 0 || in.emptied != last.emptied
	if ending {
		heardAt, roomy = in.heardAt, in.unsettled == 0 && in.emptied == last.emptied
	}
	if elapsed := now - last.lookedAt; last.lookedAt != 0 && heardAt < last.lookedAt && !in.declining && !in.paused {
		if w.bypassed = last.bypassed; in.arrivals != last.arrivals {
			w.bypassed += elapsed
		}
		if roomy {
			w.idle = last.idle + elapsed
		}
	}
	f.drain = w
	return w.idle >= drainQuiet || w.bypassed >= drainLimit
}

func (in *intake) subscribed() bool { return len(in.inactive()) == 0 }

// inactive lists the planned subscriptions that the connection has not confirmed.
func (in *intake) inactive() (keys []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range in.feeds {
		if f.planned && !f.active {
			keys = append(keys, f.sub.Key)
		}
	}
	return keys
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
