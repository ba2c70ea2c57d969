package config

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

var withResolver = withRoute("resolver: {type: header_map, header_key: k, header_map: {a: archive}}")

var merges = []struct{ name, base, patch, want string }{
	{"a field", sample, `bridge: {log_level: debug}`, withBridge("log_level: debug")},
	{"empty values keep", sample, `{"bridge": {"id": "", "drain_timeout": "", "cluster": {}}, "http": null, "routes": [], "processors": [],
		"receivers": [{"id": "in", "session_id": "", "topics": []}]}`, sample},
	{"options", sample, `sessions: [{id: broker, options: {session: {client_id: two}}}]`, edit("plant-1", "two")},
	{"part of a route", sample, `routes: [{id: forward, policy: {max_in_flight: 7}}]`, withRoute("policy: {max_in_flight: 7}")},
	{"false and zero are values", withRoute("trust_bridge_headers: true"),
		`{routes: [{id: forward, trust_bridge_headers: false}], receivers: [{id: in, topics: [{topic: "$share/g/température/#", qos: 0}]}]}`,
		edit("qos: 1", "qos: 0")},
	{"a new entry, and a list replaced", sample, `{bindings: [{id: b, sender_id: out, address: x, session_id: ""}], routes: [{id: forward, bindings: [b]}]}`,
		edit("routes:", "  - {id: b, sender_id: out, address: x}\nroutes:", "[archive]", "[b]")},
	{"a topic that stays keeps its qos", edit("qos: 1", "qos: 1\n      - {topic: old}"),
		`receivers: [{id: in, topics: [{topic: "$share/g/température/#"}, {topic: new}]}]`, edit("qos: 1", "qos: 1\n      - {topic: new}")},
	{"an alias is the same transport", sample, `sessions: [{id: broker, transport: mqtt}]`, sample},
	{"a resolver of another type", withResolver, `routes: [{id: forward, resolver: {type: static}}]`, withRoute("resolver: {type: static}")},
	{"a resolver of the same type", withResolver, `routes: [{id: forward, resolver: {type: header_map, header_key: j}}]`,
		strings.Replace(withResolver, "header_key: k", "header_key: j", 1)},
	{"redacted values keep", withSecrets, `{http: {admin_api_keys: {ops: "[REDACTED]"}},
		sessions: [{id: a, options: {session: {password: "[REDACTED]", broker_url: "tcp://[REDACTED]@moved:1883"}}}]}`,
		strings.Replace(withSecrets, "@one", "@moved", 1)},
	{"a secret is overwritten", withSecrets, `sessions: [{id: a, options: {session: {password: new}}}]`, strings.Replace(withSecrets, "hunter2-a", "new", 1)},
}

func TestMerge(t *testing.T) {
	for _, c := range merges {
		t.Run(c.name, func(t *testing.T) {
			base := parse(t, c.base)
			before := digest(t, base)
			merged, err := base.Merge(catalog, parse(t, c.patch))
			if err != nil {
				t.Fatal(err)
			}
			if digest(t, parse(t, string(merged.Bytes()))) != digest(t, parse(t, c.want)) {
				t.Errorf("got\n%s\nwant\n%s", merged.Bytes(), c.want)
			}
			if digest(t, base) != before {
				t.Error("the base changed")
			}
		})
	}
}

func TestMergeKeepsMistakesVisible(t *testing.T) {
	for patch, want := range map[string]string{
		`brigde: {}`:                                `brigde: unknown key`,
		`bridge: {log_levl: ""}`:                    `bridge.log_levl: unknown key`,
		`bridge: loud`:                              `bridge: expected a mapping`,
		`routes: [{policy: {}}]`:                    `routes[1].id`,
		`senders: [{id: out}, {id: out}]`:           `senders[1].id`,
		`http: {admin_api_key: "[REDACTED]"}`:       `none is stored here`,
		`sessions: [{id: broker, transport: pipe}]`: ErrOptionsLost.Error(),
	} {
		merged, err := parse(t, sample).Merge(catalog, parse(t, patch))
		if err == nil {
			_, err = merged.Check(catalog)
		}
		if _, ok := errors.AsType[Problems](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", patch, err, want)
		}
	}
}

func TestMergeReplacesTheOptionsOfAnotherTransport(t *testing.T) {
	merged, err := parse(t, sample).Merge(catalog, parse(t, `sessions: [{id: broker, transport: pipe, options: {width: 3}}]`))
	if err != nil {
		t.Fatal(err)
	}
	if text := string(merged.Bytes()); strings.Contains(text, "broker_url") || !strings.Contains(text, "width: 3") {
		t.Errorf("got\n%s", text)
	}
}

// FuzzMerge holds that any result can be stored and read back, and that a valid
// one loses no entry and means the same after the same patch again.
func FuzzMerge(f *testing.F) {
	for _, c := range merges {
		f.Add(c.base, c.patch)
	}
	f.Fuzz(func(t *testing.T, baseText, patchText string) {
		base, baseErr := Parse("base", []byte(baseText))
		patch, patchErr := Parse("patch", []byte(patchText))
		if baseErr != nil || patchErr != nil {
			return
		}
		merged, err := base.Merge(catalog, patch)
		if err != nil {
			return
		}
		stored := parse(t, string(merged.Bytes()))
		if !bytes.Equal(stored.root.appendJSON(nil), merged.root.appendJSON(nil)) {
			t.Fatalf("reads back differently:\n%s", merged.Bytes())
		}
		was, baseErr := base.Check(catalog)
		is, err := stored.Check(catalog)
		if baseErr != nil || err != nil {
			return
		}
		if len(is.Sessions) < len(was.Sessions) || len(is.Routes) < len(was.Routes) || len(is.Bindings) < len(was.Bindings) {
			t.Fatalf("an entry was removed:\n%s", merged.Bytes())
		}
		if again, err := stored.Merge(catalog, patch); err == nil && digest(t, again) != digest(t, stored) {
			t.Fatalf("patching again changed\n%s\nto\n%s", stored.Bytes(), again.Bytes())
		}
	})
}
