package node_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// brokenAddress needs a header that no message has.
const brokenAddress = "out/{absent}"

// fanned is a bridge whose route main sends in/# to out/steady and to address,
// and whose route side sends side/# to address.
func fanned(brokerURL, address string) string {
	return fmt.Sprintf(`bridge: {id: test}
sessions: [{id: mqtt, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: bridge}}}]
receivers:
  - {id: in, session_id: mqtt, topics: [{topic: "in/#", qos: 1}]}
  - {id: aside, session_id: mqtt, topics: [{topic: "side/#", qos: 1}]}
senders: [{id: out, session_id: mqtt}]
bindings: [{id: steady, sender_id: out, address: out/steady}, {id: shaky, sender_id: out, address: %q}]
routes:
  - {id: main, receiver_id: in, dispatch_mode: fan_out, bindings: [steady, shaky]}
  - {id: side, receiver_id: aside, bindings: [shaky]}
`, brokerURL, address)
}

// dlqBench is a standalone bridge and a client that collects all that it sends.
type dlqBench struct {
	*member
	broker *broker.Broker
	client *traffic.Client
	trail  *auditTrail
}

func newDLQBench(t *testing.T, edits ...string) dlqBench {
	b := dlqBench{broker: brokertest.Start(t, broker.Options{Forbidden: "forbidden"})}
	b.client = brokertest.Client(t, b.broker, "out/#")
	b.member = newMember(t, strings.NewReplacer(edits...).Replace(fanned(b.broker.URL(), brokenAddress)))
	b.trail = b.keepTrail()
	b.start().booted().until("it is ready", func(h wire.DeepHealth) bool { return h.ReadyForTraffic })
	return b
}

// bury publishes messages that fail, and returns the ids of the whole DLQ.
func (b dlqBench) bury(messages ...*paho.Publish) []string {
	b.t.Helper()
	want := len(b.ids("")) + len(messages)
	for _, p := range messages {
		p.QoS = 1
		must(b.t, b.client.Publish(b.t.Context(), p))
	}
	waitUntil(b.t, "they are dead letters", func() bool { return len(b.ids("")) == want })
	return b.ids("")
}

func (m *member) deadLetterPage(query string) wire.DeadLetterPage {
	m.t.Helper()
	return decoded[wire.DeadLetterPage](m.t, m.expect("GET /dlq/messages?"+query, "", 200))
}

func (m *member) ids(query string) (ids []string) {
	m.t.Helper()
	for _, entry := range m.deadLetterPage(query).Messages {
		ids = append(ids, entry.ID)
	}
	return ids
}

// arrived waits for the nth message on a topic, and returns all on it.
func (b dlqBench) arrived(topic string, n int) (on []traffic.Received) {
	b.t.Helper()
	waitUntil(b.t, fmt.Sprint(n, " messages are on ", topic), func() bool {
		on = slices.DeleteFunc(slices.Clone(b.client.Received()), func(r traffic.Received) bool { return r.Topic != topic })
		return len(on) >= n
	})
	return on
}

func numbered(topic string, n int) (messages []*paho.Publish) {
	for i := range n {
		messages = append(messages, &paho.Publish{Topic: topic, Payload: fmt.Append(nil, i)})
	}
	return messages
}

// withIDs is a request for these ids, with any other fields after them.
func withIDs(fields string, ids ...string) string {
	return `{"ids": ["` + strings.Join(ids, `", "`) + `"]` + fields + `}`
}

func TestDLQReads(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t)
	b.expect("GET /dlq/messages", "", 200, `{"messages":[],"limit":100,"offset":0,"has_more":false}`)
	b.bury(&paho.Publish{Topic: "in/é", Payload: []byte("<b>private"), Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "k", Value: "v"}}}})
	b.bury(&paho.Publish{Topic: "in/empty"})
	middle := url.QueryEscape(time.Now().In(time.FixedZone("", 7200)).Format(time.RFC3339Nano))
	ids := b.bury(numbered("side/x", 3)...)

	b.expect("GET /dlq", "", 200, `{"configured":true,"count":5,"count_capped":false}`)
	b.expect("GET /dlq?route_id=side", "", 200, `"count":3`)
	for query, want := range map[string][]string{
		"route_id=main": ids[:2], "category=rejected": ids, "category=expired": nil, "route_id=side&category=rejected&offset=1": ids[3:],
		"since=" + middle: ids[2:], "before=" + middle: ids[:2], "limit=2&offset=1": ids[1:3], "offset=100000": nil,
		"limit=2&cursor=" + b.deadLetterPage("limit=2").Next: ids[2:4],
	} {
		if got := b.ids(query); !slices.Equal(got, want) {
			t.Errorf("%s gave %v, want %v", query, got, want)
		}
	}
	b.expect("GET /dlq/messages?limit=4", "", 200, `"has_more":true`)
	b.expect("GET /dlq/messages?limit=5", "", 200, `"has_more":false`)
	if page := b.expect("GET /dlq/messages?limit=99999", "", 200, `"limit":1000`); strings.Contains(page, `"payload"`) {
		t.Errorf("a page shows payloads: %s", page)
	}
	for _, query := range []string{"limit=0", "limit=x", "offset=-1", "offset=100001", "since=yesterday", "route=main", "cursor=x", "limit=1&limit=2"} {
		name, _, _ := strings.Cut(query, "=")
		b.expect("GET /dlq/messages?"+query, "", 400, name)
	}

	b.expect("GET /dlq/messages/"+ids[0], "", 200, `"route_id":"main","binding_id":"shaky","session_id":"mqtt","source_id":"in"`,
		`"subject":"in/é"`, `"error_code":"INVALID_ADDRESS"`, `"headers":[{"name":"k","value":"v"}]`, `"payload":"PGI+cHJpdmF0ZQ=="`)
	b.expect("GET /dlq/messages/"+ids[1], "", 200, `"payload":""`)
	b.expect("GET /dlq/messages/unknown", "", 404)
	_, err := b.admin.DeadLetter(t.Context(), "..")
	wantRefusal(t, err, 404, "DLQ entry not found")
	b.trail.await(t, "dlq.read_payload", "success", ids[0])
}

func TestDLQDeletes(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t)
	b.bury(numbered("in/x", 4)...)
	ids := b.bury(numbered("side/x", 5)...)
	for call, bodies := range map[string][]string{
		"delete": {"", `{"ids": []}`, `{"id": ["x"]}`, withIDs("", make([]string, 1001)...), withIDs("", strings.Repeat("x", 257))},
		"delete-by-filter": {"", `{"limit": 1}`, `{"route_id": ""}`, `{"route": "main"}`, `{"route_id": "main", "limit": -1}`,
			`{"route_id": "main", "limit": 10001}`, `{"before": "never"}`, `{"before": "0001-01-01T00:00:00Z"}`},
		"purge":   {"", `{"confirm_purge_all": false}`, `{"confirm_purge_all": "true"}`},
		"redrive": {"", withIDs("", make([]string, 101)...), withIDs(`, "force": true`, ids[0])},
	} {
		for _, body := range bodies {
			b.expect("POST /dlq/"+call, body, 400)
		}
		b.expect("POST /dlq/"+call, strings.Repeat(" ", 1<<20+1), 413)
		b.expect("GET /dlq/"+call, "", 405)
	}
	b.expect("POST /dlq/purge?route_id=side", `{"confirm_purge_all": true}`, 400)
	b.expect("GET /dlq", "", 200, `"count":9`)
	for _, saved := range []string{"\ufeff{\"ids\": [\"x\"]}\r\n", "\xff\xfe" + strings.Join(strings.Split(`{"ids": ["x"]}`, ""), "\x00") + "\x00"} {
		b.expect("POST /dlq/delete", saved, 200, `{"deleted":0}`)
	}

	b.expect("POST /dlq/delete", withIDs("", ids[0], ids[0], "unknown", ""), 200, `{"deleted":1}`)
	b.expect("POST /dlq/delete-by-filter", `{"route_id": "side", "limit": 2}`, 200, `{"deleted":2}`)
	b.expect("POST /dlq/delete-by-filter", `{"route_id": "main", "limit": 0}`, 200, `{"deleted":3}`)
	b.expect("POST /dlq/delete-by-filter", `{"confirm_delete_all": true, "limit": 1}`, 200, `{"deleted":1}`)
	if left := b.ids(""); !slices.Equal(left, ids[7:]) {
		t.Errorf("%v are left of %v", left, ids)
	}
	b.expect("POST /dlq/purge", `{"confirm_purge_all": true}`, 200, `{"purged":2}`)
	b.expect("GET /dlq", "", 200, `"count":0`)
	b.trail.await(t, "dlq.purge", "success", "deleted=2")
}

func TestRedriveGoesOnlyToTheBindingThatFailed(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t)
	messages := numbered("in/x", 20)
	messages[0].Properties = &paho.PublishProperties{MessageExpiry: new(uint32(4)), User: paho.UserProperties{
		{Key: "mqtt.message-id", Value: "original"}, {Key: "k", Value: "v"}, {Key: "X-Bridge.tenant-id", Value: "forged"},
	}}
	ids := b.bury(messages...)

	// While the fault lasts the entry is kept, and the new failure points back to it.
	b.expect("POST /dlq/redrive", withIDs("", ids[1]), 207, `"redriven":0,"failed":1`, `"code":"not_delivered"`, "absent")
	again := b.ids("offset=20")
	b.expect("GET /dlq/messages/"+again[0], "", 200, `{"name":"x-bridge.causation-id","value":"`+ids[1]+`"}`)
	b.expect("POST /dlq/delete", withIDs("", again...), 200, `{"deleted":1}`)

	b.apply(fanned(b.broker.URL(), "out/mended/{match.rest}"))
	first, err := b.admin.DeadLetter(t.Context(), ids[0])
	must(t, err)
	waitUntil(t, "the first has expired", func() bool { return time.Now().After(first.ExpiresAt) })
	b.expect("POST /dlq/redrive", withIDs("", append(ids[:19:19], ids[0])...), 200, `{"redriven":19,"failed":0}`)
	b.expect("POST /dlq/redrive", withIDs("", ids[18:]...), 207, `"redriven":1,"failed":1`, `"id":"`+ids[18]+`","error":"entry already redriven or concurrently deleted"`)
	b.expect("GET /dlq", "", 200, `"count":0`)

	mended := b.arrived("out/mended/x", 20)
	for i, m := range mended {
		if string(m.Payload) != fmt.Sprint(i) {
			t.Errorf("message %d is %s", i, m.Payload)
		}
	}
	if got := len(b.arrived("out/steady", 20)); got != 20 {
		t.Errorf("the binding that did not fail got %d messages", got)
	}
	p := mended[0].Properties
	if id := p.User.Get("mqtt.message-id"); id == "" || id == "original" || p.User.Get("x-bridge.causation-id") != "original" ||
		p.User.Get("k") != "v" || p.User.Get("X-Bridge.tenant-id") != "" || p.MessageExpiry != nil {
		t.Errorf("got %+v", p)
	}
	b.trail.await(t, "dlq.redrive.begin", "pending", ids[19])
	b.trail.await(t, "dlq.redrive", "success", "redriven=19")
	b.trail.await(t, "dlq.redrive", "partial_failure", "failed=1")
}

func TestRedriveKeepsTrustedHeadersButNotTheDedupID(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t, "id: main,", "id: main, trust_bridge_headers: true,")
	ids := b.bury(&paho.Publish{Topic: "in/x", Properties: &paho.PublishProperties{User: paho.UserProperties{
		{Key: "x-bridge.dedup-id", Value: "d"}, {Key: "x-bridge.ordering-key", Value: "o"}, {Key: "x-bridge.causation-id", Value: "older"},
	}}})
	b.expect("POST /dlq/redrive", withIDs(`, "binding_id": "steady"`, ids...), 200)
	headers := b.arrived("out/steady", 2)[1].Properties.User
	if headers.Get("x-bridge.dedup-id") != "" || headers.Get("x-bridge.ordering-key") != "o" || !slices.Equal(headers.GetAll("x-bridge.causation-id"), ids) {
		t.Errorf("got %v", headers)
	}
}

func TestRedriveKeepsWhatItCannotSend(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t, "client_id: bridge", "client_id: bridge, max_payload_bytes: 100")
	b.bury(&paho.Publish{Topic: "side/x"})
	b.bury(&paho.Publish{Topic: "in/x"})
	ids := b.bury(&paho.Publish{Topic: "side/large", Payload: make([]byte, 9<<20)})
	b.expect("POST /dlq/redrive", withIDs("", ids[2]), 207, "only the start of this payload of 9437184 bytes")

	b.apply(strings.NewReplacer("id: side,", "id: renamed,", "[steady, shaky]", "[steady]").Replace(fanned(b.broker.URL(), "forbidden/x")))
	for _, id := range ids[:2] {
		b.expect("POST /dlq/redrive", withIDs("", id), 207, "route or binding not found")
	}
	b.expect("POST /bridge/stop", "", 200)
	b.expect("POST /dlq/redrive", withIDs("", ids[0]), 503, "stopped")
	b.expect("POST /bridge/start", "", 200)
	b.expect("GET /dlq", "", 200, `"count":3`)

	b.expect("POST /dlq/redrive", withIDs(`, "route_id": "main"`, ids[0]), 200)
	b.expect("POST /dlq/redrive", withIDs(`, "binding_id": "steady"`, ids[1]), 200)
	b.arrived("out/steady", 3)
}

func TestInject(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t, "[steady, shaky]", "[steady]}\n  - {id: lossy, receiver_id: aside, bindings: [shaky], policy: {on_permanent_failure: drop}")
	b.expect("GET /routes", "", 200, `{"routes":[{"id":"main","delivery_mode":"direct_hold","dispatch_mode":"fan_out","max_in_flight":1024`)

	const message = `{"subject": "in/1", "payload": "aGVsbG8=", "headers": {"x-source": "test", "n": 1.50, "X-Bridge.causation-id": "forged"}}`
	injected := decoded[wire.Injected](t, b.expect("POST /routes/main/inject", message, 200, `"status":"injected"`))
	got := b.arrived("out/steady", 1)[0]
	if h := got.Properties.User; string(got.Payload) != "hello" || h.Get("x-source") != "test" || h.Get("n") != "1.50" ||
		h.Get("X-Bridge.causation-id") != "" || h.Get("mqtt.message-id") != injected.EnvelopeID || injected.EnvelopeID == "" {
		t.Errorf("%+v arrived as %v", injected, got)
	}
	b.expect("POST /routes/main/inject", `{"id": "mine"}`, 200, `{"status":"injected","envelope_id":"mine"}`)
	b.expect("POST /routes/main/inject", `{"headers": {"mqtt.message-id": "mine"}}`, 200, `"envelope_id":"mine"`)
	for _, body := range []string{`{"id": ""}`, `{"payload": "not base64"}`, `{"subjet": "x"}`, `{"headers": {"a": []}}`, `[]`} {
		b.expect("POST /routes/main/inject", body, 400)
	}
	b.expect("POST /routes/unknown/inject", message, 404, "route not found")

	b.expect("POST /routes/lossy/inject", message, 422, "INVALID_ADDRESS")
	b.expect("GET /dlq", "", 200, `"count":0`)
	b.expect("POST /routes/side/inject", message, 422, "absent")
	b.expect("GET /dlq", "", 200, `"count":1`)
	b.trail.await(t, "route.inject", "success", injected.EnvelopeID)
	b.trail.await(t, "route.inject", "not_delivered", "side")
	b.trail.await(t, "route.inject", "failure", "unknown")

	b.apply(strings.Replace(fanned(b.broker.URL(), "out/stored"), "id: side,", "id: side, delivery_mode: shared_outbox,", 1))
	b.expect("POST /routes/side/inject", `{"id": "mine", "subject": "side/x"}`, 200, `"warning"`)
	b.arrived("out/stored", 1)
}

func TestStopAndStart(t *testing.T) {
	t.Parallel()
	b := newDLQBench(t, brokenAddress, "out/first")
	b.expect("GET /bridge", "", 200, `{"instance_id":"a","member_id":"a","running":true,"route_count":2}`)
	for range 2 {
		b.expect("POST /bridge/stop", "", 200, `{"status":"stopped"}`)
	}
	b.expect("GET /bridge", "", 200, `"running":false`)
	b.expect("POST /routes/side/inject", "{}", 503, "stopped")
	for path, want := range map[string]int{"/livez": 200, "/readyz": 503} {
		if status, _ := request(t, "GET", b.MonitorAddr()+path, ""); status != want {
			t.Errorf("%s is %d", path, status)
		}
	}

	// What is published meanwhile waits at the broker, and goes by the config that came meanwhile.
	must(t, b.client.Publish(t.Context(), &paho.Publish{Topic: "side/x", QoS: 1}))
	if r := b.apply(fanned(b.broker.URL(), "out/second")); !r.Succeeded() {
		t.Fatalf("got %+v", r)
	}
	b.expect("POST /bridge/start", "", 200, `{"status":"started"}`)
	b.expect("GET /bridge", "", 200, `"running":true`)
	b.arrived("out/second", 1)
	for _, action := range []string{"status", "stop", "start"} {
		b.trail.await(t, "bridge."+action, "success", "")
	}
}
