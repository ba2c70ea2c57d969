package transporttest

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

var probeSide = Side{Entry: "transport: probe"}

// Document is a config with one route, r, between two sides. Route holds more keys for it.
func Document(source, destination Side, address, route string) string {
	sessions := ""
	entry := func(id string, s Side) string {
		if s.Session == "" {
			return fmt.Sprintf("{id: %s, %s}", id, s.Entry)
		}
		sessions += fmt.Sprintf("{id: %s, %s},", id, s.Session)
		return fmt.Sprintf("{id: %s, session_id: %[1]s, %s}", id, s.Entry)
	}
	receiver, sender := entry("in", cmp.Or(source, probeSide)), entry("out", cmp.Or(destination, probeSide))
	return fmt.Sprintf(`bridge: {id: conformance, cluster: {rollout: coordinated, members: [m], confirm_window: 1m, confirm_hold: 50ms}}
sessions: [%s]
receivers: [%s]
senders: [%s]
bindings: [{id: out, sender_id: out, address: %q}]
routes: [{id: r, receiver_id: in, bindings: [out], %s}]
`, sessions, receiver, sender, address, route)
}

// rig is what the tests of both sides share.
type rig struct {
	*planetest.Bridge
	t     *testing.T
	probe *Probe
	side  Side
	// document makes the config for a version of the side under test.
	document func(s Side, route string) string
	received func() []Message
	sent     int
}

func newRig(t *testing.T, s Subject, side Side) rig {
	probe := new(Probe)
	bridge := planetest.New(t, s.Transport, probe.Transport())
	bridge.Reopen(func(o *dataplane.Options) { o.TransportAddr = side.TransportAddr })
	return rig{Bridge: bridge, t: t, probe: probe, side: side}
}

func (r *rig) serve() *dataplane.Plan { return r.Serve(r.document(r.side, "")) }

// changeRoute swaps to a config that differs only in the route.
func (r *rig) changeRoute(n int) {
	r.Run(r.document(r.side, fmt.Sprintf("policy: {max_in_flight: %d}", 100+n)), dataplane.Final)
}

func (r *rig) needLink() *proxy.Proxy {
	if r.side.Link == nil {
		r.t.Skip("the bridge listens, so it has no link to lose")
	}
	return r.side.Link
}

func (r *rig) numbered(count int) []Message {
	messages := make([]Message, count)
	for i := range messages {
		messages[i].Payload = strconv.AppendInt(nil, int64(r.sent), 10)
		r.sent++
	}
	return messages
}

// awaitAll waits for every numbered message, checks the order of first arrivals, and counts the repeats.
func (r *rig) awaitAll() (repeats int) {
	r.t.Helper()
	r.Await("every message arrives", func() bool {
		next := 0
		repeats = 0
		for _, m := range r.received() {
			switch n, _ := strconv.Atoi(string(m.Payload)); {
			case n == next:
				next++
			case n < next:
				repeats++
			default:
				r.t.Fatalf("message %d came before %d", n, next)
			}
		}
		return next == r.sent
	})
	return repeats
}

func (r *rig) expectDeadLetters(n int) {
	r.t.Helper()
	if letters := r.DLQ.Letters(); len(letters) != n {
		r.t.Fatalf("%d dead letters, want %d: %+v", len(letters), n, r.Status())
	}
}

func (r *rig) expectAllOnce() {
	r.t.Helper()
	if repeats := r.awaitAll(); repeats > 0 {
		r.t.Errorf("%d duplicates", repeats)
	}
	r.expectDeadLetters(0)
}

func (r *rig) expectOneConnection(session string) {
	r.t.Helper()
	if n := r.Session(session).Connects; n != 1 {
		r.t.Errorf("connected %d times", n)
	}
}

func (r *rig) expectEach(sent ...Message) {
	r.t.Helper()
	r.Await("the messages arrive", func() bool { return len(r.received()) == len(sent) })
	for i, got := range r.received() {
		if !bytes.Equal(got.Payload, sent[i].Payload) {
			r.t.Errorf("payload %.40q arrived as %.40q", sent[i].Payload, got.Payload)
		}
		for name, value := range sent[i].Headers {
			if got.Headers[name] != value {
				r.t.Errorf("header %s: %q arrived as %q", name, value, got.Headers)
			}
		}
	}
}

// expectDeniedTrialIsDoomed leaves the first config running again.
func (r *rig) expectDeniedTrialIsDoomed(traffic func()) {
	r.t.Helper()
	if r.side.Denied == nil {
		r.t.Skip("the server checks no credentials")
	}
	base := r.serve()
	r.Run(r.document(*r.side.Denied, ""), dataplane.Trial)
	traffic()
	r.Await("the trial is doomed", func() bool { return r.Convergence().Doomed })
	r.Swap(base, dataplane.Final)
	r.awaitAll()
	r.expectDeadLetters(0)
}

var (
	plain       = []Message{{Payload: []byte(`{"a":"é"}`)}, {Payload: []byte(`"` + string(bytes.Repeat([]byte("x"), 200<<10)) + `"`)}}
	withHeaders = Message{Payload: []byte("1"), Headers: map[string]string{"region": "eu west", "note": "{a}; ü"}}
	odd         = []Message{{Payload: []byte{0, 0xff, '\r', '\n', 0x0b, 0x1c}}, {}, {Payload: []byte("after")}}
)
