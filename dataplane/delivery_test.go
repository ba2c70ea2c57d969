package dataplane_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

var errNo = errors.New("no thanks")

func answerOnly(n int, err error) func(*dataplane.Dispatch) error {
	return func(d *dataplane.Dispatch) error {
		if numberOf(d.Message) == n {
			return err
		}
		return nil
	}
}

func answerAll(err error) func(*dataplane.Dispatch) error {
	return func(*dataplane.Dispatch) error { return err }
}

func TestSourceIsAckedOnlyAfterEveryDestination(t *testing.T) {
	f := newFixture(t)
	f.a.onAck = func(n int) {
		has := func(m accepted) bool { return m.n == n }
		if !slices.ContainsFunc(f.b.got(), has) || !slices.ContainsFunc(f.c.got(), has) {
			t.Errorf("message %d was acked before it was delivered", n)
		}
	}
	f.Serve(document(path{to: "b,c", extra: "policy: {max_in_flight: 5}"}))
	f.a.publish("t", 0, 500, 0)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 500)
	f.expectOnce(f.c.got(), 500)
	if r := f.Route("r"); r.Received != 500 || r.Delivered != 500 || r.InFlight != 0 {
		t.Errorf("counters: %+v", r)
	}
}

func TestOutageSpendsNoAttempts(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{extra: "policy: {max_replay_attempts: 1}"}))
	busy := 0
	f.b.setAnswer(func(*dataplane.Dispatch) error {
		if busy++; busy <= 40 {
			return &dataplane.Busy{RetryAfter: time.Millisecond, Err: errNo}
		}
		return nil
	})
	f.b.fail(errDown)
	f.a.publish("t", 0, 8, 0)
	f.awaitHeld(8)
	f.Await("the loss is noticed", func() bool { return !f.Session("b").Connected })
	if r := f.Route("r"); r.Ready {
		t.Errorf("a route whose destination is down is ready: %+v", r)
	}
	f.b.fail(nil)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 8)
	f.expectDeadLetters(0)
	if f.a.dials() != 1 {
		t.Errorf("the source connected %d times", f.a.dials())
	}
}

func TestFailuresFollowThePolicy(t *testing.T) {
	const quickRetry = "backoff: {initial_interval: 1ms}, max_replay_attempts: 3"
	for name, c := range map[string]struct {
		err               error
		policy, category  string
		attempts, dropped int
	}{
		"rejected": {err: dataplane.Rejected("X", errNo), policy: quickRetry, category: dataplane.CategoryRejected, attempts: 1},
		"refused":  {err: dataplane.Refused("X", errNo), policy: quickRetry, category: dataplane.CategoryExhausted, attempts: 3},
		"dropped":  {err: dataplane.Rejected("X", errNo), policy: "on_permanent_failure: drop", dropped: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.b.setAnswer(answerOnly(1, c.err))
			f.Serve(document(path{to: "b,c", extra: "policy: {" + c.policy + "}"}))
			f.a.publish("t", 0, 3, 0)
			f.awaitAcked()
			f.expectOnce(f.c.got(), 3)
			f.expectDeadLetters(1 - c.dropped)
			if r := f.Route("r"); int(r.Dropped) != c.dropped || int(r.DeadLettered) != 1-c.dropped || r.Delivered != 2 {
				t.Errorf("counters: %+v", r)
			}
			for _, letter := range f.DLQ.Letters() {
				m, err := dataplane.DecodeMessage(letter.Message)
				if err != nil || numberOf(&m) != 1 || letter.BindingID != "r-b" || letter.Category != c.category || letter.Attempts != c.attempts {
					t.Errorf("letter %+v, error %v", letter, err)
				}
			}
		})
	}
}

func TestRetriesGiveWayBeforeTheSourceStops(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(answerOnly(0, dataplane.Refused("X", errNo)))
	f.Serve(document(path{extra: "policy: {backoff: {initial_interval: 1h, max_interval: 1h}, send_retry_budget: 9h}"}))
	f.a.publish("t", 0, 1, 0)
	f.Await("it has been refused", func() bool { return f.Route("r").LastError != "" })
	f.a.publish("t", 1, peerWindow, 0)
	f.awaitAcked()
	f.expectDeadLetters(1)
}

func TestBlockedDLQPushesBack(t *testing.T) {
	f := newFixture(t)
	f.DLQ.Fail(errors.New("full"))
	f.Serve(document(path{address: "{missing}"}))
	f.a.publish("t", 0, 3, 0)
	f.Await("the DLQ is reported", func() bool { return f.Status().DeadLetterError == "full" })
	if f.a.unacked() != 3 {
		t.Fatal("a message was acked that is nowhere")
	}
	f.DLQ.Fail(nil)
	f.awaitAcked()
	f.expectDeadLetters(3)
}

func TestMessageThatKillsConnectionsIsIsolated(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(func(d *dataplane.Dispatch) error {
		if numberOf(d.Message) != 5 {
			return nil
		}
		f.b.hangUp(errDown)
		return errSilence
	})
	f.Serve(document(path{}))
	f.a.publish("t", 0, 20, 0)
	f.awaitAcked()
	f.expectDeadLetters(1)
	if letter := f.DLQ.Letters()[0]; letter.ErrorCode != dataplane.CodePoison || len(f.b.got()) != 19 {
		t.Errorf("delivered %d, dead-lettered %+v", len(f.b.got()), letter)
	}
}

func TestSilentDestinationIsRedialled(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(answerAll(errSilence))
	f.Serve(document(path{extra: "policy: {send_timeout: 10ms}"}))
	f.a.publish("t", 0, 3, 0)
	f.Await("it redials", func() bool { return f.b.dials() > 1 })
	f.b.setAnswer(nil)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 3)
	f.expectDeadLetters(0)
}

func TestMemoryBudgetDeclinesAndRefetches(t *testing.T) {
	const budget = 100_000
	f := newFixture(t)
	f.Serve(document(path{options: "budget: 100000"}))
	f.b.fail(errDown)
	f.a.publish("t", 0, 50, 10_000)
	f.awaitHeld(9)
	f.Await("the route is reported stalled", func() bool { return f.Route("r").Stalled })
	if s := f.Session("a"); s.UnsettledBytes > budget {
		t.Fatalf("holding %d bytes", s.UnsettledBytes)
	}
	f.b.fail(nil)
	f.awaitAcked()
	f.expectInOrder(f.b.got(), 50)
	if f.Session("a").Recycles == 0 {
		t.Error("the refetch was not counted")
	}
}

func TestStuckRouteStarvesNoOtherSource(t *testing.T) {
	f := newFixture(t)
	other := f.peers.named("other")
	f.b.setAnswer(answerAll(errSilence))
	f.Serve(document(path{}, path{id: "free", from: "other", to: "c"}))
	f.a.publish("t", 0, 200, 0)
	f.awaitHeld(peerWindow)
	other.publish("t", 0, 200, 0)
	f.Await("the other source is acked", func() bool { return other.unacked() == 0 })
	f.expectOnce(f.c.got(), 200)
}

func TestStopLeavesUnackedWhatItCutsOff(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(answerOnly(2, errSilence))
	f.Serve(document(path{}))
	f.a.publish("t", 0, 3, 0)
	f.Await("two are delivered", func() bool { return f.a.unacked() == 1 })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := f.Stop(ctx)
	if err == nil || !strings.Contains(err.Error(), "1 messages") || f.a.unacked() != 1 || f.a.wasEnded() {
		t.Errorf("error %v, unacked %d", err, f.a.unacked())
	}
	if again := f.Stop(t.Context()); !errors.Is(again, err) {
		t.Errorf("a second stop returned %v", again)
	}
}

func TestStopDoesNotWaitOutAnOutage(t *testing.T) {
	f := newFixture(t)
	f.b.fail(errDown)
	f.Run(document(path{}), dataplane.Final)
	f.a.publish("t", 0, 3, 0)
	f.awaitHeld(3)
	if err := f.Stop(t.Context()); err != nil || f.a.unacked() != 3 {
		t.Errorf("error %v, unacked %d", err, f.a.unacked())
	}
}

func TestRefetchWaitsUntilTheMessageFits(t *testing.T) {
	f := newFixture(t)
	f.b.fail(errDown)
	f.Run(document(path{options: "budget: 100000"}), dataplane.Final)
	f.a.publish("t", 0, 1, 10_000)
	f.a.publish("t", 1, 2, 95_000)
	f.Await("the route is reported stalled", func() bool { return f.Route("r").Stalled })
	if f.a.dials() != 1 {
		t.Errorf("the source connected %d times", f.a.dials())
	}
	f.b.fail(nil)
	f.awaitAcked()
	f.expectInOrder(f.b.got(), 2)
}

func TestBusyDestinationThatHangsUpBlamesNoMessage(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(func(*dataplane.Dispatch) error {
		f.b.hangUp(&dataplane.Busy{Err: errNo})
		return errSilence
	})
	f.Run(document(path{}), dataplane.Final)
	f.a.publish("t", 0, 5, 0)
	f.Await("it has hung up often", func() bool { return f.b.dials() > 10 })
	f.b.setAnswer(nil)
	f.awaitAcked()
	f.expectDeadLetters(0)
}
