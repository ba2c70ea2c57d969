package dataplane_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cohort-bridge/cohort/dataplane/planetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDown = errors.New("the peer is down")

// fixture is a bridge from the peer a to the peers b and c.
type fixture struct {
	*planetest.Bridge
	t       *testing.T
	a, b, c *peer
	peers   *peers
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	ps := &peers{byName: map[string]*peer{}}
	return &fixture{planetest.New(t, ps.transport()), t, ps.named("a"), ps.named("b"), ps.named("c"), ps}
}

// path is a route in a test's config. By default it is r, from topic t of a to address out of b.
type path struct {
	id, from, topic, address string
	// to lists peers, comma-separated; several fan out.
	to string
	// options go to every session of the route, and extra to the route itself.
	options, extra string
}

func document(paths ...path) string {
	var sessions, receivers, senders, bindings, routes []string
	seen := map[string]bool{}
	session := func(name, options string) {
		if !seen[name] {
			seen[name] = true
			sessions = append(sessions, fmt.Sprintf("{id: %s, transport: peer, session_mode: persistent, options: {peer: %[1]s, %s}}", name, options))
			senders = append(senders, fmt.Sprintf("{id: %s, session_id: %[1]s}", name))
		}
	}
	for _, p := range paths {
		id, from := cmp.Or(p.id, "r"), cmp.Or(p.from, "a")
		session(from, p.options)
		receivers = append(receivers, fmt.Sprintf("{id: %s, session_id: %s, topics: [{topic: %s, qos: 1}]}", id, from, cmp.Or(p.topic, "t")))
		var names []string
		for to := range strings.SplitSeq(cmp.Or(p.to, "b"), ",") {
			session(to, p.options)
			names = append(names, id+"-"+to)
			bindings = append(bindings, fmt.Sprintf("{id: %s-%s, sender_id: %[2]s, address: %q}", id, to, cmp.Or(p.address, "out")))
		}
		routes = append(routes, fmt.Sprintf("{id: %s, receiver_id: %[1]s, dispatch_mode: fan_out, bindings: [%s], %s}", id, strings.Join(names, ","), p.extra))
	}
	text := "bridge: {id: test, cluster: {rollout: coordinated, members: [m], confirm_window: 1m, confirm_hold: 50ms}}\n"
	for _, list := range []struct {
		key     string
		entries []string
	}{{"sessions", sessions}, {"receivers", receivers}, {"senders", senders}, {"bindings", bindings}, {"routes", routes}} {
		text += fmt.Sprintf("%s: [%s]\n", list.key, strings.Join(list.entries, ",\n  "))
	}
	return text
}

func (f *fixture) awaitAcked() {
	f.t.Helper()
	f.Await("the source is acked", func() bool { return f.a.unacked() == 0 })
}

func (f *fixture) awaitHeld(n int) {
	f.t.Helper()
	f.Await(fmt.Sprint(n, " messages are held"), func() bool { return f.Session("a").Unsettled == n })
}

// expectInOrder checks that the first arrivals are exactly 0..count-1, and returns the number of repeats.
func (f *fixture) expectInOrder(got []accepted, count int) (repeats int) {
	f.t.Helper()
	next := 0
	for _, m := range got {
		switch {
		case m.n == next:
			next++
		case m.n < next:
			repeats++
		default:
			f.t.Fatalf("got message %d before %d", m.n, next)
		}
	}
	if next != count {
		f.t.Fatalf("got messages up to %d, want up to %d", next, count)
	}
	return repeats
}

func (f *fixture) expectOnce(got []accepted, count int) {
	f.t.Helper()
	if repeats := f.expectInOrder(got, count); repeats > 0 {
		f.t.Fatalf("%d duplicates", repeats)
	}
}

func (f *fixture) expectDeadLetters(n int) {
	f.t.Helper()
	if letters := f.DLQ.Letters(); len(letters) != n {
		f.t.Fatalf("%d dead letters, want %d: %+v", len(letters), n, letters[:min(len(letters), 1)])
	}
}
