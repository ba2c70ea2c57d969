package dataplane

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// crowd gives an outlet with a crowded queue, and sources that are waiting for it.
func crowd(sources int) (o *outlet, released *atomic.Int32, closing chan struct{}) {
	o, released, closing = &outlet{pacing: pacing{thinned: newSignal()}}, new(atomic.Int32), make(chan struct{})
	o.up.Store(true)
	for range crowdedQueue {
		o.push(&Dispatch{Message: new(Message)})
	}
	for range sources {
		go func() {
			o.pace(closing)
			released.Add(1)
		}()
	}
	synctest.Wait()
	return o, released, closing
}

func expectReleased(t *testing.T, released *atomic.Int32, want int32, when string) {
	t.Helper()
	if synctest.Wait(); released.Load() != want {
		t.Fatalf("%s, %d sources went on; want %d", when, released.Load(), want)
	}
}

func TestSourcesTakeTurnsAtACrowdedOutlet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, released, _ := crowd(3)
		expectReleased(t, released, 0, "while it is crowded")
		o.take(nil, nil, 10)
		expectReleased(t, released, 1, "after one batch")
		o.take(nil, nil, crowdedQueue)
		expectReleased(t, released, 3, "once it is empty")
	})
}

func TestAStuckOutletHoldsASourceOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, released, closing := crowd(3)
		time.Sleep(roomPatience)
		expectReleased(t, released, 3, "after the wait")
		start := time.Now()
		if o.pace(closing); time.Since(start) != 0 {
			t.Errorf("the next batch waited %s", time.Since(start))
		}
	})
}

func TestClosingEndsTheWaitForAnOutlet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, released, closing := crowd(3)
		close(closing)
		expectReleased(t, released, 3, "on closing")
	})
}
