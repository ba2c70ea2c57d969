package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/servers"
)

// detour sends the rig's traffic from MQTT into another broker, and from there back to MQTT.
type detour struct{ session, receiver, address string }

func (d detour) document(b harness.Bridge, password string) []byte {
	return fmt.Appendf(nil, `
bridge: {id: detour, deployment_mode: clustered, cluster: {rollout: coordinated, members: [%s], confirm_window: 30s}}
sessions:
  - {id: mqtt, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: detour, client_id_suffix: hostname}}}
  - {id: other, %s}
receivers:
  - {id: events, session_id: mqtt, topics: [{topic: $share/detour/events/#, qos: 1}]}
  - {id: back, session_id: other, %s}
senders: [{id: there, session_id: other}, {id: home, session_id: mqtt}]
bindings: [{id: there, sender_id: there, address: %q}, {id: home, sender_id: home, address: %q}]
routes: [{id: there, receiver_id: events, bindings: [there]}, {id: home, receiver_id: back, bindings: [home]}]
`, strings.Join(b.Members, ","), b.SourceURL, strings.Replace(d.session, servers.Password, password, 1), d.receiver, d.address, b.Address)
}

func (d detour) test(t *testing.T) {
	r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte { return d.document(*b, servers.Password) }})
	r.rollOut(r.Members[0], d.document(r.Bridge, "wrong-password"), wire.Reverted, "denied")
	r.expectServing(1, r.Bridge.Address)
	must(t, r.Members[1].Kill())
	must(t, r.AwaitFlow(t.Context()))
	r.expectAtLeastOnce()
}

func TestThroughNATS(t *testing.T) {
	t.Parallel()
	address := servers.NATS(t)
	client, err := nats.Connect(address, nats.UserInfo(servers.User, servers.Password))
	must(t, err)
	defer client.Close()
	streams, err := jetstream.New(client)
	must(t, err)
	_, err = streams.CreateStream(t.Context(), jetstream.StreamConfig{Name: "detour", Subjects: []string{"detour.>"}})
	must(t, err)
	detour{
		session: fmt.Sprintf(`transport: nats, options: {session: {broker_url: "nats://%s", username: %s, password: %s, allow_plaintext_credentials: true}}`,
			address, servers.User, servers.Password),
		receiver: "options: {receiver: {stream: detour}}", address: "detour.events",
	}.test(t)
}

func TestThroughRabbitMQ(t *testing.T) {
	t.Parallel()
	detour{
		session: fmt.Sprintf(`transport: amqp091, options: {session: {broker_url: "amqp://%s", username: %s, password: %s}}`,
			servers.RabbitMQ(t), servers.User, servers.Password),
		receiver: "options: {receiver: {queue_name: detour}}", address: "detour",
	}.test(t)
}
