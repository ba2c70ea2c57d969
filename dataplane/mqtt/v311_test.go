package mqtt_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

const (
	v311  = "protocol_version: v3.1.1"
	quick = "reconnect_delay: 1ms, reconnect_max_delay: 5ms"
)

func Test311CarriesABacklogAcrossCutLinks(t *testing.T) {
	for _, qos := range []string{"1", "2"} {
		t.Run(qos, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			both := v311 + ", " + quick
			f.Serve(f.config(settings{source: both, destination: both, sender: "qos: " + qos, destinationMode: "persistent"}))
			f.toB.Set(proxy.Faults{Refuse: true})
			f.send(300)
			f.toB.Heal()
			for round := range 4 {
				f.expectAll()
				f.send(100)
				[]*proxy.Proxy{f.toA, f.toB}[round%2].Cut()
			}
			f.expectAll()
			if log := f.a.Log(); !strings.Contains(log, "as source (p2, c0") {
				t.Errorf("no resuming 3.1.1 client in:\n%s", log)
			}
		})
	}
}

func Test311DoesNotRepeatRetainedMessagesOnAResumedSession(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	// At QoS 1 the cut could lose its ack, and the broker would rightly repeat it.
	f.publish(&paho.Publish{Topic: "in/state", Retain: true, Payload: []byte("on")})
	f.publish(&paho.Publish{Topic: "barrier", QoS: 1})
	f.Serve(f.config(settings{source: v311}))
	f.awaitReceived(1)
	f.awaitHeld(0)
	f.toA.Cut()
	f.Await("it is back", func() bool { s := f.Session("a"); return s.Connects == 2 && s.Ready })
	f.expectAllOnce()
	if got := f.sink.Received(); len(got) != 2 || !got[0].Retain {
		t.Errorf("got %v", got)
	}
}

// The broker says that the session is present, but it is the empty one that our own failed attempt made.
func Test311SubscribesAgainAfterAnUnansweredConnect(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: v311 + ", reconnect_timeout: 500ms"}))
	f.toA.Set(proxy.Faults{MuteServer: true})
	f.must(f.a.Restart())
	f.must(f.stream.Client.Reconnect(t.Context()))
	f.toA.Cut()
	f.Await("a CONNECT has got through", func() bool { return strings.Count(f.a.Log(), "as source (") >= 2 })
	f.toA.Cut()
	f.toA.Heal()
	f.Await("it is back", func() bool { s := f.Session("a"); return s.Connects >= 2 && s.Ready })
	f.expectAllOnce()
}

func Test311FollowsChangesOfFilterAndBroker(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: v311}))
	f.Serve(f.config(settings{source: v311, topics: topic("other/#")}))
	f.AwaitForgotten("in/#")
	f.publish(&paho.Publish{Topic: "in/x", QoS: 1})
	f.Serve(f.config(settings{source: v311}))
	f.expectAllOnce()
	if got := len(f.sink.Received()); got != 1 {
		t.Errorf("got %d messages, want only the one sent under the filter", got)
	}
	f.Serve(f.config(settings{source: v311, sourceURL: brokertest.Start(t, mosquitto).URL()}))
	f.Await("the old session is wiped", func() bool { return strings.Contains(f.a.Log(), "as source (p2, c1") })
}

func Test311RefusedPasswordDoomsATrial(t *testing.T) {
	f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, Users: map[string]string{"u": "right"}})
	login := v311 + ", allow_plaintext_credentials: true, username: u, password: "
	f.Serve(f.config(settings{destination: login + "right"}))
	f.Run(f.config(settings{destination: login + "wrong"}), dataplane.Trial)
	f.Await("the trial is doomed", func() bool { return f.Convergence().Doomed })
}

func TestContentHashNamesTopicAndPayload(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	f.Serve(f.config(settings{source: v311 + ", message_id: content_hash"}))
	for _, m := range [][2]string{{"in/a", "b"}, {"in/a", "b"}, {"in/ab", ""}, {"in/a", "c"}} {
		f.publish(&paho.Publish{Topic: m[0], QoS: 1, Payload: []byte(m[1])})
	}
	var ids []string
	for _, got := range f.awaitReceived(4) {
		ids = append(ids, got.Properties.User.Get("mqtt.message-id"))
	}
	if ids[0] != ids[1] || ids[0] == ids[2] || ids[0] == ids[3] {
		t.Errorf("ids %q", ids)
	}
}

func TestLimitsThatTheBrokerOnlyEnforces(t *testing.T) {
	large := &paho.Publish{Topic: "in/x", QoS: 1, Payload: bytes.Repeat([]byte("x"), 5000)}
	for name, c := range map[string]struct {
		broker string
		s      settings
		bad    paho.Publish
		code   string
	}{
		"by hanging up": {"max_packet_size 1000", settings{destination: v311}, *large, dataplane.CodePoison},
		"in silence":    {"message_size_limit 1000", settings{destination: v311 + ", max_send_bytes: 1000"}, *large, dataplane.CodeTooLarge},
		"topic depth": {"", settings{address: "out/" + strings.Repeat("x/", 100) + "{match.rest}"},
			paho.Publish{Topic: "in" + strings.Repeat("/x", 150), QoS: 1}, dataplane.CodePoison},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mosquitto, broker.Options{Kind: broker.Mosquitto, Extra: c.broker})
			f.Serve(f.config(c.s))
			f.send(1)
			f.publish(&c.bad)
			f.send(1)
			f.Await("it is sorted out", func() bool { return len(f.DLQ.Letters()) == 1 && f.stream.Tally(f.sink).Lost == 0 })
			if letter := f.DLQ.Letters()[0]; letter.ErrorCode != c.code {
				t.Errorf("%s: %s", letter.ErrorCode, letter.LastError)
			}
		})
	}
}

func TestWillIsPublishedOnlyWhenTheConnectionDies(t *testing.T) {
	for _, version := range []string{"v5", "v3.1.1"} {
		t.Run(version, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			with := func(will string) string {
				return f.config(settings{destination: fmt.Sprintf("protocol_version: %s, will: {topic: out/will, payload: %s, qos: 1, retain: true}", version, will)})
			}
			f.Serve(with("first"))
			f.Serve(with("second"))
			f.toB.Cut()
			if got := f.awaitReceived(1)[0]; string(got.Payload) != "second" || !got.Retain {
				t.Errorf("got %v", got)
			}
		})
	}
}
