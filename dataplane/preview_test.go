package dataplane_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
)

// view is what a peer knows of the bridge.
type view struct {
	dials     int
	connected bool
	filters   map[string]bool
}

func (p *peer) view() view {
	return locked(p, func() view { return view{p.connects, p.conn != nil, maps.Clone(p.filters)} })
}

// effectSince is empty if the peer has noticed nothing.
func (p *peer) effectSince(before view) dataplane.Effect {
	switch now := p.view(); {
	case now.connected && !before.connected:
		return dataplane.Connects
	case before.connected && !now.connected:
		return dataplane.Disconnects
	case now.dials != before.dials:
		return dataplane.Reconnects
	case !maps.Equal(now.filters, before.filters):
		return dataplane.Resubscribes
	}
	return ""
}

func TestPreviewForetellsWhatPeersSeeOfASwap(t *testing.T) {
	type effects = map[string]dataplane.Effect
	one, two := document(path{}), document(path{}, path{id: "s", topic: "u", to: "c"})
	edit := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	for name, c := range map[string]struct {
		from, to string
		// preview is by session. Seen is by peer, and is given only where the two differ.
		preview, seen effects
	}{
		"an address":       {from: one, to: document(path{address: "elsewhere"})},
		"a route's id":     {from: one, to: document(path{id: "s"})},
		"a session's id":   {from: one, to: edit(one, "id: b,", "id: z,", "id: b}", "id: z}")},
		"one session":      {from: one, to: edit(one, "peer: b,", "peer: b, password: new"), preview: effects{"b": dataplane.Reconnects}},
		"every session":    {from: one, to: document(path{options: "password: new"}), preview: effects{"a": dataplane.Reconnects, "b": dataplane.Reconnects}},
		"a filter":         {from: one, to: document(path{topic: "u"}), preview: effects{"a": dataplane.Resubscribes}},
		"an added route":   {from: one, to: two, preview: effects{"a": dataplane.Resubscribes, "c": dataplane.Connects}},
		"a removed route":  {from: two, to: one, preview: effects{"a": dataplane.Resubscribes, "c": dataplane.Disconnects}},
		"a filter's share": {from: one, to: document(path{}, path{id: "s"})},
		"another peer": {
			from: one, to: edit(one, "peer: b", "peer: c"),
			preview: effects{"b": dataplane.Reconnects}, seen: effects{"b": dataplane.Disconnects, "c": dataplane.Connects},
		},
		"a removed session's id, taken by one that stays": {
			from: document(path{to: "b,c"}), to: edit(one, "peer: b", "peer: c"),
			preview: effects{"b": dataplane.Disconnects},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Serve(c.from)
			next, err := f.Build(c.to)
			if err != nil {
				t.Fatal(err)
			}
			before := map[string]view{"a": f.a.view(), "b": f.b.view(), "c": f.c.view()}
			if got := f.Preview(next); !maps.Equal(got, c.preview) {
				t.Errorf("the preview is %v, want %v", got, c.preview)
			}
			if c.seen == nil {
				c.seen = c.preview
			}
			f.Swap(next, dataplane.Final)
			f.AwaitReady()
			for name, view := range before {
				f.Await(name+" has seen "+string(c.seen[name]), func() bool { return f.peers.named(name).effectSince(view) == c.seen[name] })
			}
		})
	}
}
