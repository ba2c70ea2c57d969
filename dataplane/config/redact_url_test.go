package config

import (
	"fmt"
	"strings"
	"testing"
)

func withURL(t *testing.T, url string) *Document {
	t.Helper()
	return parse(t, edit("tcp://127.0.0.1:1883", fmt.Sprintf("%q", url)))
}

func TestURLsHideTheirQuery(t *testing.T) {
	for written, shown := range map[string]string{
		"tcp://h/mqtt?v=1&token=hunter2":        "tcp://h/mqtt?[REDACTED]",
		"tcp://h?hunter2":                       "tcp://h?[REDACTED]",
		"tcp://me:hunter2@h?sig=hunter2#x":      "tcp://[REDACTED]@h?[REDACTED]",
		"tcp://h?user=me@plant&token=hunter2":   "[REDACTED]",
		"tcp://me:hunter2?hunter2@h":            "[REDACTED]",
		"tcp://h?a=${A}&token=hunter2":          "tcp://h?[REDACTED]",
		"tcp://h?token=${T:-hunter2}":           "tcp://h?[REDACTED]",
		"${BASE}/mqtt?token=hunter2":            "${BASE}/mqtt?[REDACTED]",
		"${URL:-tcp://h/mqtt?token=hunter2}":    "${URL:-tcp://h/mqtt?[REDACTED]}",
		"${URL:-tcp://h?v=1}&token=hunter2":     "[REDACTED]",
		"tcp://h?a=${A}&token=${file:/run/key}": "tcp://h?a=${A}&token=${file:/run/key}",
		`^https?://(www\.)?example`:             `^https?://(www\.)?example`,
	} {
		stored := withURL(t, written)
		redacted := parse(t, string(stored.Redacted(catalog).Bytes()))
		if got, _ := redacted.root.find("sessions[0].options.session.broker_url"); got.text != shown {
			t.Errorf("%s shows as %s, want %s", written, got.text, shown)
		}
		changes, err := Diff(catalog, parse(t, sample), stored)
		if err != nil || len(changes) != 1 || changes[0].After != shown {
			t.Errorf("%s: the diff is %v, %v", written, changes, err)
		}
		if restored, err := redacted.Unredact(catalog, stored); err != nil || digest(t, restored) != digest(t, stored) {
			t.Errorf("%s does not survive being posted back: %v", written, err)
		}
	}
}

func TestEditedURLKeepsEachSecretInItsPlace(t *testing.T) {
	const both = "tcp://me:pw@h/a?token=t"
	for _, c := range []struct{ stored, posted, want string }{
		{both, "tcp://[REDACTED]@moved/b?[REDACTED]", "tcp://me:pw@moved/b?token=t"},
		{both, "tcp://me:new@h/a?[REDACTED]", "tcp://me:new@h/a?token=t"},
		{both, "tcp://[REDACTED]@h/a?token=new", "tcp://me:pw@h/a?token=new"},
		{"${U:-tcp://h?token=t}", "${U:-tcp://moved?[REDACTED]}", "${U:-tcp://moved?token=t}"},
		{both, "tcp://h/[REDACTED]", ""},
		{both, "tcp://h/a?token=[REDACTED]", ""},
		{"tcp://h?token=t", "tcp://[REDACTED]@h", ""},
		{"tcp://h?user=a@b&token=t", "tcp://h?[REDACTED]", ""},
	} {
		restored, err := withURL(t, c.posted).Unredact(catalog, withURL(t, c.stored))
		if c.want == "" {
			if err == nil || !strings.Contains(err.Error(), "none is stored here") {
				t.Errorf("%s over %s: got %v", c.posted, c.stored, err)
			}
		} else if err != nil || digest(t, restored) != digest(t, withURL(t, c.want)) {
			t.Errorf("%s over %s is not %s: %v", c.posted, c.stored, c.want, err)
		}
	}
}
