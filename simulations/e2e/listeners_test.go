package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

// relay is the outside world: the rig's traffic leaves the cohort by one transport, and is handed back by another.
type relay struct {
	rig
	taken chan []byte
}

func newRelay(t *testing.T, opts harness.RigOptions) relay {
	return relay{start(t, opts), make(chan []byte, 1<<16)}
}

func (r relay) document(sender, receiver, homeAddress string) []byte {
	return fmt.Appendf(nil, `
bridge: {id: sample, deployment_mode: clustered, cluster: {rollout: coordinated, members: [%s], confirm_window: 30s, confirm_hold: 500ms}}
sessions: [{id: source, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: sample-in, client_id_suffix: hostname}}}]
receivers: [{id: events, session_id: source, topics: [{topic: $share/sample/events/#, qos: 1}]}, {id: back, %s}]
senders: [{id: there, %s}, {id: home, session_id: source}]
bindings: [{id: there, sender_id: there}, {id: home, sender_id: home, address: %q}]
routes: [{id: forward, receiver_id: events, bindings: [there]}, {id: home, receiver_id: back, bindings: [home]}]
`, strings.Join(r.Bridge.Members, ","), r.Bridge.SourceURL, receiver, sender, homeAddress)
}

// repeat runs a step in the background until the test ends, pausing after an error.
func (r relay) repeat(step func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := r.t.Context(); ctx.Err() == nil; {
			if step(ctx) != nil {
				time.Sleep(20 * time.Millisecond)
			}
		}
	})
	r.t.Cleanup(running.Wait)
}

// handBack starts a producer, which forgets a message once it is acknowledged and leaves it to another if not.
func (r relay) handBack(send func(ctx context.Context, payload []byte) error) {
	r.repeat(func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return nil
		case payload := <-r.taken:
			err := send(ctx, payload)
			if err != nil {
				r.taken <- payload
			}
			return err
		}
	})
}

const (
	producersPerMember = 8
	relayedTopic       = harness.DestinationLevel + "/relayed"
)

func (r relay) expectAKillLosesNothing() {
	r.expectServing(2, relayedTopic)
	// A burst, so that the member dies with messages in hand.
	var burst sync.WaitGroup
	for range 30 {
		burst.Go(func() { _ = r.Stream.Send(r.t.Context(), 20) }) // only what the broker accepts is counted
	}
	must(r.t, r.AwaitFlow(r.t.Context()))
	must(r.t, r.Members[1].Kill())
	burst.Wait()
	must(r.t, r.AwaitFlow(r.t.Context()))
	r.expectAtLeastOnce()
}

func TestOutByWebhookAndBackByHTTP(t *testing.T) {
	t.Parallel()
	r := newRelay(t, harness.RigOptions{})
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if body, err := io.ReadAll(request.Body); err == nil {
			r.taken <- body
		}
	}))
	defer hook.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: producersPerMember}}
	for _, m := range r.Members {
		for range producersPerMember {
			r.handBack(func(_ context.Context, number []byte) error {
				reply, err := client.Post("http://"+m.TransportAddr+"/back", "application/json", bytes.NewReader(fmt.Appendf(nil, `{"subject":"s","payload":%s}`, number)))
				if err != nil {
					return err
				}
				defer reply.Body.Close()
				if text, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK {
					return errors.New(string(text))
				}
				return nil
			})
		}
	}
	with := func(token string) []byte {
		sender := fmt.Sprintf("transport: webhook, options: {url: %q, bearer_token: %s, allow_plaintext_credentials: true}", hook.URL, token)
		return r.document(sender, "transport: http, options: {path: /back}", relayedTopic)
	}
	r.rollOut(r.Members[0], with("right"), wire.Confirmed)
	r.rollOut(r.Members[0], with("wrong"), wire.Reverted, "denied", "401")
	r.expectAKillLosesNothing()
}

func TestOutBySSEAndBackByMLLP(t *testing.T) {
	t.Parallel()
	addresses, env := map[string]string{}, map[string][]string{}
	for _, id := range []string{"node-a", "node-b", "node-c"} {
		addresses[id] = ports.MustReserve()
		_, port, _ := net.SplitHostPort(addresses[id])
		env[id] = []string{"MLLP_PORT=" + port}
	}
	r := newRelay(t, harness.RigOptions{Options: harness.Options{Env: env}})
	for _, m := range r.Members {
		r.repeat(func(ctx context.Context) error { return r.followEvents(ctx, m) })
		for range producersPerMember {
			r.handBack(mllpSender(addresses[m.ID]))
		}
	}
	// The rig counts bare numbers, so each is taken out of its HL7 message.
	wrapped, err := r.Dial(t.Context(), "hl7")
	must(t, err)
	unwrapped := 0
	r.repeat(func(ctx context.Context) error {
		var publishing sync.WaitGroup
		for _, m := range wrapped.Received()[unwrapped:] {
			_, number, _ := bytes.Cut(m.Payload, []byte("NTE|"))
			publishing.Go(func() { _ = wrapped.Publish(ctx, &paho.Publish{Topic: relayedTopic, QoS: 1, Payload: number}) }) // a failure counts as a loss
			unwrapped++
		}
		publishing.Wait()
		return io.EOF
	})
	r.rollOut(r.Members[0], r.document("transport: http, options: {path: /events}", `transport: mllp, options: {port: "${MLLP_PORT}"}`, "hl7"), wire.Confirmed)
	r.expectAKillLosesNothing()
}

// followEvents always ends with an error.
func (r relay) followEvents(ctx context.Context, m *harness.Member) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.TransportAddr+"/events", nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		var event struct{ Payload json.RawMessage }
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok && json.Unmarshal(data, &event) == nil {
			r.taken <- event.Payload
		}
	}
	return io.EOF
}

func mllpSender(address string) func(context.Context, []byte) error {
	var socket net.Conn
	var answers *bufio.Reader
	return func(ctx context.Context, number []byte) error {
		if socket == nil {
			fresh, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			socket, answers = fresh, bufio.NewReader(fresh)
			context.AfterFunc(ctx, func() { _ = fresh.Close() })
		}
		fmt.Fprintf(socket, "\vMSH|^~\\&|||||||ADT^A01|%s|P|2.5\rNTE|%[1]s\x1c\r", number)
		if answer, _ := answers.ReadString(0x1c); !strings.Contains(answer, "MSA|AA|") {
			_ = socket.Close()
			socket = nil
			return errors.New("no ACK")
		}
		return nil
	}
}
