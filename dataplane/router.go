package dataplane

import (
	"bytes"
	"slices"
	"time"
)

// feed is one subscription and the lanes that its messages take.
type feed struct {
	sub        Subscription
	lanes      []*lane
	deliveries deliveryList
	// planned is true when the running plan has this subscription.
	planned bool
	// unconfirmed is true for a filter that only a trial has had.
	unconfirmed bool
	// heard is true once it has brought a message.
	heard bool

	move
	subscription
}

// router finds the feeds of an arrival.
type router struct {
	feeds []*feed
	byTag map[uint32][]*feed
	last  copies
	// strays are arrivals that no route takes, kept while the config may be
	// incomplete. The memory budget bounds them.
	strays     []*Arrival
	holdStrays bool
}

// copies remembers the last message. A broker sends a message once for each
// filter that it matches, back to back, and a route wants it once. Since each
// filter counts once in a group, two identical messages are never taken for one.
type copies struct {
	topic   string
	payload []byte
	qos     byte
	// via are the feeds that brought a copy, and entered those that took one.
	via, entered []*feed
}

func (r *router) feed(key string) *feed {
	for _, f := range r.byTag[TagOf(key)] {
		if f.sub.Key == key {
			return f
		}
	}
	return nil
}

func (r *router) addFeed(sub Subscription) *feed {
	f, tag := &feed{sub: sub}, TagOf(sub.Key)
	r.feeds, r.byTag[tag] = append(r.feeds, f), append(r.byTag[tag], f)
	return f
}

func (r *router) removeFeed(f *feed) {
	isIt, tag := func(other *feed) bool { return other == f }, TagOf(f.sub.Key)
	r.feeds = slices.DeleteFunc(r.feeds, isIt)
	if r.byTag[tag] = slices.DeleteFunc(r.byTag[tag], isIt); len(r.byTag[tag]) == 0 {
		delete(r.byTag, tag)
	}
	r.last = copies{}
}

func (f *feed) takes(topic string) bool {
	return len(f.lanes) > 0 && (f.sub.Filter == nil || f.sub.Filter.Match(topic))
}

// route hands an arrival to the feeds that brought it or, failing that, to any that match.
func (in *intake) route(a *Arrival, now time.Duration) {
	if in.paused {
		a.holds++
		in.parked = append(in.parked, a)
		return
	}
	var room [4]*feed
	via := room[:0]
	for _, tag := range a.Via {
		for _, f := range in.byTag[tag] {
			if f.heardAt = now; f.takes(a.Topic) {
				via = append(via, f)
			}
		}
	}
	switch {
	case len(via) == 0:
		in.last = copies{}
		in.routeByTopic(a, now)
	case len(in.feeds) == 1:
		in.enter(a, via[0], nil, now)
	default:
		if !in.last.includes(a, via) {
			in.last = copies{a.Topic, a.Payload, a.QoS, in.last.via[:0], in.last.entered[:0]}
		}
		for _, f := range via {
			f.heard, in.last.via = true, append(in.last.via, f)
			in.last.entered = in.enterWithHeirs(a, f, in.last.entered, now)
		}
	}
}

func (c *copies) includes(a *Arrival, via []*feed) bool {
	if a.Topic != c.topic || a.QoS != c.qos {
		return false
	}
	// One message from before a filter was added and one from after the other was dropped would look like copies.
	dropped := slices.ContainsFunc(c.via, func(f *feed) bool { return f.wish == wishGone })
	separate := func(f *feed) bool { return slices.Contains(c.via, f) || f.sub.Filter == nil || dropped && !f.heard }
	return !slices.ContainsFunc(via, separate) && bytes.Equal(a.Payload, c.payload)
}

// heir is the planned feed that takes a topic for a route, in place of a filter that the config has dropped.
func (r *router) heir(routeID, topic string) *feed {
	for _, f := range r.feeds {
		if f.planned && f.wish == wishActive && hasRoute(f.lanes, routeID) && f.sub.Filter != nil && f.sub.Filter.Match(topic) {
			return f
		}
	}
	return nil
}

// enterWithHeirs lets the running version of a route go before the one that a dropped filter keeps.
func (in *intake) enterWithHeirs(a *Arrival, f *feed, entered []*feed, now time.Duration) []*feed {
	if !f.planned {
		for _, l := range f.lanes {
			if heir := in.heir(l.route.id, a.Topic); heir != nil {
				in.enter(a, heir, entered, now)
				entered = append(entered, heir)
			}
		}
	}
	in.enter(a, f, entered, now)
	return append(entered, f)
}

func (in *intake) routeByTopic(a *Arrival, now time.Duration) {
	var room [4]*feed
	taken := room[:0]
	for _, f := range in.feeds {
		if f.sub.Filter != nil && f.takes(a.Topic) {
			f.heardAt = now
			taken = in.enterWithHeirs(a, f, taken, now)
		}
	}
	switch {
	case len(taken) > 0:
	case in.holdStrays:
		a.holds++
		in.strays = append(in.strays, a)
	default:
		in.bury(burial{arrival: a, failure: failNoRoute})
	}
}

// enter offers an arrival to a feed's lanes, except for routes that had it through another feed.
func (in *intake) enter(a *Arrival, f *feed, others []*feed, now time.Duration) {
	for _, l := range f.lanes {
		if !slices.ContainsFunc(others, func(other *feed) bool { return hasRoute(other.lanes, l.route.id) }) {
			l.received()
			l.offer(a, f, nil, now)
		}
	}
}

// rerouteStrays gives the strays another chance, after a change of feeds or of holdStrays.
func (in *intake) rerouteStrays(now time.Duration) {
	strays := in.strays
	in.strays = nil
	for _, a := range strays {
		in.route(a, now)
		in.release(a)
	}
}
