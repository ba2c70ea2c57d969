package dataplane_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

type processorFunc func(*dataplane.Work) error

func (f processorFunc) Process(w *dataplane.Work) error { return f(w) }

// withProcessor gives the fixture a processor, and returns a document whose route uses it.
func (f *fixture) withProcessor(p path, process processorFunc) string {
	registry, err := dataplane.NewRegistry(f.peers.transport(), dataplane.ProcessorType{
		Schema: config.ProcessorSchema{Name: "custom"},
		Build:  func(*config.Processor) (dataplane.Processor, error) { return process, nil },
	})
	if err != nil {
		f.t.Fatal(err)
	}
	f.Reopen(func(o *dataplane.Options) { o.Plugins = registry })
	p.extra = "processors: [p], " + p.extra
	return document(p) + "processors: [{id: p, type: custom}]\n"
}

func (f *fixture) inject(i dataplane.Injection) error {
	i.RouteID = "r"
	return f.Inject(f.t.Context(), i)
}

func TestProcessorDecidesEachMessageAlone(t *testing.T) {
	f := newFixture(t)
	var delivered atomic.Int32
	f.Serve(f.withProcessor(path{to: "b,c"}, func(w *dataplane.Work) error {
		w.Watch(func(err error) {
			if err == nil {
				delivered.Add(1)
			}
		})
		switch numberOf(&w.Message) {
		case 0:
			panic("boom")
		case 1:
			return dataplane.ErrFiltered
		case 2:
			return errNo
		case 3:
			w.Binding = "r-c"
		}
		w.Payload = []byte("7")
		return nil
	}))
	f.a.publish("t", 0, 5, 0)
	f.awaitAcked()
	f.expectDeadLetters(2)
	if letter := f.DLQ.Letters()[0]; letter.ErrorCode != dataplane.CodePanic || !strings.Contains(letter.LastError, `"p": panic: boom`) {
		t.Errorf("letter %+v", letter)
	}
	if r := f.Route("r"); len(f.b.got()) != 1 || len(f.c.got()) != 2 || f.b.got()[0].n != 7 || r.Filtered != 1 || delivered.Load() != 2 {
		t.Errorf("b got %v, c got %v, %d watched: %+v", f.b.got(), f.c.got(), delivered.Load(), r)
	}
}

func TestProcessorCanMakeItsRouteWait(t *testing.T) {
	f := newFixture(t)
	calls := 0
	f.Serve(f.withProcessor(path{}, func(*dataplane.Work) error {
		if calls++; calls%3 == 0 {
			return &dataplane.Busy{RetryAfter: time.Millisecond, Err: errNo}
		}
		return nil
	}))
	f.a.publish("t", 0, 100, 0)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 100)
}

func TestResolvers(t *testing.T) {
	const rules = `type: rules, rules: [{binding_id: r-c, match: [{field: $.n, operator: gt, value: 5}]}, {binding_id: r-b, match: [{field: k, operator: eq, value: v}]}]`
	const byHeader = "type: header_map, header_key: k, header_map: {v: r-c}"
	for _, c := range []struct{ resolver, payload, header, want string }{
		{"type: static", "", "", "1 0"},
		{"type: all", "", "", "1 1"},
		{byHeader, "", "v", "0 1"},
		{byHeader, "", "w", "0 0"},
		{byHeader + ", default_binding: r-b", "", "w", "1 0"},
		{rules, `{"n":6}`, "v", "0 1"},
		{rules, `{"n":5}`, "v", "1 0"},
		{rules, "not json", "w", "0 0"},
	} {
		t.Run(c.resolver[6:9], func(t *testing.T) {
			f := newFixture(t)
			f.Serve(document(path{to: "b,c", extra: "resolver: {" + c.resolver + "}"}))
			err := f.inject(dataplane.Injection{Message: dataplane.Message{Payload: []byte(c.payload), Headers: []dataplane.Header{{Name: "k", Value: c.header}}}})
			if got := fmt.Sprint(len(f.b.got()), len(f.c.got())); got != c.want || (err != nil) != (c.want == "0 0") || (err != nil) != (len(f.DLQ.Letters()) == 1) {
				t.Errorf("%+v: got %s, %v", c, got, err)
			}
		})
	}
}

func TestRulesWithEveryOperator(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct{ condition, meets, misses string }{
		{"eq, value: 7", "7.0", "8"},
		{`eq, value: "007"`, `"007"`, `"7"`},
		{"eq, value: 2027-01-04", `"2027-01-04"`, `"2027"`},
		{"eq, value: on", `"on"`, "true"},
		{"ne, value: a", `"b"`, `"a"`},
		{"prefix, value: ab", `"abc"`, `"cab"`},
		{"contains, value: b", `["a","b"]`, `["ab"]`},
		{`regex, value: '^\d+$'`, `"12"`, `"12a"`},
		{"gt, value: 1.5", "2", "1.5"},
		{"gte, value: -1", "-1", "-2"},
		{"lt, value: 1e3", "999", "1000"},
		{"lte, value: 9007199254740992", "9007199254740992", "9007199254740993"},
		{"exists", "null", ""},
		{"exists, value: false", "", "0"},
		{"in, value: [a, 2]", "2", `"b"`},
	} {
		f.Serve(document(path{to: "b,c", extra: "resolver: {type: rules, default_binding: r-b, rules: [{binding_id: r-c, match: [{field: '$[0]', operator: " + c.condition + "}]}]}"}))
		for value, want := range map[string]*peer{c.meets: f.c, c.misses: f.b} {
			before, total := len(want.got()), len(f.b.got())+len(f.c.got())
			err := f.inject(dataplane.Injection{Message: dataplane.Message{Payload: []byte("[" + value + "]")}})
			if err != nil || len(want.got()) != before+1 || len(f.b.got())+len(f.c.got()) != total+1 {
				t.Errorf("%s sent [%s] the wrong way: %v", c.condition, value, err)
			}
		}
	}
}

func TestInject(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{to: "b,c"}))
	if err := f.inject(dataplane.Injection{BindingID: "r-c"}); err != nil || len(f.b.got()) != 0 || len(f.c.got()) != 1 {
		t.Errorf("one binding: %v", err)
	}
	if err := f.inject(dataplane.Injection{BindingID: "gone"}); !errors.Is(err, dataplane.ErrUnknownBinding) {
		t.Errorf("unknown binding: %v", err)
	}
	if err := f.Inject(t.Context(), dataplane.Injection{RouteID: "gone"}); !errors.Is(err, dataplane.ErrUnknownRoute) {
		t.Errorf("unknown route: %v", err)
	}

	f.b.fail(errDown)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := f.Inject(ctx, dataplane.Injection{RouteID: "r", BindingID: "r-b"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("outage: %v", err)
	}
	f.b.fail(nil)
	if err := f.inject(dataplane.Injection{}); err != nil || len(f.b.got()) != 1 {
		t.Errorf("after the outage b has %v: %v", f.b.got(), err)
	}
	if err := errors.Join(f.Pause(t.Context()), f.inject(dataplane.Injection{})); !errors.Is(err, dataplane.ErrPaused) {
		t.Errorf("paused: %v", err)
	}
}

func TestSlowDestinationCostsNoMessageOverTheBudget(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{options: "budget: 10000"}))
	f.a.publish("t", 0, 3000, 0)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 3000)
}
