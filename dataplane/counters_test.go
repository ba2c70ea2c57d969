package dataplane

import (
	"testing"
	"time"
)

func TestARoutesErrorLastsUntilItRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		age                time.Duration
		delivered, stored  uint64
		standby, wantShown bool
	}{
		"nothing has passed since":  {age: time.Hour, wantShown: true},
		"others pass, but it's new": {age: time.Second, delivered: 1, wantShown: true},
		"one was delivered":         {age: time.Minute, delivered: 1},
		"one was stored":            {age: time.Minute, stored: 1},
		"another member runs it":    {age: time.Minute, standby: true},
	} {
		var counters routeCounters
		counters.observeDelivery(0)
		counters.noteFailure(failExpired, time.Hour)
		counters.delivered.Add(c.delivered)
		counters.stored.Add(c.stored)
		if got := counters.currentError(time.Hour+c.age, c.standby); (got != "") != c.wantShown {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
