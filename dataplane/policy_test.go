package dataplane_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

const quickBackoff = "backoff: {initial_interval: 1ms, max_interval: 1ms}"

// inBothModes runs a test on a route with a policy, under each delivery mode.
func inBothModes(t *testing.T, policy string, test func(f *fixture, route path)) {
	t.Helper()
	t.Parallel()
	for mode, ack := range map[string]string{"direct_hold": "target_accept", "shared_outbox": "outbox_persist"} {
		t.Run(mode, func(t *testing.T) {
			f, _ := newOutboxFixture(t)
			test(f, path{extra: fmt.Sprintf("delivery_mode: %s, policy: {ack_after: %s, %s}", mode, ack, policy)})
		})
	}
}

func refuseFirst(times int) func(*dataplane.Dispatch) error {
	return func(*dataplane.Dispatch) error {
		if times--; times >= 0 {
			return dataplane.Refused("X", errNo)
		}
		return nil
	}
}

func (f *fixture) awaitOutcomes(count uint64) dataplane.RouteStatus {
	f.t.Helper()
	f.Await(fmt.Sprint(count, " messages are settled"), func() bool {
		r := f.Route("r")
		return r.Delivered+r.DeadLettered+r.Dropped == count
	})
	return f.Route("r")
}

func TestZeroReplayAttemptsIsNoLimit(t *testing.T) {
	inBothModes(t, "max_replay_attempts: 0, replay_budget: 1ms, "+quickBackoff, func(f *fixture, route path) {
		f.b.setAnswer(refuseFirst(20))
		f.Serve(document(route))
		f.a.publish("t", 0, 1, 0)
		if r := f.awaitOutcomes(1); r.Delivered != 1 || r.Retried != 20 {
			f.t.Errorf("%+v", r)
		}
	})
}

func TestOutageSpendsNoRetryBudget(t *testing.T) {
	const budget = time.Second
	for name, policy := range map[string]string{
		"direct": "policy: {send_retry_budget: 1s, ",
		"outbox": viaOutbox + "policy: {max_replay_attempts: 1, replay_budget: 1s, ",
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newOutboxFixture(t)
			answers := []error{dataplane.Refused("X", errNo), &dataplane.Busy{RetryAfter: budget, Err: errNo}, dataplane.Refused("X", errNo), nil}
			f.b.setAnswer(func(*dataplane.Dispatch) (err error) {
				err, answers = answers[0], answers[1:]
				return err
			})
			f.Serve(document(path{extra: policy + quickBackoff + "}"}))
			f.a.publish("t", 0, 1, 0)
			if r := f.awaitOutcomes(1); r.Delivered != 1 {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestSendRetryBudgetEndsRetries(t *testing.T) {
	for budget, retries := range map[string]bool{"0s": false, "500ms": true} {
		t.Run(budget, func(t *testing.T) {
			f := newFixture(t)
			f.b.setAnswer(answerAll(dataplane.Refused("X", errNo)))
			f.Serve(document(path{extra: "policy: {max_replay_attempts: 1000000, send_retry_budget: " + budget + ", " + quickBackoff + "}"}))
			f.a.publish("t", 0, 1, 0)
			if r := f.awaitOutcomes(1); r.DeadLettered != 1 || (r.Retried > 0) != retries {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestBackoffGrows(t *testing.T) {
	inBothModes(t, "backoff: {initial_interval: 5ms, multiplier: 4, max_interval: 100ms, jitter: 0}", func(f *fixture, route path) {
		var sent []time.Time
		refuse := refuseFirst(4)
		f.b.setAnswer(func(d *dataplane.Dispatch) error {
			sent = append(sent, time.Now())
			return refuse(d)
		})
		f.Serve(document(route))
		f.a.publish("t", 0, 1, 0)
		f.awaitOutcomes(1)
		for i, least := range []time.Duration{5, 20, 80, 100} {
			if pause := sent[i+1].Sub(sent[i]); pause < least*time.Millisecond {
				f.t.Errorf("pause %d was %s", i+1, pause)
			}
		}
	})
}

func TestMaxInFlightBoundsWhatIsSent(t *testing.T) {
	f := newFixture(t)
	f.b.fail(errDown)
	f.Run(document(path{to: "b,c", extra: "policy: {max_in_flight: 3}"}), dataplane.Final)
	f.a.publish("t", 0, 20, 0)
	f.awaitHeld(20)
	// An injection goes through c's queue behind all that the route has sent there.
	f.Run(document(path{to: "b,c", extra: "policy: {max_in_flight: 3}"}, path{id: "probe", topic: "u", to: "c"}), dataplane.Final)
	if err := f.Inject(t.Context(), dataplane.Injection{RouteID: "probe"}); err != nil || len(f.c.got()) != 3+1 {
		t.Errorf("c got %v: %v", f.c.got(), err)
	}
}

func TestEachDispositionGovernsItsOwnFailure(t *testing.T) {
	categories := map[string]string{
		"on_expired": dataplane.CategoryExpired, "on_filtered": dataplane.CategoryFiltered, "on_permanent_failure": dataplane.CategoryRejected,
	}
	for kept, category := range categories {
		var policy string
		for key := range categories {
			policy += key + map[bool]string{true: ": dlq, ", false: ": drop, "}[key == kept]
		}
		t.Run(kept, func(t *testing.T) {
			inBothModes(t, policy, func(f *fixture, route path) {
				f.b.setAnswer(answerOnly(2, dataplane.Rejected("X", errNo)))
				f.Serve(f.withProcessor(route, func(w *dataplane.Work) error {
					switch numberOf(&w.Message) {
					case 0:
						w.Expires = time.Now().Add(-time.Hour)
					case 1:
						return dataplane.ErrFiltered
					}
					return nil
				}))
				f.a.publish("t", 0, 4, 0)
				if r := f.awaitOutcomes(4); r.Delivered != 1 || r.Dropped != 2 || f.DLQ.Letters()[0].Category != category {
					f.t.Errorf("%+v, letters %+v", r, f.DLQ.Letters())
				}
			})
		})
	}
}

func TestFanOutRetriesOnlyTheBindingThatFailed(t *testing.T) {
	f := newFixture(t)
	f.b.setAnswer(refuseFirst(3))
	f.Serve(document(path{to: "b,c", extra: "policy: {" + quickBackoff + "}"}))
	f.a.publish("t", 0, 1, 0)
	f.awaitAcked()
	if b, c := f.b.got(), f.c.got(); len(b) != 1 || !slices.Equal(b, c) {
		t.Errorf("b got %v and c got %v", b, c)
	}
}
