package http_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
)

// open returns the body of a stream that the bridge has admitted.
func (f fixture) open(t *testing.T, headers ...string) *bufio.Reader {
	t.Helper()
	r := must(f.call(t.Context(), http.MethodGet, events, nil, headers...)) //nolint:bodyclose // the test's context ends it
	if r.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatal(answer(r, nil))
	}
	return bufio.NewReader(r.Body)
}

func nextEvent(r *bufio.Reader) (event string) {
	for !strings.HasSuffix(event, "\n\n") {
		event += must(r.ReadString('\n'))
	}
	return event
}

func TestMessagesWaitForAClientAndTheMemberStaysReady(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(sending(""))
	f.probe.Offer(transporttest.Message{Payload: []byte("{\"a\":\n1}"), Headers: map[string]string{"h": "x\n\ndata: 2"}})
	f.Await("the route is stalled", func() bool { return f.Route("r").Stalled })
	if r := f.Route("r"); !r.Ready || !strings.Contains(r.LastError, "no client") || f.probe.Acked.Load() != 0 {
		t.Errorf("route %+v, %d acked", r, f.probe.Acked.Load())
	}
	want := regexp.MustCompile(`^event: message\ndata: {"id":"\w+","subject":"probe","payload":{"a":1},"headers":{"h":"x\\n\\ndata: 2"}}\n\n$`)
	if got := nextEvent(f.open(t)); !want.MatchString(got) {
		t.Errorf("got %q", got)
	}
}

func TestStopLeavesAtTheSourceWhatNoClientCameFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(sending(""))
	f.probe.Offer(transporttest.Message{})
	if err := f.Stop(t.Context()); err != nil || f.probe.Acked.Load() != 0 {
		t.Errorf("%d acked, %v", f.probe.Acked.Load(), err)
	}
}

func TestAcceptedLossCountsAsDroppedEvenInATrial(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(sending(""))
	f.probe.Offer(transporttest.Message{})
	f.Run(sending("at_most_once_accept_loss: true"), dataplane.Trial)
	f.Await("the message is acked", func() bool { return f.probe.Acked.Load() == 1 })
	f.Await("the trial converges", func() bool { return f.Convergence().Converged })
	if r := f.Route("r"); r.Dropped != 1 || r.Delivered != 0 || r.DeadLettered != 0 {
		t.Errorf("with no client: %+v", r)
	}
	client := f.open(t)
	f.probe.Offer(transporttest.Message{})
	nextEvent(client)
	f.Await("the next is acked", func() bool { return f.probe.Acked.Load() == 2 })
	if r := f.Route("r"); r.Dropped != 1 || r.Delivered != 1 {
		t.Errorf("with a client: %+v", r)
	}
}

func TestClientThatStopsReadingIsCutOff(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"write_timeout: 2s", "write_timeout: 1h, at_most_once_accept_loss: true"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.Serve(sending("client_buffer_size: 2, " + options))
			stuck, lively := f.open(t), f.open(t)
			const count = 24 // more than the kernel buffers
			go f.probe.Offer(slices.Repeat([]transporttest.Message{{Payload: bytes.Repeat([]byte{0xff}, 512<<10)}}, count)...)
			for range count {
				nextEvent(lively)
			}
			if rest, _ := io.ReadAll(stuck); bytes.Count(rest, []byte("\n\n")) >= count {
				t.Error("the stuck client was kept")
			}
		})
	}
}

func TestClientsLastUntilTheirKeyOrAgeIsOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(sending("max_clients: 1"))
	keyless := f.open(t)
	ask := func() string { return answer(f.call(t.Context(), http.MethodGet, events, nil)) }
	expect(t, ask(), "503 max_clients")
	f.Serve(sending("heartbeat_interval: 5ms"))
	if got := nextEvent(keyless); got != ": heartbeat\n\n" {
		t.Errorf("got %q", got)
	}
	f.Serve(sending("api_key: " + key))
	must(io.ReadAll(keyless))
	expect(t, ask(), "401 API key")
	aging := f.open(t, "X-API-Key", key)
	f.Serve(sending("max_connection_age: 1ns, api_key: " + key))
	must(io.ReadAll(aging))
}
