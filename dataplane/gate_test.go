package dataplane_test

import (
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
)

func TestEvictedMemberSubscribesAgainOnlyWithAQuorum(t *testing.T) {
	f := newFixture(t)
	o := planetest.NewOwnership()
	f.Reopen(func(options *dataplane.Options) { options.Ownership = o })
	f.Serve(strings.Replace(document(path{}), "id: test,", "id: test, deployment_mode: clustered,", 1))

	// The cohort removes this member, and ends its subscription.
	o.CutOff(true)
	f.a.mu.Lock()
	clear(f.a.filters)
	f.a.hangUp(dataplane.ErrTakenOver)
	f.a.mu.Unlock()
	f.Await("it is evicted", func() bool { return f.Session("a").LastError != "" })

	// This cuts short the wait before it redials.
	if err := f.Pause(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.Resume()
	f.a.publish("t", 0, 500, 0)
	f.awaitAcked()
	if f.a.subscribed("t") {
		t.Fatal("it subscribed, with nobody to drain the session after it")
	}
	o.CutOff(false)
	f.AwaitReady()
}
