package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(sample)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	tabbed, err := json.MarshalIndent(parse(t, sample), "\t", "\t")
	if err != nil {
		t.Fatal(err)
	}
	want := resolve(t, sample, nil)
	for name, text := range map[string]string{
		"BOM":           "\ufeff" + sample,
		"CRLF":          strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16LE":      utf16(unicode.LittleEndian),
		"UTF-16BE":      utf16(unicode.BigEndian),
		"markers":       "# note\n---\n" + sample + "---\n",
		"quoted number": edit("qos: 1", `qos: "1"`),
		"whole float":   edit("qos: 1", "qos: 1.0"),
		"empty blocks":  sample + "    policy:\n    processors: []\nhttp: {}\n",
		"JSON in tabs":  "\t" + strings.NewReplacer("/", `\/`, "é", `\u00e9`).Replace(string(tabbed)),
		"anchors":       edit("id: broker", "id: &b broker", "id: out\n    session_id: broker", "<<: [{id: out}, {id: no, session_id: no}]\n    session_id: *b"),
	} {
		got := resolve(t, text, nil)
		got.source = want.source
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
		if digest(t, parse(t, string(parse(t, text).Bytes()))) != digest(t, parse(t, sample)) {
			t.Errorf("%s: the stored text has another digest", name)
		}
	}
	if got := resolve(t, `{"bridge": {"id": "\ud83d\ude00"}}`, nil).Bridge.ID; got != "😀" {
		t.Errorf("a surrogate pair gave %q", got)
	}
}

func TestUnreadableDocuments(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 50; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range [][2]string{
		{"# nothing\n", "empty"},
		{"- a", "must be a mapping"},
		{"a: 1\nb: caf\xe9\n", "c.yaml:2: the text is not valid UTF-8"},
		{"a\x00:\x00", "NUL bytes"},
		{"a: 1\nb: 2\na: 3", `c.yaml:3:1: the key "a" is already set on line 1`},
		{"{\"a\": 1,\n\t\"a\": 2}", `c.yaml:2:2: the key "a" is already set on line 1`},
		{"a: 1\n---\nb: 2", "c.yaml:2:1: a second YAML document"},
		{"a:\n\tb: 1", "c.yaml:2: malformed YAML or JSON: a tab is used"},
		{"a: {b: ${C}}", "quote any value that holds ${"},
		{"```yaml\na: 1\n```", "c.yaml:1: the text holds a Markdown fence"},
		{"// note\n{\n\"a\": 1}", "c.yaml:1: comments start with #"},
		{"bridge:\n  id:\u00a0a", "no-break space"},
		{`{"` + strings.Repeat("k", maxKeyBytes+1) + `": 1}`, "a key is longer"},
		{"a: {<<: 1}", "merges a mapping"},
		{"a: &a [*a]", "nested more than 64"},
		{"a: &a {<<: *a}", "nested more than 64"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than 64"},
		{strings.Repeat("[", 100_000), "depth"},
		{bomb, "once its aliases are expanded"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]", "once its aliases are expanded"},
		{strings.Repeat("#", MaxDocumentBytes+1), "limit of 4 MiB"},
	} {
		if got := problemsOf(t, c[0], nil); len(got) != 1 || !strings.Contains(got.Error(), c[1]) {
			t.Errorf("want %q, got:\n%v", c[1], got)
		}
	}
}

// FuzzDocument holds that whatever parses keeps its meaning when it is
// redacted, written as YAML or JSON, and restored.
func FuzzDocument(f *testing.F) {
	for _, seed := range []string{
		sample, withSecrets, withSession("password: a://b?c"), edit("1883", "1883/a?b=c"), edit("tcp://127.0.0.1:1883", "${U:-tcp://a:b@c?d=e}"),
		"bridge:\n  key one:\n  key two:\nother: {a: b}",
		`{"bridge": {"id": "<<", "instance_id": " a\n b"}, "version": 1}`,
		"bridge: &b {id: True}\nprocessors: [{<<: *b, type: stamp, options: {value: {a: [1.0, ~, '${X}', 0x1, True]}}}]",
		withRoute("resolver: {type: rules, rules: [{binding_id: archive, match: [{field: a, operator: eq, value: 1}]}]}"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := Parse("", data)
		if err != nil {
			return
		}
		_, _ = d.Resolve(catalog, envOf(map[string]string{"X": "1"}))
		redacted := d.Redacted(catalog)
		asJSON, err := json.Marshal(redacted)
		if err != nil {
			t.Fatal(err)
		}
		fromJSON, jsonErr := parse(t, string(asJSON)).Unredact(catalog, d)
		fromYAML, yamlErr := parse(t, string(redacted.Bytes())).Unredact(catalog, d)
		if _, err := d.Check(catalog); err != nil || bytes.Contains(data, []byte("REDACTED")) {
			return
		}
		if err := errors.Join(jsonErr, yamlErr); err != nil {
			t.Fatal(err)
		}
		for _, text := range [][]byte{d.Bytes(), fromJSON.Bytes(), fromYAML.Bytes()} {
			if again := parse(t, string(text)); digest(t, again) != digest(t, d) {
				changes, _ := Diff(catalog, d, again)
				t.Fatalf("%v in:\n%s", changes, text)
			}
		}
	})
}
