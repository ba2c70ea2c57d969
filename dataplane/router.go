package dataplane

import (
	"bytes"
	"slices"
	"time"
)

// feed is one subscription and the lanes that its messages take. It is the
// unit of order: a change of lanes finishes with the old before it uses the new.
type feed struct {
	sub        Subscription
	lanes      []*lane
	deliveries deliveryList
	// planned is true when the running plan has this subscription.
	planned bool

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
	feeds   []*feed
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
	return len(f.lanes)+len(f.next) > 0 && (f.sub.Filter == nil || f.sub.Filter.Match(topic))
}

// route hands an arrival to the feeds that brought it or, failing that, to any that match.
func (in *intake) route(a *Arrival, now time.Duration) {
	var room [4]*feed
	matched := room[:0]
	for _, tag := range a.Via {
		for _, f := range in.byTag[tag] {
			f.heardAt = now
			if f.takes(a.Topic) {
				matched = append(matched, f)
			}
		}
	}
	if len(matched) == 0 {
		in.last = copies{}
		in.routeByTopic(a, now)
		return
	}
	if len(in.feeds) == 1 {
		in.enter(a, matched[0], nil, now)
		return
	}
	if !in.last.includes(a, matched) {
		in.last = copies{a.Topic, a.Payload, a.QoS, in.last.feeds[:0]}
	}
	for _, f := range matched {
		in.enter(a, f, in.last.feeds, now)
		in.last.feeds = append(in.last.feeds, f)
	}
}

func (c *copies) includes(a *Arrival, via []*feed) bool {
	if a.Topic != c.topic || a.QoS != c.qos {
		return false
	}
	// A filter that is being dropped may have missed a message that the other matched.
	unsure := func(f *feed) bool { return f.wish == wishGone || f.sub.Filter == nil }
	seen := func(f *feed) bool { return slices.Contains(c.feeds, f) }
	return !slices.ContainsFunc(via, seen) && !slices.ContainsFunc(via, unsure) &&
		!slices.ContainsFunc(c.feeds, unsure) && bytes.Equal(a.Payload, c.payload)
}

func (in *intake) routeByTopic(a *Arrival, now time.Duration) {
	var room [4]*feed
	taken := room[:0]
	for _, f := range in.feeds {
		if f.sub.Filter != nil && f.takes(a.Topic) {
			f.heardAt = now
			in.enter(a, f, taken, now)
			taken = append(taken, f)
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
	if f.draining {
		a.holds++
		f.parked = append(f.parked, parkedArrival{a, append([]*feed(nil), others...)})
		return
	}
	for _, l := range f.lanes {
		if !anyServes(others, l.route.id) {
			l.counters.received.Add(1)
			l.offer(a, f, nil, now)
		}
	}
}

func anyServes(feeds []*feed, routeID string) bool {
	for _, f := range feeds {
		if f.draining && hasRoute(f.next, routeID) || !f.draining && hasRoute(f.lanes, routeID) {
			return true
		}
	}
	return false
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
