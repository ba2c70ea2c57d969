package dataplane_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

func TestSwapsUnderTrafficRepeatNothingAndKeepConnections(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}))
	for round := range 50 {
		f.a.publish("t", 100*round, 100*(round+1), 0)
		f.Run(document(path{id: fmt.Sprint("r", round/3), address: fmt.Sprint("out", round)}), dataplane.Final)
		f.Await("traffic moves", func() bool { return f.a.unacked() < 100 })
	}
	f.awaitAcked()
	f.expectOnce(f.b.got(), 5000)
	f.expectDeadLetters(0)
	if f.a.dials() != 1 || f.b.dials() != 1 {
		t.Errorf("connected %d and %d times", f.a.dials(), f.b.dials())
	}
}

func TestHeldMessagesMoveToTheNewRoute(t *testing.T) {
	for name, breakIt := range map[string]func(*peer){
		"down":   func(p *peer) { p.fail(errDown) },
		"silent": func(p *peer) { p.setAnswer(answerAll(errSilence)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			breakIt(f.b)
			f.Run(document(path{}), dataplane.Final)
			f.a.publish("t", 0, 100, 0)
			f.awaitHeld(peerWindow)
			f.Run(document(path{to: "c"}), dataplane.Final)
			f.awaitAcked()
			f.expectOnce(f.c.got(), 100)
			f.expectDeadLetters(0)
		})
	}
}

func TestMoveSkipsBindingsAlreadyServed(t *testing.T) {
	f := newFixture(t)
	f.c.fail(errDown)
	f.Run(document(path{to: "b,c"}), dataplane.Final)
	f.a.publish("t", 0, 10, 0)
	f.Await("b has them", func() bool { return len(f.b.got()) == 10 })
	f.Run(document(path{to: "b,d"}), dataplane.Final)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 10)
	f.expectOnce(f.peers.named("d").got(), 10)
}

func TestRemovedRouteDeadLettersWhatItCannotDeliver(t *testing.T) {
	f := newFixture(t)
	f.b.fail(errDown)
	f.Run(document(path{}), dataplane.Final)
	f.Await("it subscribes", func() bool { return f.a.subscribed("t") })
	f.a.publish("t", 0, 100, 0)
	f.awaitHeld(peerWindow)
	f.Run(document(), dataplane.Final)
	f.Await("the session ends", f.a.wasEnded)
	f.expectDeadLetters(100)
	if f.a.subscribed("t") || f.a.unacked() > 0 {
		t.Error("the session ended before it was unsubscribed and drained")
	}
}

func TestTrialConvergesAndNamesUnprovenRoutes(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}))
	plan := f.Run(document(path{address: "new"}, path{id: "idle", topic: "u"}), dataplane.Trial)
	f.a.publish("t", 0, 5, 0)
	f.awaitAcked()
	f.Await("it converges", func() bool { return f.Convergence().Converged })
	if c := f.Convergence(); c.Plan != plan || !slices.Equal(c.Unproven, []string{"idle"}) {
		t.Errorf("verdict %+v", c)
	}
}

func TestTrialIsNotBlamedForWhatWasDownBefore(t *testing.T) {
	f := newFixture(t)
	f.c.fail(errDown)
	broken := path{id: "broken", topic: "u", to: "c"}
	f.Run(document(path{}, broken), dataplane.Final)
	f.Await("a is ready", func() bool { return f.Session("a").Ready })
	f.a.publish("u", 0, 3, 0)
	f.awaitHeld(3)
	f.Run(document(path{address: "new"}, broken), dataplane.Trial)
	f.Await("it converges", func() bool { return f.Convergence().Converged })
}

func TestFailedTrialCostsNoMessage(t *testing.T) {
	for name, c := range map[string]struct {
		trial   []path
		breakIt func(*fixture)
		reason  string
		doomed  bool
	}{
		"unreachable": {[]path{{to: "c"}}, func(f *fixture) { f.c.fail(errDown) }, errDown.Error(), false},
		"rejecting":   {[]path{{to: "c"}}, func(f *fixture) { f.c.setAnswer(answerAll(dataplane.Rejected("X", errNo))) }, errNo.Error(), true},
		"refusing":    {[]path{{to: "c"}}, func(f *fixture) { f.c.setAnswer(answerAll(dataplane.Refused("X", errNo))) }, errNo.Error(), true},
		"silent":      {[]path{{to: "c"}}, func(f *fixture) { f.c.setAnswer(answerAll(errSilence)) }, "not answering", true},
		"bad address": {[]path{{address: "{missing}"}}, nil, "missing", true},
		"password":    {[]path{{options: "password: wrong"}}, nil, "bad password", true},
		"filter":      {[]path{{topic: "forbidden"}}, nil, "forbidden", true},
		"empty":       {nil, nil, "no routes", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.breakIt != nil {
				c.breakIt(f)
			}
			base := f.Serve(document(path{}))
			f.Run(document(c.trial...), dataplane.Trial)
			if c.doomed && c.breakIt != nil {
				f.Await("the route has moved", func() bool { return f.Convergence().Converged })
			}
			f.a.publish("t", 0, 200, 0)
			if !c.doomed {
				f.awaitAcked() // the old route serves meanwhile
			}
			f.Await("the verdict is in", func() bool {
				verdict := f.Convergence()
				return !verdict.Converged && verdict.Doomed == c.doomed && strings.Contains(verdict.Reason, c.reason)
			})
			f.Swap(base, dataplane.Final)
			f.awaitAcked()
			// This peer's messages cannot be recognised after it reconnects.
			if repeats := f.expectInOrder(f.b.got(), 200); repeats > 0 && f.a.dials() == 1 {
				t.Errorf("%d duplicates", repeats)
			}
			f.expectDeadLetters(0)
			f.AwaitReady()
		})
	}
}

func TestUnansweredMessageBlocksConvergence(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}))
	f.b.setAnswer(answerAll(errSilence))
	f.Run(document(path{address: "new"}), dataplane.Trial)
	f.a.publish("t", 0, 1, 0)
	f.awaitHeld(1)
	f.Await("it has been pending too long", func() bool {
		verdict := f.Convergence()
		if verdict.Converged {
			t.Fatal("converged with its only message unanswered")
		}
		return strings.Contains(verdict.Reason, "pending for")
	})
}

func TestSilentDestinationDoomsATrialWhateverTheRate(t *testing.T) {
	for name, policy := range map[string]string{"by default": "", "with reconnects": "policy: {send_timeout: 100ms}"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.c.setAnswer(answerAll(errSilence))
			base := f.Serve(document(path{}))
			f.Run(document(path{to: "c", extra: policy}), dataplane.Trial)
			f.Await("the route has moved", func() bool { return f.Convergence().Converged })
			f.a.publish("t", 0, 1, 0)
			f.Await("it is doomed", func() bool { return f.Convergence().Doomed })
			if reason := f.Convergence().Reason; !strings.Contains(reason, `session "c" has left a message unanswered`) {
				t.Error(reason)
			}
			f.Swap(base, dataplane.Final)
			f.awaitAcked()
			f.expectOnce(f.b.got(), 1)
		})
	}
}

func TestConfirmingDeadLettersWhatTheTrialHeld(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}))
	plan := f.Run(document(path{address: "{missing}"}), dataplane.Trial)
	f.a.publish("t", 0, 2, 0)
	f.awaitHeld(2)
	f.expectDeadLetters(0)
	f.Swap(plan, dataplane.Final)
	f.awaitAcked()
	f.expectDeadLetters(2)
}

func TestTrialKeepsWhatItRemovesAndDelaysWhatItAdds(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}, path{id: "second", to: "d"}, path{id: "third", topic: "v"}))
	f.c.fail(errDown)
	plan := f.Run(document(path{}, path{id: "added", topic: "u", to: "c"}), dataplane.Trial)
	f.a.publish("t", 0, 5, 0)
	f.a.publish("v", 5, 10, 0)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 10)
	f.expectOnce(f.peers.named("d").got(), 5)
	if f.a.subscribed("u") || !f.a.subscribed("v") {
		t.Fatal("the subscriptions changed too soon")
	}
	f.c.fail(nil)
	f.Await("it converges", func() bool { return f.Convergence().Converged })
	f.Swap(plan, dataplane.Final)
	f.Await("the old filter goes", func() bool { return f.a.subscribed("u") && !f.a.subscribed("v") })
}

func TestRestartUndoesWhatATrialSubscribed(t *testing.T) {
	f := newFixture(t)
	other := f.peers.named("other")
	f.Serve(document(path{}))
	f.Run(document(path{}, path{id: "u", topic: "u"}, path{id: "o", from: "other"}), dataplane.Trial)
	f.AwaitReady()
	f.Restart()

	f.a.publish("u", 100, 101, 0)
	plan := f.Run(document(path{}), dataplane.Provisional)
	f.a.publish("t", 0, 5, 0)
	f.Await("the confirmed route runs", func() bool { return f.a.unacked() == 1 })
	if !f.a.subscribed("u") || other.dials() != 1 {
		t.Fatal("acted on a config that may be out of date")
	}
	f.expectDeadLetters(0)

	f.Swap(plan, dataplane.Final)
	f.Await("the leftovers go", func() bool { return !f.a.subscribed("u") && !other.subscribed("t") && other.wasEnded() })
	f.awaitAcked()
	f.expectDeadLetters(1)
	f.AwaitForgotten("peer other")
}

func TestUnreadableLedgerIsRefused(t *testing.T) {
	registry, _ := dataplane.NewRegistry()
	for text, want := range map[string]string{`{"format":2,"sessions":7}`: "upgrade cohort", `{"format":1,`: "damaged"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "subscriptions.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := dataplane.New(dataplane.Options{DataDir: dir, Plugins: registry}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// Whatever the swaps, reverts and outages, every message is delivered before it is acked, and in order.
func TestRandomSwapsAndOutages(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			var mu sync.Mutex
			var all []accepted
			record := func(d *dataplane.Dispatch) error {
				mu.Lock()
				defer mu.Unlock()
				all = append(all, accepted{d.Address, numberOf(d.Message)})
				return nil
			}
			f.b.setAnswer(record)
			f.c.setAnswer(record)
			base, sent := f.Serve(document(path{})), 0
			for range 60 {
				f.a.publish("t", sent, sent+40, 0)
				sent += 40
				victim := []*peer{f.a, f.b, f.c}[random.IntN(3)]
				if random.IntN(4) == 0 {
					victim.fail(errDown)
				}
				next := document(path{
					id: fmt.Sprint("r", random.IntN(2)), to: []string{"b", "c"}[random.IntN(2)], address: fmt.Sprint(random.IntN(3)),
					options: fmt.Sprint("password: p", random.IntN(6)/5), extra: fmt.Sprintf("policy: {max_in_flight: %d}", 1+random.IntN(100)),
				})
				plan := f.Run(next, []dataplane.Standing{dataplane.Final, dataplane.Trial}[random.IntN(2)])
				victim.fail(nil)
				f.Await("traffic moves", func() bool { return f.a.unacked() < 100 })
				if f.Convergence().Plan == nil || random.IntN(2) == 0 {
					base = plan
				}
				f.Swap(base, dataplane.Final)
			}
			f.awaitAcked()
			f.expectDeadLetters(0)
			mu.Lock()
			defer mu.Unlock()
			f.expectInOrder(all, sent)
		})
	}
}

func TestTrialAnswersForOldRoutesOnItsConnection(t *testing.T) {
	f := newFixture(t)
	base := f.Serve(document(path{}))
	f.b.setAnswer(answerAll(dataplane.Rejected("X", errNo)))
	f.Run(document(path{topic: "u", options: "password: other"}), dataplane.Trial)
	f.AwaitReady()
	f.a.publish("t", 0, 20, 0)
	f.Await("all are refused", func() bool { return strings.Contains(f.Convergence().Reason, errNo.Error()) })
	f.b.fail(errDown)
	f.Swap(base, dataplane.Final)
	f.b.setAnswer(nil)
	f.b.fail(nil)
	f.awaitAcked()
	f.expectDeadLetters(0)
}

func TestRemovedRouteFinishesWhatItCan(t *testing.T) {
	f := newFixture(t)
	f.Serve(document(path{}, path{id: "slow", to: "c"}))
	f.c.setAnswer(func(*dataplane.Dispatch) error { time.Sleep(time.Millisecond); return nil })
	f.a.publish("t", 0, 500, 0)
	f.Await("it is under way", func() bool { return len(f.c.got()) > 0 })
	f.Run(document(path{}), dataplane.Final)
	f.awaitAcked()
	f.expectOnce(f.b.got(), 500)
	f.expectDeadLetters(0)
}

func TestIdleRouteCannotConvergeOntoADeadDestination(t *testing.T) {
	f := newFixture(t)
	f.c.fail(errDown)
	broken := path{id: "broken", topic: "u", to: "c"}
	f.Run(document(path{}, broken), dataplane.Final)
	f.Run(document(path{to: "c"}, broken), dataplane.Trial)
	f.Await("it says why", func() bool { return strings.Contains(f.Convergence().Reason, "still on its old route") })
}
