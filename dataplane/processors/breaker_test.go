package processors

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

var errRefused = dataplane.Refused(dataplane.CodeRefused, errors.New("refused"))

func newBreaker(t *testing.T) *breaker {
	t.Helper()
	options := BreakerOptions{FailureThreshold: 2, SuccessThreshold: 2, ResetTimeout: time.Minute, HalfOpenMaxProbes: 1, Key: "subject", MaxKeys: 10}
	p, err := options.build()
	if err != nil {
		t.Fatal(err)
	}
	return p.(*breaker)
}

func TestCircuitOpensProbesAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t)
		enter := func(subject string) func(error) {
			t.Helper()
			report, err := b.admit(&dataplane.Message{Topic: subject})
			if err != nil {
				t.Fatal(err)
			}
			return report
		}
		expectWait := func(want time.Duration) {
			t.Helper()
			_, err := b.admit(&dataplane.Message{Topic: "a"})
			if busy, ok := errors.AsType[*dataplane.Busy](err); !ok || busy.RetryAfter != want {
				t.Fatalf("got %#v, want a wait of %s", err, want)
			}
		}
		straggler := enter("a")
		expired := &dataplane.Failure{Category: dataplane.CategoryExpired, Err: errors.New("expired")}
		for _, outcome := range []error{errRefused, nil, errRefused, expired, dataplane.ErrNoOutcome, errRefused} {
			enter("a")(outcome)
		}
		straggler(nil)
		expectWait(time.Minute)
		enter("b")(nil)

		time.Sleep(time.Minute)
		enter("a")(errRefused)
		expectWait(time.Minute)

		time.Sleep(time.Minute)
		for _, outcome := range []error{dataplane.ErrNoOutcome, nil, nil} {
			probe := enter("a")
			expectWait(probePause)
			probe(outcome)
		}
		enter("a")
		enter("a")
	})
}

func TestCircuitsAreBounded(t *testing.T) {
	b := newBreaker(t)
	for n := range 1000 {
		report, err := b.admit(&dataplane.Message{Topic: strconv.Itoa(n)})
		if err != nil {
			t.Fatal(err)
		}
		report(errRefused)
	}
	if n := b.circuits.Len(); n != b.MaxKeys {
		t.Errorf("%d circuits are remembered", n)
	}
}
