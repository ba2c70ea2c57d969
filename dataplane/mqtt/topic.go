package mqtt

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cohort-bridge/cohort/dataplane"
)

const sharePrefix = "$share/"

// checkText refuses what an MQTT string cannot hold. Brokers hang up on it.
func checkText(text string) error {
	if len(text) > math.MaxUint16 {
		return fmt.Errorf("it has %d bytes, and MQTT allows %d", len(text), math.MaxUint16)
	}
	for i, r := range text {
		if r >= ' ' && r <= '~' {
			continue
		}
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return errors.New("it is not valid UTF-8")
		}
		if unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r) {
			return fmt.Errorf("it holds %U, which MQTT does not allow", r)
		}
	}
	return nil
}

// checkTopic refuses a topic that cannot be published to. Text from a message
// may not choose one of the broker's own, which start with $.
func checkTopic(topic string, untrusted bool) error {
	switch {
	case topic == "":
		return errors.New("there is no topic: set the binding's address or the sender's default_topic")
	case strings.IndexByte(topic, '+') >= 0 || strings.IndexByte(topic, '#') >= 0:
		return errors.New("a topic to publish to cannot hold the wildcards + and #")
	case untrusted && topic[0] == '$':
		return errors.New("a topic taken from a message cannot start with $")
	}
	if err := checkText(topic); err != nil {
		return fmt.Errorf("the topic is not valid: %w", err)
	}
	return nil
}

// filter is a topic filter, without any $share/group/ prefix.
type filter struct {
	*dataplane.Pattern
	shared bool
}

func parseFilter(text string) (*filter, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	f := &filter{}
	if afterPrefix, shared := strings.CutPrefix(text, sharePrefix); shared {
		var group string
		group, text, _ = strings.Cut(afterPrefix, "/")
		if group == "" || text == "" || strings.ContainsAny(group, "+#") {
			return nil, errors.New("a shared subscription is written $share/GROUP/FILTER")
		}
		f.shared = true
	}
	var err error
	f.Pattern, err = dataplane.ParsePattern(text, "/", "+", "#")
	return f, err
}

// Match keeps the broker's own topics from a leading wildcard.
func (f *filter) Match(topic string) bool {
	return (!strings.HasPrefix(topic, "$") || !f.StartsWithWildcard()) && f.Pattern.Match(topic)
}
