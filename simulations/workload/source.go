package workload

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

const (
	// A message's identity is in a header and in its payload, since a route may lose either.
	identityHeader = "simulation-message"
	labelHeader    = "simulation-change"
)

// Source is a topic that a route reads.
type Source struct {
	Route, Topic string
	// Broker is an index into Workload.Brokers.
	Broker int
	// Exclusive says that one member at a time reads it, so that it has one order.
	Exclusive bool
	Outbox    bool
	// Destinations must each get every message.
	Destinations []Destination
}

var (
	sharePrefix = regexp.MustCompile(`^\$share/[^/]+/`)
	placeholder = regexp.MustCompile(`\{([^{}]+)\}`)
	identity    = regexp.MustCompile(`simulated-(\d+)-(\d+)`)
	wildcards   = strings.NewReplacer("+", filler, "#", filler)
)

func headerless(s *config.Session) bool {
	return s.Options.(*mqtt.SessionOptions).Session.ProtocolVersion != "v5"
}

func receiverOf(cfg *config.Config, route config.Route) config.Receiver {
	return cfg.Receivers[slices.IndexFunc(cfg.Receivers, func(r config.Receiver) bool { return r.ID == route.ReceiverID })]
}

func (w *Workload) findSources(cfg *config.Config, brokerOf map[string]int) {
	modes := map[string]config.SessionMode{}
	for _, s := range cfg.Sessions {
		modes[s.ID] = s.Mode
		w.Headerless = w.Headerless || headerless(&s)
	}
	for _, s := range cfg.Senders {
		w.Brokers[brokerOf[s.SessionID]].Destination = true
	}
	for _, b := range cfg.Bindings {
		for _, found := range placeholder.FindAllStringSubmatch(b.Address, -1) {
			name := found[1]
			if !strings.HasPrefix(name, "mqtt.") && !strings.HasPrefix(name, "match.") && !slices.Contains(w.headers, name) {
				w.headers = append(w.headers, name)
			}
		}
	}
	for _, route := range cfg.Routes {
		receiver := receiverOf(cfg, route)
		mode := modes[receiver.SessionID]
		for _, t := range receiver.Topics {
			source := Source{
				Route: route.ID, Topic: wildcards.Replace(sharePrefix.ReplaceAllString(t.Topic, "")), Broker: brokerOf[receiver.SessionID],
				Exclusive: mode == config.Exclusive, Outbox: route.DeliveryMode == config.SharedOutbox,
			}
			if strings.HasPrefix(source.Topic, "$") {
				w.note("route %q gets no messages at %s, where only a broker publishes", route.ID, t.Topic)
				continue
			}
			if !mode.Durable() || t.QoS == 0 {
				w.note("route %q reads at QoS 0 or on an ephemeral session, so a crash will lose messages", route.ID)
			}
			w.Brokers[source.Broker].Source = true
			w.Sources = append(w.Sources, source)
		}
	}
}

// Message returns the message with a number for Sources[source].
func (w *Workload) Message(source, number int) *paho.Publish {
	id := fmt.Sprintf("simulated-%d-%d", source, number)
	properties := new(paho.PublishProperties)
	properties.User.Add(identityHeader, id)
	for _, name := range w.headers {
		properties.User.Add(name, filler)
	}
	return &paho.Publish{Topic: w.Sources[source].Topic, QoS: 1, Properties: properties, Payload: fmt.Appendf(nil, `{"id":%q}`, id)}
}

// Marks are what a message says of itself.
type Marks struct {
	Source, Number int
	// Label is that of the Change that routed it.
	Label int
}

// Identify reads a message that came from Message, and reports false for any other.
func (w *Workload) Identify(payload []byte, headers paho.UserProperties) (marks Marks, ours bool) {
	found := identity.FindStringSubmatch(headers.Get(identityHeader) + " " + string(payload))
	if found == nil {
		return marks, false
	}
	// The pattern admits only digits, and no label is the first version's.
	marks.Source, _ = strconv.Atoi(found[1])
	marks.Number, _ = strconv.Atoi(found[2])
	marks.Label, _ = strconv.Atoi(headers.Get(labelHeader))
	return marks, marks.Source < len(w.Sources)
}
