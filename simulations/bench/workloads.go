package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/simulations/bench/rig"
)

// Workload is one comparison. Whatever an entry leaves out is as in the headline, except its QoS.
type Workload struct {
	Name, Summary string
	rig.Load
	// Subjects take turns in each round. The first is compared with each of the others.
	Subjects []Subject

	TLS bool
	// RealBrokers puts a Mosquitto on each side of the bridge, with the rig as their client.
	RealBrokers bool
	// Members of a cohort share the source's subscription. One is a standalone bridge.
	Members int
	// Exclusive has one member hold the source, so that the cohort has one window as its rival does.
	Exclusive bool
	// Sessions is how many connections to the source Cohort deals its routes to.
	Sessions int
	// RouteConfig holds more keys for each of Cohort's routes, as in "processors: [tidy]",
	// and Config more top-level YAML.
	RouteConfig, Config string
	// AcksFromStore allows Cohort to ack the source before the destination has the message.
	AcksFromStore bool
}

// Workloads is the table, with the headline first.
var Workloads = []Workload{
	{Name: "headline", Summary: "QoS 1, 256 B, window 1024", Load: rig.Load{QoS: 1}},
	{Name: "window-20", Summary: "window 20", Load: rig.Load{QoS: 1, Window: 20}},
	{Name: "16k", Summary: "16 KiB payloads", Load: rig.Load{QoS: 1, Size: 16 << 10}},
	{Name: "far", Summary: "20 ms round trip to the destination", Load: rig.Load{QoS: 1, RoundTrip: 20 * time.Millisecond}},
	{Name: "steady", Summary: "a steady 1,000 msg/s", Load: rig.Load{QoS: 1, Rate: 1000}},
	{Name: "qos0", Summary: "QoS 0", Load: rig.Load{QoS: 0}},
	{Name: "qos2", Summary: "QoS 2", Load: rig.Load{QoS: 2}},
	{Name: "tls", Summary: "TLS on both sides", Load: rig.Load{QoS: 1}, TLS: true},
	{Name: "members", Summary: "three members on a shared subscription", Load: rig.Load{QoS: 1}, Members: 3},
	{Name: "outbox", Summary: "stored on three members before the ack", Load: rig.Load{QoS: 1}, Members: 3, Exclusive: true,
		RouteConfig: "delivery_mode: shared_outbox", AcksFromStore: true},
	{Name: "routes", Summary: "1,000 routes over 100 sessions", Load: rig.Load{QoS: 1, Routes: 1000}, Sessions: 100,
		Subjects: []Subject{cohort, cohortWithOneRoute}},
	processing,
	{Name: "brokers", Summary: "between two real Mosquitto brokers", Load: rig.Load{QoS: 1}, RealBrokers: true},
	{Name: "ceiling", Summary: "the rig alone", Load: rig.Load{QoS: 1}, Subjects: []Subject{noBridge}},
}

func (w Workload) withDefaults() Workload {
	w.Size, w.Window = cmp.Or(w.Size, 256), cmp.Or(w.Window, 1024)
	w.Backlog = cmp.Or(w.Backlog, 2048)
	w.Routes, w.Sessions, w.Members = cmp.Or(w.Routes, 1), cmp.Or(w.Sessions, 1), cmp.Or(w.Members, 1)
	if w.Subjects == nil {
		w.Subjects = []Subject{cohort, mosquitto}
	}
	return w
}

// Select returns the workloads of a comma-separated list of names, or all for an empty one.
func Select(names string) ([]Workload, error) {
	if names == "" {
		return Workloads, nil
	}
	var known []string
	for _, w := range Workloads {
		known = append(known, w.Name)
	}
	var chosen []Workload
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("no workload is named %q: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, Workloads[i])
	}
	return chosen, nil
}
