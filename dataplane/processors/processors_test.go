package processors_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/processors"
)

func load(kind, options string) (dataplane.Processor, error) {
	registry, err := dataplane.NewRegistry(processors.All()...)
	if err != nil {
		return nil, err
	}
	document, err := config.Parse("test.yaml", fmt.Appendf(nil, "bridge: {id: t}\nprocessors: [{id: p, type: %s, options: {%s}}]", kind, options))
	if err != nil {
		return nil, err
	}
	cfg, err := document.Resolve(registry.Catalog(), config.Env{})
	if err != nil {
		return nil, err
	}
	all := processors.All()
	at := slices.IndexFunc(all, func(p dataplane.Plugin) bool { return p.(dataplane.ProcessorType).Schema.Name == kind })
	return all[at].(dataplane.ProcessorType).Build(&cfg.Processors[0])
}

func build(t testing.TB, kind, options string) dataplane.Processor {
	t.Helper()
	p, err := load(kind, options)
	if err != nil {
		t.Fatalf("%s: %v", options, err)
	}
	return p
}

// work makes a message with headers written as NAME=VALUE.
func work(payload string, headers ...string) *dataplane.Work {
	w := &dataplane.Work{Message: dataplane.Message{Topic: "plant/7", QoS: 1, Payload: []byte(payload)}}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, "=")
		w.Headers = append(w.Headers, dataplane.Header{Name: name, Value: value})
	}
	return w
}

// verdict runs a processor, holding it to its promise not to write into what routes share.
func verdict(t *testing.T, p dataplane.Processor, w *dataplane.Work) string {
	t.Helper()
	shared, payload, headers := w.Message, slices.Clone(w.Payload), slices.Clone(w.Headers)
	err := p.Process(w)
	if !slices.Equal(shared.Payload, payload) || !slices.Equal(shared.Headers, headers) {
		t.Errorf("the original changed to %s %v", shared.Payload, shared.Headers)
	}
	failure, failed := errors.AsType[*dataplane.Failure](err)
	switch {
	case failed:
		return failure.Code
	case errors.Is(err, dataplane.ErrFiltered):
		return "filtered"
	case err != nil:
		return err.Error()
	}
	return "pass" + w.Binding
}

const invalid = dataplane.CodeInvalidPayload

func TestFilter(t *testing.T) {
	const hot = `conditions: [{field: $.t, operator: gt, value: 20}]`
	for _, c := range []struct{ options, payload, want string }{
		{hot, `{"t":21}`, "pass"}, {hot, `{"t":20}`, "filtered"}, {hot, `{}`, "filtered"},
		{hot + ", invert: true", `{"t":21}`, "filtered"}, {hot + ", invert: true", `{"t":2}`, "pass"},
		{hot + ", action: drop", `{"t":21}`, "filtered"}, {hot + ", action: drop", `{"t":2}`, "pass"},
		{hot + ", action: route, route_to: -hot", `{"t":21}`, "pass-hot"}, {hot + ", action: route, route_to: -hot", `{"t":2}`, "pass"},
		{hot, `{"t":21`, invalid}, {hot + ", invert: true", `no`, invalid}, {hot, strings.Repeat("[", 200) + strings.Repeat("]", 200), invalid},
		{hot + ", max_payload_bytes: 4", `{"t":21}`, dataplane.CodeTooLarge},
		{`conditions: [{field: subject, operator: prefix, value: plant/}]`, "\xff", "pass"},
	} {
		if got := verdict(t, build(t, "filter", c.options), work(c.payload)); got != c.want {
			t.Errorf("%s on %.20s: %s, want %s", c.options, c.payload, got, c.want)
		}
	}
}

func TestExpressions(t *testing.T) {
	const reading = `{"t":21.5,"id":9007199254740993,"ok":true,"a.b":1,"items":[{"n":1},{"n":5}],"site":{"name":"Oslo"}}`
	for _, c := range []struct{ expression, payload, want string }{
		{`payload.t > 20 && payload.site.name == "Oslo"`, reading, "pass"},
		{`payload.id == 9007199254740993`, reading, "pass"}, {`payload.id == 9007199254740992`, reading, "filtered"},
		{`payload.ok`, reading, "pass"}, {`payload["a.b"] == 1`, reading, "pass"},
		{`payload.items[1].n == 5 && payload.items[-1].n == 5 && any(payload.items, .n > 4)`, reading, "pass"},
		{`payload?.gone?.deeper == nil && (payload.gone.deeper ?? 7) == 7`, reading, "pass"},
		{`"ok" in payload && payload[headers.field] == 21.5`, reading, "pass"},
		{`let site = payload.site; site.name startsWith "O"`, reading, "pass"},
		{`payload > 20`, "21", "pass"}, {`payload.gone > 20`, reading, invalid}, {`payload.t`, reading, invalid},
		{`payload.t > 20`, `{"t":21`, invalid},
		{`subject == "other" && payload.t > 20`, "\xff", "filtered"},
		{`text contains "ERROR" && topic == "plant/7" && qos == 1 && !retained`, "an ERROR", "pass"},
		{`headers.field == "t" && headers["mqtt.topic"] == topic && headers.gone == nil && "field" in headers`, "", "pass"},
	} {
		p := build(t, "filter", "expression: '"+c.expression+"'")
		if got := verdict(t, p, work(c.payload, "field=t")); got != c.want {
			t.Errorf("%s: %s, want %s", c.expression, got, c.want)
		}
	}
}

func TestTransform(t *testing.T) {
	convert := func(how string) string { return "mappings: [{source: $.v, target: v, transform: " + how + "}]" }
	for _, c := range []struct{ options, payload, want string }{
		{`mappings: [{source: $.id, target: meta.id}]`, `{"z":1.10,"id":123456789012345678901234,"a":"\u00e9"}`,
			`{"z":1.10,"id":123456789012345678901234,"a":"\u00e9","meta":{"id":123456789012345678901234}}`},
		{`mappings: [{source: $.a, target: b}, {source: $.b, target: a}]`, `{"a":1,"b":[2]}`, `{"a":[2],"b":1}`},
		{`mappings: [{source: "$.l[1]", target: "$['x.y'].7"}, {source: $.gone, target: g}], drop_unmapped: true`, `{"l":[1,2]}`, `{"x.y":{"7":2}}`},
		{`mappings: [{source: $.a, target: "$.l[0]"}, {source: $.a, target: "$['#|@']"}]`, ` {"a":1}`, `{"a":1,"l":[1],"#|@":1}`},
		{`mappings: [{source: header.note, target: note}, {source: subject, target: s}]`, `{}`, `{"note":"\",\"admin\":true","s":"plant/7"}`},
		{`mappings: [{source: $.body, target: $}]`, `{"body":{"a":1}}`, `{"a":1}`},
		{`mappings: [{source: $, target: value}], drop_unmapped: true`, `21.5`, `{"value":21.5}`},
		{`mappings: [{source: $, target: value}]`, `21.5`, invalid},
		{`mappings: [{source: $.a, target: a.b}]`, `{"a":1}`, invalid},
		{`mappings: [{source: $.a, target: b, default_value: {k: [1]}}, {target: c, default_value: x}]`, `{"a":null}`, `{"a":null,"b":{"k":[1]},"c":"x"}`},
		{`mappings: [{source: $.a, target: b}]`, `{"a":null}`, `{"a":null,"b":null}`},
		{`mappings: [{source: $.a, target: b, required: true}]`, `{}`, invalid},
		{`mappings: [{source: $.a, target: b}]`, `{"a":1,}`, invalid},
		{`mappings: [{source: $.a, target: n.x}, {source: $.a, target: b.d}, {source: $.b.c, target: a}, {source: $.a, target: n.y}]`,
			`{ "a" : 1 , "b" : {"c":2} }`, `{ "a" : 2 , "b" : {"c":2,"d":1},"n":{"x":1,"y":1} }`},
		{`mappings: [{source: $.a, target: x}, {source: $.b, target: $}, {source: $.a, target: y}]`, `{"a":1,"b":{ }}`, `{"y":1 }`},
		{`mappings: [{source: "$[0]", target: "$[1].a"}]`, `[1,{}]`, `[1,{"a":1}]`},
		{convert("string"), `{"v":12345678901234567890}`, `{"v":"12345678901234567890"}`},
		{convert("int"), `{"v":"0012345678901234567890.9"}`, `{"v":12345678901234567890}`},
		{convert("int"), `{"v":-1.59e2}`, `{"v":-159}`}, {convert("int"), `{"v":-0.5}`, `{"v":0}`},
		{convert("float"), `{"v":" +21.50"}`, `{"v":21.50}`}, {convert("float"), `{"v":".5"}`, `{"v":0.5}`}, {convert("float"), `{"v":"NaN"}`, invalid},
		{convert("bool"), `{"v":"1"}`, `{"v":true}`}, {convert("bool"), `{"v":"maybe"}`, invalid},
		{convert("base64encode"), `{"v":"hi"}`, `{"v":"aGk="}`}, {convert("base64decode"), `{"v":"aGk="}`, `{"v":"hi"}`},
		{convert("base64decode"), `{"v":"/w=="}`, invalid}, {convert("string"), `{"v":""}`, `{"v":""}`},
		{convert("int") + ", fail_on_error: false", `{"v":"x"}`, `{"v":"x"}`},
		{convert("int, default_value: 0") + ", fail_on_error: false", `{"v":"x"}`, `{"v":0}`},
		{convert("int, required: true") + ", fail_on_error: false", `{"v":"x"}`, invalid},
	} {
		w := work(c.payload, `note=","admin":true`)
		got := verdict(t, build(t, "transform", c.options), w)
		if got == "pass" {
			got = strings.TrimSpace(string(w.Payload))
		}
		if got != c.want {
			t.Errorf("%s on %s:\n got %s\nwant %s", c.options, c.payload, got, c.want)
		}
	}
}

func TestHeadersAndTenants(t *testing.T) {
	const forbidden = dataplane.CodeForbidden
	for _, c := range []struct{ kind, options, headers, want string }{
		{"transform", `mappings: [{source: $.site, target: header.site}]`, "site=old", "[{site Oslo}]"},
		{"headers", `remove: [old, "debug-*"], copy: {new: old, from: mqtt.topic, none: gone}`, "k=1 debug-a=1 old=x k=2", "[{k 1} {k 2} {from plant/7} {new x}]"},
		{"headers", `set: {k: "3"}, set_if_absent: {a: "no", b: "yes"}`, "k=1 a=own k=2", "[{a own} {k 3} {b yes}]"},
		{"headers", `remove: ["*"]`, "a=1 x-bridge.correlation-id=c", "[{x-bridge.correlation-id c}]"},
		{"tenant", ``, "", "[]"}, {"tenant", `require_tenant: true`, "", forbidden},
		{"tenant", ``, "x-tenant-id=acme", "[{x-tenant-id acme} {x-bridge.tenant-id acme}]"},
		{"tenant", ``, "x-tenant-id=acme/../x", forbidden}, {"tenant", ``, "x-tenant-id=a x-tenant-id=b", forbidden},
		{"tenant", `tenant_header: t, allowed: [z, a]`, "t=z", "[{t z} {x-bridge.tenant-id z}]"},
		{"tenant", `tenant_header: t, allowed: [z, a]`, "t=b", forbidden}, {"tenant", `allowed: [a]`, "", forbidden},
	} {
		w := work(`{"site":"Oslo"}`, strings.Fields(c.headers)...)
		got := verdict(t, build(t, c.kind, c.options), w)
		if got == "pass" {
			got = fmt.Sprint(w.Headers)
		}
		if got != c.want {
			t.Errorf("%s on %s: %s, want %s", c.options, c.headers, got, c.want)
		}
	}
}

func TestBadOptionsAreLocated(t *testing.T) {
	for _, c := range [][3]string{
		{"filter", ``, "either conditions or an expression"},
		{"filter", `expression: "subject >"`, "column"}, {"filter", `expression: "subjet == 1"`, "unknown name subjet"},
		{"filter", `expression: subject`, "expected bool"}, {"filter", `expression: "let payload = 1; payload == 1"`, "expression"},
		{"filter", `expression: "true", action: route`, "route_to"},
		{"filter", `conditions: [{field: "$.a[*]", operator: exists}]`, "conditions[0].field"},
		{"filter", `conditions: [{field: a, operator: regex, value: "("}]`, "conditions[0].value"},
		{"transform", `mappings: []`, "must not be empty"}, {"transform", `mappings: [{source: a, target: b}]`, "mappings[0].source"},
		{"transform", `mappings: [{source: $.a, target: "b..c"}]`, "mappings[0].target"},
		{"transform", `mappings: [{source: $.a, target: header.X-Bridge.route-override}]`, "belong to the bridge"},
		{"headers", ``, "at least one"}, {"headers", `set: {mqtt.topic: x}`, "belong to the bridge"}, {"headers", `remove: ["*a"]`, "remove[0]"},
		{"tenant", `allowed: ["a/b"]`, "allowed[0]"}, {"circuit_breaker", `key: header`, "key_header"},
	} {
		if _, err := load(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), "test.yaml:2") {
			t.Errorf("%s {%s}: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func BenchmarkFilterAndTransform(b *testing.B) {
	payload := `{"kind":"reading",`
	for i := 0; len(payload) < 990; i++ {
		payload += fmt.Sprintf(`"field_%d":"value number %d",`, i, i)
	}
	message := work(payload + `"sensor":{"id":"7","t":21.5}}`).Message
	transform := build(b, "transform", `mappings: [{source: $.sensor.t, target: celsius}]`)
	for name, options := range map[string]string{
		"conditions": `conditions: [{field: $.sensor.t, operator: gt, value: 20}]`, "expression": `expression: payload.sensor.t > 20`,
	} {
		filter := build(b, "filter", options)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				w := &dataplane.Work{Message: message}
				if err := errors.Join(filter.Process(w), transform.Process(w)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
