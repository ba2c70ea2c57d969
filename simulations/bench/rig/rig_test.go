package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

func listening(t *testing.T, load Load) (r *Rig, sourceAddr, destinationAddr string) {
	t.Helper()
	load.Size, load.Window, load.Backlog, load.Routes = cmp.Or(load.Size, 256), cmp.Or(load.Window, 16), 64, cmp.Or(load.Routes, 1)
	r, err := New(load)
	must(t, err)
	t.Cleanup(r.Close)
	sourceAddr, destinationAddr, err = r.Listen(nil)
	must(t, err)
	return r, sourceAddr, destinationAddr
}

func start(t *testing.T, r *Rig, subscribers int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, r.Start(ctx, subscribers))
}

// await reports false if the condition did not come to hold.
func await(r *Rig, condition func(Tally) bool) bool {
	for deadline := time.Now().Add(patience); !condition(r.Tally()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) || r.life.Err() != nil {
			return false
		}
	}
	return true
}

// settle lets the victim pass, ends the traffic, and waits for exactly the wanted counts.
func settle(t *testing.T, r *Rig, want Tally) {
	t.Helper()
	if !await(r, func(got Tally) bool { return got.Sent > 200 }) {
		t.Fatalf("the traffic stalled at %+v: %v", r.Tally(), context.Cause(r.life))
	}
	wait := patience
	if want.Lost+want.Unacked > 0 {
		wait = 0 // Drain would spend all of it
	}
	must(t, r.Drain(t.Context(), wait))
	if !await(r, func(got Tally) bool { got.Sent = 0; return got == want }) {
		t.Errorf("counted %+v, want %+v", r.Tally(), want)
	}
}

func TestACorrectRelayScoresZero(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]Load{
		"QoS 0":             {QoS: 0},
		"QoS 1":             {QoS: 1},
		"QoS 2":             {QoS: 2},
		"large payloads":    {QoS: 1, Size: 300 << 10, Window: 2},
		"many routes":       {QoS: 1, Routes: 30},
		"a steady rate":     {QoS: 1, Rate: 2000},
		"QoS 1, far away":   {QoS: 1, RoundTrip: 2 * time.Millisecond},
		"a window of one":   {QoS: 2, Window: 1},
		"its own envelopes": {QoS: 1, Sent: Envelope{"<", ">"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, from, to := listening(t, load)
			startRelay(t, r, from, to, "in/+/reading", nil)
			start(t, r, 1)
			settle(t, r, Tally{})
		})
	}
}

func TestEachFaultIsCounted(t *testing.T) {
	t.Parallel()
	// altered delivers a changed copy before the true message.
	altered := func(change func(*packets.Publish)) fault {
		return func(r *relay, m *packets.Publish) {
			changed := *m
			changed.Payload = bytes.Clone(m.Payload)
			change(&changed)
			r.publish(changed, nil)
			r.forward(m)
		}
	}
	ackAndDrop := func(r *relay, m *packets.Publish) { r.ack(m) }
	for name, test := range map[string]struct {
		qos       byte
		misbehave fault
		want      Tally
	}{
		"dropped at QoS 0":  {0, func(*relay, *packets.Publish) {}, Tally{Lost: 1}},
		"dropped":           {1, func(*relay, *packets.Publish) {}, Tally{Lost: 1, Unacked: 1}},
		"acked and dropped": {1, ackAndDrop, Tally{Lost: 1, AckedEarly: 1}},
		"the same at QoS 2": {2, ackAndDrop, Tally{Lost: 1, AckedEarly: 1}},
		"never acked":       {1, func(r *relay, m *packets.Publish) { r.publish(*m, nil) }, Tally{Unacked: 1}},
		"duplicated":        {1, altered(func(*packets.Publish) {}), Tally{Duplicate: 1}},
		"reordered": {1, func(r *relay, m *packets.Publish) {
			r.forward(r.source.next().(*packets.Publish))
			r.forward(m)
		}, Tally{Reordered: 1}},
		"corrupted in place": {1, func(r *relay, m *packets.Publish) {
			m.Payload[200] ^= 1
			r.forward(m)
		}, Tally{Corrupt: 1, Lost: 1, AckedEarly: 1}},
		"cut short":      {1, altered(func(m *packets.Publish) { m.Payload = m.Payload[:255] }), Tally{Corrupt: 1}},
		"lengthened":     {1, altered(func(m *packets.Publish) { m.Payload = append(m.Payload, ' ') }), Tally{Corrupt: 1}},
		"on a new topic": {1, altered(func(m *packets.Publish) { m.Topic += "s" }), Tally{Corrupt: 1}},
		"at a lower QoS": {1, altered(func(m *packets.Publish) { m.QoS = 0 }), Tally{Corrupt: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, from, to := listening(t, Load{QoS: test.qos})
			startRelay(t, r, from, to, "in/#", test.misbehave)
			start(t, r, 1)
			settle(t, r, test.want)
		})
	}
}

// The destination has read every message here, but has yet to acknowledge any.
func TestAnAckBeforeTheDestinationsIsEarly(t *testing.T) {
	t.Parallel()
	r, from, to := listening(t, Load{QoS: 1, RoundTrip: time.Hour})
	startRelay(t, r, from, to, "in/#", func(r *relay, m *packets.Publish) {
		r.publish(*m, nil)
		r.ack(m)
	})
	start(t, r, 1)
	// The early ack lets one more message in, for which the destination has no room.
	if want := (Tally{Sent: 17, Unacked: 16, AckedEarly: 1, Overruns: 1}); !await(r, func(got Tally) bool { return got == want }) {
		t.Errorf("counted %+v, want %+v", r.Tally(), want)
	}
}

func TestASteadyRateIsDealtInTurnToASharedSubscription(t *testing.T) {
	t.Parallel()
	for k := range 9 {
		p := pace{rate: 1000, turn: k % 3, turns: 3}
		if got := p.due(int64(k / 3)); got != time.Duration(k)*time.Millisecond {
			t.Errorf("message %d is due at %s", k, got)
		}
	}
	r, from, to := listening(t, Load{QoS: 1, Rate: 1000})
	for range 3 {
		startRelay(t, r, from, to, "$share/group/in/#", nil)
	}
	began := time.Now()
	start(t, r, 3)
	settle(t, r, Tally{})
	if sent, most := r.Tally().Sent, time.Since(began).Milliseconds()+1; sent > most {
		t.Errorf("sent %d messages in the time for %d", sent, most)
	}
}

func TestTheSourceKeepsToTheProtocol(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ receiveMaximum, want uint16 }{"the client's window": {3, 3}, "the load's": {100, 16}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, from, to := listening(t, Load{QoS: 1})
			if got := *connect(t, to, 1).connack.Properties.ReceiveMaximum; got != 16 {
				t.Errorf("the destination's Receive Maximum is %d", got)
			}
			c := connect(t, from, test.receiveMaximum)
			c.subscribe(t, "in/#")
			(*r.streams.Load())[0].proven.Store(true)
			start(t, r, 1)
			var last *packets.Publish
			for range test.want {
				if last = expect[*packets.Publish](t, c); *last.Properties.SubscriptionIdentifier != subscriptionID {
					t.Fatalf("got %v", last)
				}
			}
			c.send(&packets.Pingreq{})
			expect[*packets.Pingresp](t, c)
			c.send(&packets.Unsubscribe{PacketID: 2, Topics: []string{"in/#"}, Properties: &packets.Properties{}})
			expect[*packets.Unsuback](t, c)
			c.send(&packets.Puback{PacketID: last.PacketID, Properties: &packets.Properties{}})
			c.send(&packets.Pingreq{})
			expect[*packets.Pingresp](t, c)
			if sent := r.Tally().Sent; sent != int64(test.want) {
				t.Errorf("sent %d messages, want %d", sent, test.want)
			}

			c.send(&packets.Disconnect{Properties: &packets.Properties{}})
			if err := r.Wait(t.Context(), patience); err == nil || !strings.Contains(err.Error(), "source ended under traffic") {
				t.Errorf("hanging up gave %v", err)
			}
		})
	}
}

func TestAnyChangedByteOfAPayloadShows(t *testing.T) {
	p, err := newPayloads(Load{Size: 256})
	must(t, err)
	want := label{stream: 2, route: 999, number: 1 << 33, sentAt: time.Hour}
	payload := p.append(nil, want)
	if got, intact := p.verify(payload); !intact || got != want || len(payload) != 256 || !json.Valid(payload) {
		t.Fatalf("%s was read as %+v, intact %t", payload, got, intact)
	}
	missed := 0
	for i := range payload {
		payload[i] ^= 1
		if _, intact := p.verify(payload); intact {
			missed++
		}
		payload[i] ^= 1
	}
	// One changed label in 65,536 picks the same filler.
	if missed > 2 {
		t.Errorf("%d changes went unnoticed", missed)
	}
}

func TestAMessageCostsTheRigNoAllocation(t *testing.T) {
	r, err := New(Load{QoS: 1, Size: 256, Window: 1, Backlog: 1, Routes: 1})
	must(t, err)
	defer r.Close()
	from, to := r.newConn(source, nil, destinationRoot), r.newConn(destination, nil, "")
	from.openStream(nil)
	from.stream.subscribe("#", subscription{qos: 1})
	deliver := func(c *conn, data []byte) {
		in := reader{unread: data}
		p, _ := in.next()
		must(t, c.handle(p, 0))
	}
	var out []byte
	allocations := testing.AllocsPerRun(1000, func() {
		out, _ = from.stream.appendBatch(out[:0], pace{})
		deliver(to, out)
		deliver(from, to.replies.Next(4))
	})
	if got := r.Tally(); allocations > 0 || got != (Tally{Sent: 1001}) {
		t.Errorf("%v allocations a message, and %+v", allocations, got)
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	var h, half histogram
	for i := 1; i <= 500; i++ {
		h.add(time.Duration(i) * time.Millisecond)
		half.add(time.Duration(500+i) * time.Millisecond)
	}
	h.merge(&half)
	for q, want := range map[float64]time.Duration{0.001: time.Millisecond, 0.5: 500 * time.Millisecond, 0.99: 990 * time.Millisecond} {
		if got := h.quantile(q); (got - want).Abs() > want/100 {
			t.Errorf("quantile %v is %s, want %s", q, got, want)
		}
	}
}
