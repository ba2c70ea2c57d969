package main

import (
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

// plugins lists the protocols and processors that this binary has.
func plugins() []dataplane.Plugin {
	return []dataplane.Plugin{
		mqtt.Transport(),
	}
}
