package main

import (
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/amqp"
	"github.com/cohort-bridge/cohort/dataplane/http"
	"github.com/cohort-bridge/cohort/dataplane/mllp"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/nats"
	"github.com/cohort-bridge/cohort/dataplane/processors"
	"github.com/cohort-bridge/cohort/dataplane/webhook"
)

// plugins lists the protocols and processors that this binary has.
func plugins() []dataplane.Plugin {
	return append(processors.All(),
		mqtt.Transport(),
		nats.Transport(),
		amqp.Transport(),
		http.Transport(),
		webhook.Transport(),
		mllp.Transport(),
	)
}
