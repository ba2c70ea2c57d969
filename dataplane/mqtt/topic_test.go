package mqtt

import (
	"strings"
	"testing"
)

func TestFilterMatchesAndCaptures(t *testing.T) {
	for _, c := range []struct {
		filter, topic string
		// captures are the one-level wildcards and then the rest; "-" is no match.
		captures string
	}{
		{"a/b", "a/b", ""}, {"a/b", "a/b/", "-"}, {"a/b", "a", "-"},
		{"a/#", "a", ""}, {"a/#", "a/b/c", "b/c"}, {"a/#", "ab", "-"},
		{"a/+", "a/", ""}, {"a/+", "a", "-"}, {"+/+", "/x", ",x"},
		{"+/b/+/#", "ä/b/c/d/e", "ä,c,d/e"},
		{"#", "$SYS/x", "-"}, {"+/x", "$SYS/x", "-"}, {"$SYS/#", "$SYS/x", "x"},
		{"$share/g/a/+", "a/b", "b"}, {"$share/g/#", "a/b", "a/b"},
	} {
		f, err := parseFilter(c.filter)
		if err != nil {
			t.Fatal(err)
		}
		got := []string{"-"}
		if f.Match(c.topic) {
			got = nil
			levels, rest := f.Wildcards()
			for n := range levels {
				got = append(got, f.Capture(c.topic, n+1))
			}
			if rest {
				got = append(got, f.Capture(c.topic, 0))
			}
		}
		if strings.Join(got, ",") != c.captures {
			t.Errorf("%q on %q: got %q, want %q", c.filter, c.topic, got, c.captures)
		}
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	for _, text := range []string{"a/#/b", "a#", "a/b+", "$share/g", "$share//a", "$share/+/a", "a\x00"} {
		if _, err := parseFilter(text); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}

func TestTopicsThatBrokersHangUpOnAreRefused(t *testing.T) {
	for _, topic := range []string{"", "a/+", "a/#", "a\n", "a\xff", "a\u0085", "a\uffff", "$SYS/x", strings.Repeat("a", 65536)} {
		if checkTopic(topic, true) == nil {
			t.Errorf("accepted %.20q", topic)
		}
	}
	for _, topic := range []string{"a b/ü/\ufffd/$", "$aws/things", "/"} {
		if err := checkTopic(topic, false); err != nil {
			t.Errorf("%q: %v", topic, err)
		}
	}
}
