package node

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

func TestEachRetiredKeyGetsItsWholeGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ring keyring
		for i, step := range []struct {
			after   time.Duration
			key     string
			retired []string
		}{
			{0, "a", nil},
			{time.Hour, "b", []string{"a"}},
			{time.Second, "b", []string{"a"}},
			{30 * time.Second, "c", []string{"a", "b"}},
			{30 * time.Second, "c", []string{"b"}},
			{31 * time.Second, "c", nil},
		} {
			time.Sleep(step.after)
			if err := ring.follow(config.HTTP{AdminAPIKey: step.key}, false); err != nil {
				t.Fatal(err)
			}
			want := []api.Key{api.NewKey(soleKeyName, api.ScopeAdmin, step.key)}
			for _, secret := range step.retired {
				want = append(want, api.NewKey(soleKeyName, api.ScopeRollout, secret))
			}
			if got := ring.Keys(); !slices.Equal(got, want) {
				t.Errorf("step %d: got %d keys, want %s and the retired %v", i, len(got), step.key, step.retired)
			}
		}
	})
}
