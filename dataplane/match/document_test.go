package match_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane/match"
)

var documents = []string{
	`{"a":1,"b":{"c":[1,-0.5e+3,true,false,null,{},[]]},"long key of text":"caf\u00e9 é \"quoted\" \\ \/ and more than eight bytes"}`,
	" {\n\"\\u0061\" : \"x,}\" ,\t\"\" : [ ] , \"q\\\"\" : 0 , \"a\" : 2 }\r\n", `{}`, `[{"a":1},"b"]`, `"text"`, `-10.25E7`,
}

// agreeWithStandardLibrary checks the verdict on a payload, and where each member is.
func agreeWithStandardLibrary(t *testing.T, payload []byte) {
	var d match.Document
	err := d.Load(payload)
	if !errors.Is(err, match.ErrTooDeep) && (err == nil) != json.Valid(payload) {
		t.Fatalf("%q: %v", payload, err)
	}
	if err != nil || !d.IsObject() {
		return
	}
	decoder, seen := json.NewDecoder(strings.NewReader(string(payload))), map[string]bool{}
	for _, _ = decoder.Token(); decoder.More(); {
		token, err := decoder.Token()
		var value json.RawMessage
		if err := errors.Join(err, decoder.Decode(&value)); err != nil {
			t.Fatal(err)
		}
		// The standard library replaces what is not UTF-8.
		if key := token.(string); !seen[key] && !strings.Contains(key, "\ufffd") {
			seen[key] = true
			if start, end, _ := d.Member(key); string(payload[start:end]) != string(value) {
				t.Fatalf("%q: member %q is %q, want %q", payload, key, payload[start:end], value)
			}
		}
	}
}

func TestEveryOneByteChangeIsJudgedAsTheStandardLibraryDoes(t *testing.T) {
	for _, document := range documents {
		for i := range len(document) {
			agreeWithStandardLibrary(t, []byte(document[:i]))
			agreeWithStandardLibrary(t, []byte(document[:i]+document[i+1:]))
			for c := range 256 {
				agreeWithStandardLibrary(t, []byte(document[:i]+string([]byte{byte(c)})+document[i+1:]))
			}
		}
	}
}

func FuzzDocument(f *testing.F) {
	for _, document := range documents {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, payload []byte) { agreeWithStandardLibrary(t, payload) })
}
