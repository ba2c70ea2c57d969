package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/servers"
)

// detour sends the rig's traffic from MQTT into another broker, and from there back to MQTT.
type detour struct{ server, session, receiver, address string }

func (d detour) document(b harness.Bridge, password string) []byte {
	return fmt.Appendf(nil, `
bridge: {id: detour, deployment_mode: clustered, cluster: {rollout: coordinated, members: [%s], confirm_window: 30s}}
sessions:
  - {id: mqtt, transport: mqtt, session_mode: persistent, options: {session: {broker_url: "${MQTT_URL}", client_id: detour, client_id_suffix: hostname}}}
  - {id: other, %s}
receivers:
  - {id: events, session_id: mqtt, topics: [{topic: $share/detour/events/#, qos: 1}]}
  - {id: back, session_id: other, %s}
senders: [{id: there, session_id: other}, {id: home, session_id: mqtt}]
bindings: [{id: there, sender_id: there, address: %q}, {id: home, sender_id: home, address: %q}]
routes: [{id: there, receiver_id: events, bindings: [there]}, {id: home, receiver_id: back, bindings: [home]}]
`, strings.Join(b.Members, ","), strings.Replace(d.session, servers.Password, password, 1), d.receiver, d.address, b.Address)
}

func (d detour) test(t *testing.T) {
	// The member that will die has links of its own to both brokers.
	const victim = 1
	var toMQTT *proxy.Proxy
	toOther, env := servers.Link(t, d.server), map[string][]string{}
	r := start(t, harness.RigOptions{Options: harness.Options{Env: env}, Configure: func(b *harness.Bridge) []byte {
		var err error
		toMQTT, err = proxy.StartMQTT(strings.TrimPrefix(b.SourceURL, "tcp://"))
		must(t, err)
		t.Cleanup(toMQTT.Close)
		for _, id := range b.Members {
			env[id] = []string{"MQTT_URL=" + b.SourceURL, "OTHER=" + d.server}
		}
		env[b.Members[victim]] = []string{"MQTT_URL=" + toMQTT.URL(), "OTHER=" + toOther.Addr}
		return d.document(*b, servers.Password)
	}})
	r.rollOut(r.Members[0], d.document(r.Bridge, "wrong-password"), wire.Reverted, "denied")
	r.expectServing(1, r.Bridge.Address)

	r.SetUnorderedRate(rate)
	// What it sends from here on reaches neither broker, so a message that it acked early is lost.
	toMQTT.Set(proxy.Faults{DropPublishes: true})
	r.awaitInFlight(r.Members[victim], "home")
	toOther.Set(proxy.Faults{MuteClient: true})
	r.awaitInFlight(r.Members[victim], "home", "there")
	must(t, r.Members[victim].Kill())
	toOther.Cut()
	must(t, r.AwaitFlow(t.Context()))
	r.expectAtLeastOnce()
}

// awaitInFlight waits until a member has many messages in hand on each of some routes.
func (r rig) awaitInFlight(m *harness.Member, routes ...string) {
	r.t.Helper()
	const many = 100
	must(r.t, r.Await(r.t.Context(), m.ID+" to hold messages", func() error {
		health, err := m.Health(r.t.Context())
		if err != nil {
			return err
		}
		held := map[string]int{}
		for _, route := range health.Routes {
			held[route.ID] = route.InFlight
		}
		if slices.ContainsFunc(routes, func(id string) bool { return held[id] < many }) {
			return fmt.Errorf("it holds %v", held)
		}
		r.t.Logf("%s holds %v", m.ID, held)
		return nil
	}))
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
		server: address,
		session: fmt.Sprintf(`transport: nats, options: {session: {broker_url: "nats://${OTHER}", username: %s, password: %s, allow_plaintext_credentials: true}}`,
			servers.User, servers.Password),
		receiver: "options: {receiver: {stream: detour}}", address: "detour.events",
	}.test(t)
}

func TestThroughRabbitMQ(t *testing.T) {
	t.Parallel()
	detour{
		server: servers.RabbitMQ(t),
		session: fmt.Sprintf(`transport: amqp091, options: {session: {broker_url: "amqp://${OTHER}", username: %s, password: %s}}`,
			servers.User, servers.Password),
		receiver: "options: {receiver: {queue_name: detour}}", address: "detour",
	}.test(t)
}
