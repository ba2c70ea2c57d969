package cases

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane"
)

// compare lists how an outcome differs from what is expected.
func (e Expect) compare(fate Fate, outcome dataplane.Outcome) (failures []string) {
	var cause string
	var sends []string
	for _, send := range outcome.Sends {
		sends = append(sends, fmt.Sprintf("%q by %s", send.Address, send.Binding))
	}
	if outcome.Failure != nil {
		cause = fmt.Sprintf("%s: %v", outcome.Failure.Code, outcome.Failure)
	}
	switch {
	case fate != e.Outcome && fate == Sent:
		return []string{fmt.Sprintf("outcome: want %s, got sent to %s", e.Outcome, strings.Join(sends, ", "))}
	case fate != e.Outcome && fate == Unrouted:
		return []string{fmt.Sprintf("outcome: want %s, got unrouted (no filter matches the topic)", e.Outcome)}
	case fate != e.Outcome:
		return []string{fmt.Sprintf("outcome: want %s, got %s (%s)", e.Outcome, fate, cause)}
	case !strings.Contains(cause, e.Error):
		failures = append(failures, fmt.Sprintf("error: want one with %q, got %q", e.Error, cause))
	}
	if e.Sends == nil {
		return failures
	}
	if len(*e.Sends) != len(sends) {
		return append(failures, fmt.Sprintf("sends: want %d, got %d (%s)", len(*e.Sends), len(sends), strings.Join(sends, ", ")))
	}
	for i, want := range *e.Sends {
		for _, failure := range want.compare(outcome.Sends[i]) {
			failures = append(failures, fmt.Sprintf("sends[%d].%s", i, failure))
		}
	}
	return failures
}

func (e ExpectSend) compare(got dataplane.Send) (failures []string) {
	differs := func(what, want, got string) {
		failures = append(failures, fmt.Sprintf("%s: want %s, got %s", what, want, got))
	}
	if e.Binding != "" && e.Binding != got.Binding {
		differs("binding", quote(e.Binding), quote(got.Binding))
	}
	if e.Address != "" && e.Address != got.Address {
		differs("address", quote(e.Address), quote(got.Address))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		if value, present := got.Message.Header(name); !present {
			differs("headers."+name, quote(e.Headers[name]), "none")
		} else if value != e.Headers[name] {
			differs("headers."+name, quote(e.Headers[name]), quote(value))
		}
	}
	for _, name := range e.WithoutHeaders {
		if value, present := got.Message.Header(name); present {
			differs("headers."+name, "none", quote(value))
		}
	}
	switch want, given, err := e.bytes(); {
	case err != nil:
		failures = append(failures, "payload: "+err.Error())
	case given && !bytes.Equal(want, got.Message.Payload) && (e.Base64 != nil || !sameJSON(want, got.Message.Payload)):
		differs("payload", quote(string(want)), quote(string(got.Message.Payload)))
	}
	return failures
}

// quote leaves JSON readable.
func quote(text string) string {
	if strings.Contains(text, `"`) && strconv.CanBackquote(text) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// sameJSON ignores spacing, the order of keys and the spelling of numbers, but none of their digits.
func sameJSON(a, b []byte) bool {
	var values [2]any
	for i, text := range [][]byte{a, b} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if !json.Valid(text) || decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return sameValue(values[0], values[1])
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameValue)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	case json.Number:
		b, _ := b.(json.Number)
		x, okX := new(big.Rat).SetString(string(a))
		y, okY := new(big.Rat).SetString(string(b))
		return a == b || okX && okY && x.Cmp(y) == 0
	default:
		return a == b
	}
}
