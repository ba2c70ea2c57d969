package nats_test

import (
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/nats"
)

func TestURLWithAQueryIsRefusedUnquoted(t *testing.T) {
	document := must(config.Parse("", []byte(`
bridge: {id: test}
sessions: [{id: s, transport: nats, options: {session: {broker_url: "nats://127.0.0.1:4222?token=hunter2"}}}]`)))
	_, err := document.Check(must(dataplane.NewRegistry(nats.Transport())).Catalog())
	if err == nil || !strings.Contains(err.Error(), "has no query") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
