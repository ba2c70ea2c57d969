package nats

import (
	"errors"
	"strings"
	"unicode"

	"github.com/cohort-bridge/cohort/dataplane"
)

// maxSubject keeps a publish within the server's default limit on a protocol line.
const maxSubject = 2048

func checkTokens(subject string) error {
	if len(subject) > maxSubject || strings.ContainsFunc(subject, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return errors.New("a subject cannot hold spaces or control characters, or be over 2,048 bytes")
	}
	if subject == "" || subject[0] == '.' || subject[len(subject)-1] == '.' || strings.Contains(subject, "..") {
		return errors.New("a subject is words joined by dots, and none may be empty")
	}
	return nil
}

// checkSubject refuses a subject that cannot be published to. Text from a message may not choose one of the server's own.
func checkSubject(subject string, untrusted bool) error {
	if strings.ContainsAny(subject, "*>") {
		return errors.New("a subject to publish to cannot hold the wildcards * and >")
	}
	if untrusted && (strings.HasPrefix(subject, "$") || strings.HasPrefix(subject, "_INBOX")) {
		return errors.New("a subject taken from a message cannot start with $ or _INBOX")
	}
	return checkTokens(subject)
}

func parseFilter(text string) (*dataplane.Pattern, error) {
	if err := checkTokens(text); err != nil {
		return nil, err
	}
	return dataplane.ParsePattern(text, ".", "*", ">")
}
