package match

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// predicate tests a field, which may be absent. A subject or header is a JSON string.
type predicate func(field gjson.Result) bool

// Text is a value as text: a string without its quotes, and anything else as it was written.
func Text(v gjson.Result) string {
	if v.Type == gjson.String {
		return v.Str
	}
	return v.Raw
}

func compilePredicate(op config.Operator, data any) (predicate, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, fmt.Errorf("the value is not JSON: %w", err)
	}
	value := gjson.ParseBytes(encoded)
	if op == config.OpExists {
		wanted := Text(value) != "false"
		return func(field gjson.Result) bool { return field.Exists() == wanted }, nil
	}
	holds, err := comparison(op, value)
	return func(field gjson.Result) bool { return field.Exists() && holds(field) }, err
}

var orderings = map[config.Operator][]int{config.OpGt: {1}, config.OpGte: {0, 1}, config.OpLt: {-1}, config.OpLte: {-1, 0}}

func comparison(op config.Operator, value gjson.Result) (predicate, error) {
	text, equal := Text(value), equalTo(value)
	switch op {
	case config.OpEq:
		return equal, nil
	case config.OpNe:
		return func(field gjson.Result) bool { return !equal(field) }, nil
	case config.OpPrefix:
		return func(field gjson.Result) bool { return strings.HasPrefix(Text(field), text) }, nil
	case config.OpContains:
		return func(field gjson.Result) bool {
			if field.IsArray() {
				return hasElement(field, equal)
			}
			return strings.Contains(Text(field), text)
		}, nil
	case config.OpRegex:
		pattern, err := regexp.Compile(text)
		return func(field gjson.Result) bool { return pattern.MatchString(Text(field)) }, err
	case config.OpIn:
		if !value.IsArray() {
			return nil, errors.New("in takes a list")
		}
		var choices []predicate
		for _, choice := range value.Array() {
			choices = append(choices, equalTo(choice))
		}
		return func(field gjson.Result) bool {
			return slices.ContainsFunc(choices, func(equal predicate) bool { return equal(field) })
		}, nil
	case config.OpGt, config.OpGte, config.OpLt, config.OpLte:
		bound, ok := numberOf(value)
		if !ok {
			return nil, fmt.Errorf("%s takes a number", op)
		}
		accepted := orderings[op]
		return func(field gjson.Result) bool {
			n, ok := numberOf(field)
			return ok && slices.Contains(accepted, n.compare(bound))
		}, nil
	}
	return nil, fmt.Errorf("there is no operator %q", op)
}

func hasElement(array gjson.Result, wanted predicate) (found bool) {
	array.ForEach(func(_, element gjson.Result) bool {
		found = wanted(element)
		return !found
	})
	return found
}

// equalTo compares as numbers when either side is one, since headers and references are always text.
func equalTo(value gjson.Result) predicate {
	switch value.Type {
	case gjson.Null:
		return func(field gjson.Result) bool { return field.Type == gjson.Null }
	case gjson.JSON:
		tree := value.Value()
		return func(field gjson.Result) bool {
			return field.Type == gjson.JSON && reflect.DeepEqual(field.Value(), tree)
		}
	}
	text := Text(value)
	wanted, numeric := numberOf(value)
	return func(field gjson.Result) bool {
		if numeric && (field.Type == gjson.Number || value.Type == gjson.Number) {
			n, ok := numberOf(field)
			return ok && n.compare(wanted) == 0
		}
		return field.Type != gjson.Null && Text(field) == text
	}
}

// number keeps its digits, because neighbouring 64-bit ids share one float.
type number struct {
	rounded float64
	digits  string
}

func numberOf(v gjson.Result) (number, bool) {
	const longest = 400 // a float has at most 309 digits before the point
	switch {
	case v.Type == gjson.Number:
		return number{v.Num, v.Raw}, true
	case v.Type != gjson.String || len(v.Str) > longest:
		return number{}, false
	}
	rounded, err := strconv.ParseFloat(v.Str, 64)
	return number{rounded, v.Str}, err == nil && !math.IsNaN(rounded) && !math.IsInf(rounded, 0)
}

func (n number) compare(other number) int {
	const exactBelow = 1 << 53
	if n.rounded == other.rounded && math.Abs(n.rounded) >= exactBelow {
		a, wholeA := new(big.Int).SetString(n.digits, 10)
		b, wholeB := new(big.Int).SetString(other.digits, 10)
		if wholeA && wholeB {
			return a.Cmp(b)
		}
	}
	return cmp.Compare(n.rounded, other.rounded)
}
