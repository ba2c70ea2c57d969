package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

// Destination is where one binding of a route must deliver a source's messages.
type Destination struct {
	Name string
	// Broker is an index into Workload.Brokers.
	Broker int
	Topic  string
}

// Unwatched is a binding of which a simulation can say nothing.
type Unwatched struct{ Name, Why string }

func destinationName(route, binding string) string {
	return fmt.Sprintf("binding %q of route %q", binding, route)
}

// forecast works out where messages must go, so that a destination that never gets one is missed.
type forecast struct {
	*Workload
	brokerOf map[string]int
	// receivers are by route id, and addresses and outlets, which are session ids, by binding id.
	receivers map[string]config.Receiver
	outlets   map[string]string
	addresses map[string]string
	sessions  map[string]*config.Session
}

func (w *Workload) findDestinations(plan *dataplane.Plan, brokerOf map[string]int) error {
	cfg := plan.Config()
	f := newForecast(w, cfg, brokerOf)
	watched, hidden := map[string]bool{}, map[string]string{}
	for i := range w.Sources {
		source := &w.Sources[i]
		for _, route := range plan.RoutesFor(source.Topic) {
			// A route on another session may compete for the message. It has a source of its own.
			if f.receivers[route].SessionID != f.receivers[source.Route].SessionID {
				continue
			}
			outcome, err := plan.Try(route, f.arrival(i))
			if err != nil {
				return fmt.Errorf("route %q: %w", route, err)
			}
			for _, send := range outcome.Sends {
				d := Destination{destinationName(route, send.Binding), brokerOf[f.outlets[send.Binding]], send.Address}
				if hidden[d.Name], err = f.whyHidden(*source, route, send); err != nil {
					return err
				} else if hidden[d.Name] == "" {
					source.Destinations, watched[d.Name] = append(source.Destinations, d), true
				}
			}
		}
	}
	for _, route := range cfg.Routes {
		for _, binding := range route.Bindings {
			if name := destinationName(route.ID, binding); !watched[name] {
				w.Unwatched = append(w.Unwatched, Unwatched{name, cmp.Or(hidden[name], "the route sends it no made-up message")})
			}
		}
	}
	return nil
}

func newForecast(w *Workload, cfg *config.Config, brokerOf map[string]int) forecast {
	f := forecast{
		Workload: w, brokerOf: brokerOf, receivers: map[string]config.Receiver{},
		outlets: map[string]string{}, addresses: map[string]string{}, sessions: map[string]*config.Session{},
	}
	for i, s := range cfg.Sessions {
		f.sessions[s.ID] = &cfg.Sessions[i]
	}
	for _, route := range cfg.Routes {
		f.receivers[route.ID] = receiverOf(cfg, route)
	}
	for _, b := range cfg.Bindings {
		sender := cfg.Senders[slices.IndexFunc(cfg.Senders, func(s config.Sender) bool { return s.ID == b.SenderID })]
		f.outlets[b.ID], f.addresses[b.ID] = sender.SessionID, cmp.Or(b.Address, sender.Options.(*mqtt.SenderOptions).Sender.DefaultTopic)
	}
	return f
}

// arrival is a source's first message as its session reads it. The others are alike.
func (f forecast) arrival(source int) dataplane.Message {
	published := f.Message(source, 0)
	m := dataplane.Message{Topic: published.Topic, Payload: published.Payload, QoS: published.QoS}
	if !headerless(f.sessions[f.receivers[f.Sources[source].Route].SessionID]) {
		for _, p := range published.Properties.User {
			m.Headers = append(m.Headers, dataplane.Header{Name: p.Key, Value: p.Value})
		}
	}
	return m
}

// keepsNumber reports whether a subscriber could tell which made-up message a send is.
func (f forecast) keepsNumber(send dataplane.Send) bool {
	var headers paho.UserProperties
	if id, kept := send.Message.Header(identityHeader); kept && !headerless(f.sessions[f.outlets[send.Binding]]) {
		headers.Add(identityHeader, id)
	}
	_, known := f.Identify(send.Message.Payload, headers)
	return known
}

// whyHidden says why a subscriber could not tell that a send has arrived, if that is so.
func (f forecast) whyHidden(source Source, route string, send dataplane.Send) (string, error) {
	filters, err := f.filtersOf(route, source.Topic)
	switch {
	case !f.keepsNumber(send):
		return "the route removes the number of a made-up message", err
	case strings.HasPrefix(send.Address, "$"):
		return "a subscriber to # does not get its topic", err
	case f.brokerOf[f.outlets[send.Binding]] == source.Broker && send.Address == source.Topic:
		return "it sends to the topic that the route reads", err
	case filters > 1 && strings.Contains(f.addresses[send.Binding], "{match."):
		return "its address depends on which of several filters brings a message", err
	}
	return "", err
}

// filtersOf counts a route's filters that match a topic.
func (f forecast) filtersOf(route, topic string) (int, error) {
	receiver := f.receivers[route]
	endpoint, err := mqtt.Transport().Build(dataplane.Spec{MemberID: f.Members[0], Session: f.sessions[receiver.SessionID]})
	if err != nil {
		return 0, err
	}
	subs, err := endpoint.Subscriptions(&receiver)
	return len(slices.DeleteFunc(subs, func(sub dataplane.Subscription) bool { return !sub.Filter.Match(topic) })), err
}
