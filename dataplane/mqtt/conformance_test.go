package mqtt_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
)

func conformanceSide(t *testing.T, entry string) (*broker.Broker, transporttest.Side) {
	b := brokertest.Start(t, broker.Options{Kind: broker.Mosquitto, Users: map[string]string{"u": "right"}, Forbidden: "bad"})
	link := brokertest.Proxy(t, b)
	side := func(password string) transporttest.Side {
		return transporttest.Side{Entry: entry, Link: link, Session: fmt.Sprintf(`transport: mqtt, session_mode: persistent, options: {session: {
  broker_url: %q, client_id: c, username: u, password: %s, allow_plaintext_credentials: true}}`, link.URL(), password)}
	}
	right := side("right")
	right.Denied = new(side("wrong"))
	return b, right
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{
		Transport: mqtt.Transport(),
		Source: func(t *testing.T) transporttest.Source {
			b, side := conformanceSide(t, "topics: ["+topic("in")+"]")
			client := brokertest.Client(t, b)
			return transporttest.Source{Side: side, Publish: func(ctx context.Context, m transporttest.Message) error {
				p := &paho.Publish{Topic: "in", QoS: 1, Payload: m.Payload, Properties: &paho.PublishProperties{}}
				for name, value := range m.Headers {
					p.Properties.User.Add(name, value)
				}
				return client.Publish(ctx, p)
			}}
		},
		Destination: func(t *testing.T) transporttest.Destination {
			b, side := conformanceSide(t, "")
			client := brokertest.Client(t, b, "out")
			return transporttest.Destination{
				Side: side, Address: "out", Poison: transporttest.Message{Headers: map[string]string{"k": "\x00"}},
				Received: func() (got []transporttest.Message) {
					for _, r := range client.Received() {
						m := transporttest.Message{Payload: r.Payload, Headers: map[string]string{}}
						for _, u := range r.Properties.User {
							m.Headers[u.Key] = u.Value
						}
						got = append(got, m)
					}
					return got
				},
			}
		},
	})
}
