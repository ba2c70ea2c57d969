package cases_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/cases"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/processors"
)

const bridge = `
bridge: {id: test}
sessions: [{id: s, transport: mqtt, session_mode: persistent, options: {session: {broker_url: "tcp://127.0.0.1:1", client_id: c}}}]
receivers:
  - {id: a, session_id: s, topics: [{topic: "$share/g/a/#", qos: 1}]}
  - {id: b, session_id: s, topics: [{topic: "b/+", qos: 1}]}
senders: [{id: out, session_id: s}]
processors: [{id: loud, type: filter, options: {expression: 'text != "quiet"'}}]
bindings:
  - {id: plain, sender_id: out, address: "out/{mqtt.topic}"}
  - {id: keyed, sender_id: out, address: "key/{key}/{match.rest}"}
routes:
  - {id: fan, receiver_id: a, delivery_mode: shared_outbox, dispatch_mode: fan_out, processors: [loud], bindings: [plain, keyed]}
  - {id: one, receiver_id: b, processors: [loud], bindings: [plain], policy: {on_filtered: dlq}}
  - {id: two, receiver_id: b, bindings: [plain], resolver: {type: header_map, header_key: k, header_map: {x: plain}}, policy: {on_permanent_failure: drop}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRun(t *testing.T) {
	registry, err := dataplane.NewRegistry(append(processors.All(), mqtt.Transport())...)
	must(t, err)
	plane, err := dataplane.New(dataplane.Options{MemberID: "m", Plugins: registry})
	must(t, err)
	document, err := config.Parse("bridge", []byte(bridge))
	must(t, err)
	plan, err := plane.Stage(document)
	must(t, err)

	const one, fan = "route: one, message: {topic: b/1, ", "message: {topic: a/é/$x, headers: {key: 007, x-bridge.route: z}}, "
	// Each case is followed by a part of its failure, or by nothing if it passes.
	for text, failure := range map[string]string{
		fan + "expect: {sends: [{address: out/a/é/$x, without_headers: [x-bridge.route]}, {address: key/007/é/$x}]}": "",
		fan + "expect: {sends: []}":                             "sends: want 0, got 2",
		fan + "expect: {sends: [{}]}":                           "sends: want 1, got 2",
		fan + "expect: {sends: [{binding: keyed}, {}]}":         `sends[0].binding: want "keyed", got "plain"`,
		fan + "expect: {sends: [{}, {headers: {key: 7}}]}":      `sends[1].headers.key: want "7", got "007"`,
		fan + "expect: {sends: [{}, {headers: {other: ''}}]}":   "got none",
		fan + "expect: {sends: [{}, {without_headers: [key]}]}": "want none",
		fan + "expect: {outcome: filtered}":                     "got sent to",

		"message: {topic: a/1}, expect: {outcome: dead_lettered, error: INVALID_ADDRESS, sends: [{binding: plain}]}": "",
		"message: {topic: a/1}, expect: {outcome: dead_lettered, error: other}":                                      "error: want",
		"message: {topic: a/1}, expect: {}":                                  "needs header",
		"message: {topic: a/1, payload: quiet}, expect: {outcome: filtered}": "",
		one + "payload: quiet}, expect: {outcome: dead_lettered}":            "",
		"route: two, message: {topic: b/1}, expect: {outcome: dropped}":      "",
		"route: one, message: {topic: a/1}, expect: {outcome: unrouted}":     "",
		"message: {topic: c}, expect: {}":                                    "no filter matches",
		"message: {topic: b/1}, expect: {}":                                  "one, two all take",
		"route: on, message: {topic: c}, expect: {outcome: unrouted}":        `no route "on"`,

		one + `payload: '{"b": 1.0, "a": [null]}'}, expect: {sends: [{payload: {a: [null], b: 1}}]}`: "",
		one + "payload: [9007199254740993]}, expect: {sends: [{payload: [9007199254740992]}]}":       "payload: want",
		one + "payload: [1]}, expect: {sends: [{payload: ['1']}]}":                                   "payload: want",
		one + "payload: x}, expect: {sends: [{payload: ''}]}":                                        "payload: want",
		one + "payload: '${HOME}'}, expect: {sends: [{payload_base64: JHtIT01FfQ==}]}":               "",
		one + "payload: x, payload_base64: eA==}, expect: {}":                                        "not both",
	} {
		listed, err := cases.Read("cases", []byte("cases: [{name: n, "+text+"}]"))
		must(t, err)
		result := listed[0].Run(plan)
		if result.Passed != (failure == "") || !strings.Contains(fmt.Sprint(result.Failures), failure) {
			t.Errorf("%s: got %+v, want %q", text, result, failure)
		}
	}
}

func TestReadTakesFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "cases:\n- name: n\n  message:\n    topic: målt/$x\n    qos: 0\n    payload: |\n      a\n      b\n  expect: {outcome: sent}\n"
	want, err := cases.Read("clean", []byte(clean))
	must(t, err)
	for name, text := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"merge key":    "# comment\ncases: [{<<: &base {name: n, expect: {outcome: Sent}}, message: {topic: målt/$x, qos: '0', payload: \"a\\nb\\n\"}}]",
		"JSON":         `{"cases": [{"name": "n", "message": {"topic": "m\u00e5lt/$x", "qos": 0, "payload": "a\nb\n"}, "expect": {}}]}`,
	} {
		if got, err := cases.Read(name, []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}

	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, says := range map[string]string{
		"":          "empty",
		"cases: []": "must not be empty",
		bomb:        "aliases are expanded",
		strings.Replace(clean, "expect:", "expcet:", 1): `f:9:3: cases[0].expcet: unknown key "expcet"; did you mean "expect"?`,
	} {
		if _, err := cases.Read("f", []byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}
