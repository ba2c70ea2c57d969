package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

var backlog = flag.Int("backlog", 3000, "how many messages TestOutboxBacklog stores")

func TestOutboxBacklogOutlivesItsOwnerAndDelaysNoRollout(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	expectHeapsUnder := watchHeaps(t, r.Members...)
	version := 1
	timeRollout := func(when string) {
		version++
		began := time.Now()
		r.rollOut(r.Running()[0], r.edited("id: sample\n", fmt.Sprintf("id: sample\n  not_ready_delay: %dms\n", version)), wire.Committed)
		t.Logf("a rollout %s took %s", when, time.Since(began).Round(time.Millisecond))
	}

	r.cutDestination()
	r.send(*backlog * 9 / 10)
	sent := make(chan error, 1)
	go func() { sent <- r.Stream.Send(t.Context(), *backlog-*backlog*9/10) }()
	timeRollout("while the backlog grew")
	must(t, <-sent)
	r.awaitBacklog(*backlog, *backlog)

	owner := r.owner()
	must(t, owner.Kill())
	r.owner()
	must(t, owner.Start())
	r.awaitBacklog(*backlog, 2**backlog)
	began := time.Now()
	r.Gate.Heal()
	r.awaitBacklog(0, *backlog-1)
	timeRollout("while it drained")
	r.expectDrainedInOrder()
	t.Logf("%d messages drained in %s", *backlog, time.Since(began).Round(time.Millisecond))

	expectHeapsUnder(200)
}

func TestOutboxKeepsOrderWhenItsOwnerDiesWithSendsUnconfirmed(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	owner := r.holder("destination", func(s wire.Session) bool { return s.Connected })
	r.Gate.Set(proxy.Faults{DropAcks: true})
	stop := sync.OnceFunc(r.Stream.Start(rate))
	defer stop()
	r.awaitBacklog(100, 1<<30)
	must(t, r.Await(t.Context(), "a send", func() error {
		if len(r.Collector.Received()) == 0 {
			return errors.New("nothing has arrived")
		}
		return nil
	}))
	must(t, owner.Kill())
	r.Gate.Heal()
	r.owner()
	stop()
	if tally := r.expectDrainedInOrder(); tally.Duplicates == 0 {
		t.Error("nothing was sent again, so the owner had no send unconfirmed")
	}
}

func TestOutboxBacklogOutlivesTheWholeCohort(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	r.buildBacklog(500)
	must(t, harness.Kill(r.Members...))
	r.send(100)
	for _, m := range r.Members {
		must(t, m.Start())
	}
	r.expectDrainedInOrder()
}

func TestOutboxHoldsTheSourceWithoutAQuorum(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	r.buildBacklog(200)
	others := r.Others(r.holder("source", func(s wire.Session) bool { return s.Ready }))
	must(t, harness.Kill(others...))
	r.Gate.Heal()
	r.send(200)
	must(t, others[0].Start())
	r.expectDrainedInOrder()
}

func TestOutboxBacklogOutlivesARevert(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0, longLeases...)
	r.buildBacklog(300)
	trial := r.edited("confirm_window: 0s", "confirm_window: 10m, confirm_hold: 5m", "max_outbox_depth: 0", "max_outbox_depth: 5000")
	generation := r.try(trial)
	r.send(200)
	r.awaitBacklog(500, 500)
	r.revert(generation)
	r.send(100)
	if tally := r.expectDrainedInOrder(); tally.Duplicates != 0 {
		t.Errorf("%d messages came twice", tally.Duplicates)
	}
}

func TestOutboxRecordsThatARevertOrphansAreDeadLettered(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	generation := r.try(r.edited("confirm_window: 0s", "confirm_window: 10m, confirm_hold: 5m", "onward", "renamed"))
	// After the swap, the old queue takes messages until the new one is open.
	must(t, r.Await(t.Context(), "the route to move", func() error {
		trial, err := r.Admin.Rollout(t.Context(), generation, 0)
		if err == nil && slices.ContainsFunc(trial.Waiting, func(w wire.Wait) bool { return !strings.HasPrefix(w.Reason, "working") }) {
			err = fmt.Errorf("it waits for %v", trial.Waiting)
		}
		return err
	}))
	r.buildBacklog(50)
	r.revert(generation)
	r.awaitDeadLetters(50)
}

func (r outboxRig) try(document []byte) (generation uint64) {
	r.t.Helper()
	generation, err := harness.Post(r.t.Context(), r.Admin, document)
	must(r.t, err)
	must(r.t, r.AwaitTrial(r.t.Context(), generation))
	return generation
}

func (r outboxRig) revert(generation uint64) {
	r.t.Helper()
	_, err := r.Admin.Revert(r.t.Context(), generation)
	must(r.t, err)
	r.expectOutcome(generation, wire.Reverted)
}

func TestOutboxRefusesAChangeThatOrphansABacklog(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0)
	r.buildBacklog(40)
	renamed := r.edited("onward", "renamed")
	for _, document := range [][]byte{renamed, r.edited("id: forward", "id: renamed"), r.edited("shared_outbox", "direct_hold")} {
		_, err := r.Admin.PostConfig(t.Context(), document, client.PostOptions{})
		refusal, ok := errors.AsType[*client.Error](err)
		if !ok || refusal.StatusCode != http.StatusConflict {
			t.Fatalf("got %v, want a conflict", err)
		}
		for _, want := range []string{"forward -> onward", "40 messages", "wait", "replace"} {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("the refusal does not say %q: %v", want, err)
			}
		}
	}
	posted, err := r.Admin.PostConfig(t.Context(), renamed, client.PostOptions{Replace: true})
	must(t, err)
	r.expectOutcome(posted.Generation, wire.Committed)
	r.awaitDeadLetters(40)
}

func TestOutboxDeduplicatesOnTheProducersIDOnly(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 0, longLeases...)
	publish := func(payload, id string) {
		properties := &paho.PublishProperties{CorrelationData: []byte("the same for all")}
		if id != "" {
			properties.User.Add("mqtt.message-id", id)
		}
		must(t, r.Stream.Client.Publish(t.Context(), &paho.Publish{Topic: harness.SourceTopic, QoS: 1, Payload: []byte(payload), Properties: properties}))
	}
	expect := func(want ...string) {
		var got []string
		must(t, r.Await(t.Context(), "the last message", func() error {
			got = nil
			for _, m := range r.Collector.Received() {
				got = append(got, string(m.Payload))
			}
			if !slices.Contains(got, want[len(want)-1]) {
				return fmt.Errorf("only %v came", got)
			}
			return nil
		}))
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		r.awaitBacklog(0, 0)
	}
	publish("a", "1")
	publish("repeat", "1")
	publish("b", "")
	publish("b", "")
	publish("c", "2")
	expect("a", "b", "b", "c")
	must(t, r.holder("source", func(s wire.Session) bool { return s.UnsettledCount == 0 }).Kill())
	publish("repeat", "2")
	publish("d", "3")
	expect("a", "b", "b", "c", "d")
}

func TestOutboxAtItsDepthPushesBack(t *testing.T) {
	t.Parallel()
	r := startOutbox(t, 100, longLeases...)
	r.cutDestination()
	r.send(400)
	r.holder("source", func(s wire.Session) bool { return s.UnsettledCount == 300 })
	r.awaitBacklog(100, 100)

	// Neither the retries against the full queue nor the drainer that waits may write.
	var before map[string]time.Time
	var since time.Time
	must(t, r.Await(t.Context(), "the stores to rest", func() error {
		if now := r.storeWrites(); !maps.EqualFunc(now, before, time.Time.Equal) {
			before, since = now, time.Now()
		}
		if len(before) == 0 || time.Since(since) < 2*time.Second {
			return fmt.Errorf("they were last written at %v", before)
		}
		return nil
	}))
	if tally := r.expectDrainedInOrder(); tally.Duplicates != 0 {
		t.Errorf("%d messages came twice", tally.Duplicates)
	}
}

// storeWrites says when each file of the members' stores was last written.
func (r outboxRig) storeWrites() map[string]time.Time {
	written := map[string]time.Time{}
	for _, m := range r.Members {
		must(r.t, filepath.Walk(filepath.Join(m.DataDir, "store"), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				written[path] = info.ModTime()
			}
			return err
		}))
	}
	return written
}
