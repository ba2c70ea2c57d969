package rig

import (
	"fmt"
	"strings"
)

const (
	sourceRoot      = "in"
	destinationRoot = "out"
)

func topic(root string, route int) string { return fmt.Sprintf("%s/%d/reading", root, route) }

func matches(filter, topic string) bool {
	if groupAndFilter, shared := strings.CutPrefix(filter, "$share/"); shared {
		_, filter, _ = strings.Cut(groupAndFilter, "/")
	}
	more := true
	for want := range strings.SplitSeq(filter, "/") {
		if want == "#" {
			return true
		}
		level, rest, found := strings.Cut(topic, "/")
		if !more || want != level && want != "+" {
			return false
		}
		topic, more = rest, found
	}
	return !more
}
