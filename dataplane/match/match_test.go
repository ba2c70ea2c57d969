package match_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

type headers map[string]string

func (headers) SubjectOrTopic() string { return "plant/7/temp" }
func (h headers) Header(name string) (string, bool) {
	value, ok := h[name]
	return value, ok
}

func condition(field string, op config.Operator, value any) config.Condition {
	return config.Condition{Field: field, Operator: op, Value: config.Value{Data: value}}
}

func compile(t *testing.T, conditions ...config.Condition) *match.Matcher {
	t.Helper()
	m, err := match.Compile(conditions)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestOperators(t *testing.T) {
	fields := headers{"level": "10", "zip": "007", "empty": "", "flag": "true", "subject": "other", "nan": "NaN"}
	payload := []byte(`{"t":21.50,"id":9007199254740993,"ok":true,"none":null,"tags":["red","blue"],"name":"caf\u00e9",
		"a":{"b":[{"c":1}]},"a.b":2,"#":3,"@this":4,"x|y":5,"n?me":6}`)
	for _, c := range []struct {
		field string
		op    config.Operator
		value any
		want  bool
	}{
		{"subject", "eq", "plant/7/temp", true}, {"header.subject", "eq", "other", true},
		{"subject", "prefix", "plant/", true}, {"subject", "prefix", "temp", false},
		{"subject", "contains", int64(7), true}, {"subject", "regex", `^plant/\d/`, true}, {"subject", "regex", `^\d`, false},
		{"level", "gt", int64(9), true}, {"header.level", "gt", "10", false}, {"level", "gte", 10.0, true},
		{"level", "lt", int64(10), false}, {"level", "lte", int64(10), true}, {"nan", "lt", int64(1), false},
		{"zip", "eq", "7", false}, {"zip", "eq", int64(7), true}, {"flag", "eq", true, true},
		{"empty", "exists", nil, true}, {"gone", "exists", true, false}, {"gone", "exists", false, true}, {"level", "exists", "false", false},
		{"gone", "ne", "x", false}, {"gone", "eq", nil, false}, {"level", "ne", "x", true}, {"level", "ne", "10", false},
		{"level", "in", []any{"a", int64(10)}, true}, {"level", "in", []any{}, false},
		{"$.t", "eq", 21.5, true}, {"$.t", "eq", "21.5", true}, {"$.name", "gt", int64(0), false}, {"$.name", "eq", "café", true},
		{"$.id", "eq", int64(9007199254740992), false}, {"$.id", "gt", int64(9007199254740992), true}, {"$.id", "eq", "9007199254740993", true},
		{"$.ok", "eq", true, true}, {"$.ok", "eq", false, false}, {"$.none", "eq", nil, true}, {"$.none", "eq", "null", false}, {"$.none", "exists", nil, true},
		{"$.tags", "contains", "red", true}, {"$.tags", "contains", "re", false}, {"$.tags", "eq", []any{"red", "blue"}, true},
		{"$.tags[1]", "eq", "blue", true}, {"$.a.b[0].c", "eq", int64(1), true}, {"$['a.b']", "eq", int64(2), true},
		{"$.#", "eq", int64(3), true}, {"$.tags.#", "exists", nil, false}, {"$.@this", "eq", int64(4), true},
		{"$.x|y", "eq", int64(5), true}, {"$.n?me", "eq", int64(6), true},
	} {
		if got := compile(t, condition(c.field, c.op, c.value)).Match(fields, payload); got != c.want {
			t.Errorf("%s %s %#v is %t", c.field, c.op, c.value, got)
		}
	}
}

func TestThePayloadIsReadOnlyWhenItDecides(t *testing.T) {
	onPayload := condition("$.a", "eq", int64(1))
	for _, c := range []struct {
		matcher *match.Matcher
		payload string
		want    bool
		err     error
	}{
		{compile(t), "\xff", true, nil},
		{compile(t, onPayload, condition("subject", "eq", "no")), "\xff", false, nil},
		{compile(t, onPayload), `{"a":1`, false, match.ErrNotJSON},
		{compile(t, onPayload), strings.Repeat("[", 8<<20), false, match.ErrTooDeep},
		{compile(t, onPayload), `{"a":1,"b":"\"` + strings.Repeat("[", 500) + `"}`, true, nil},
		{compile(t, condition("$[0]", "exists", nil)), `"[1]"`, false, nil},
		{compile(t, condition("$", "gt", int64(20))), "21.5\n", true, nil},
	} {
		if got, err := c.matcher.Test(headers{}, []byte(c.payload), new(match.Document)); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%.20q gives %t, %v", c.payload, got, err)
		}
	}
}

func TestBadConditionsAreRefused(t *testing.T) {
	for _, c := range []config.Condition{
		condition("$.a[*]", "eq", "x"), condition("$..a", "eq", "x"), condition("$a", "eq", "x"), condition("header.", "eq", "x"),
		condition("a", "regex", "("), condition("a", "gt", "x"), condition("a", "in", "x"), condition("a", "like", "x"),
	} {
		if _, err := match.Compile([]config.Condition{c}); err == nil {
			t.Errorf("%v compiled", c)
		}
	}
}
