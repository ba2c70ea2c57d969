package e2e

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

func TestRemovingADeadMemberEndsItsBrokerSession(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	ctx, dead := t.Context(), r.Member("node-c")
	must(t, dead.Kill())
	must(t, r.Remove(ctx, dead))
	r.awaitEndOfAdoption(dead, 0)
	// A subscription left behind would swallow a third of what follows.
	must(t, r.Stream.Send(ctx, 100))
	r.expectAtLeastOnce()
	r.expectNoSessionOf(dead)
}

func TestARemovedMemberThatRunsOnLeavesNoSessionBehind(t *testing.T) {
	t.Parallel()
	r, stray := startWithoutAMember(t)
	ctx := t.Context()
	exited := make(chan error, 1)
	go func() { exited <- stray.RunToItsEnd(ctx) }()
	r.awaitStray(stray)
	adoptions := r.endedAdoptions(stray)
	r.setLinks(stray, proxy.Faults{})
	must(t, <-exited)
	r.awaitEndOfAdoption(stray, adoptions)
	must(t, r.Stream.Send(ctx, 100))
	r.expectAtLeastOnce()

	adoptions = r.endedAdoptions(stray)
	r.cohort("member", "remove", "--yes", stray.ID)
	r.awaitEndOfAdoption(stray, adoptions)
}

func TestARemovedMemberThatNeverHearsOfItLeavesNoSessionBehind(t *testing.T) {
	t.Parallel()
	r, stray := startWithoutAMember(t)
	adoptions := r.endedAdoptions(stray)
	must(t, stray.Start())
	r.awaitStray(stray)
	must(t, stray.Kill())
	must(t, r.Stream.Send(t.Context(), 100))
	r.expectAtLeastOnce()
	r.awaitEndOfAdoption(stray, adoptions)
	r.expectNoSessionOf(stray)
}

// startWithoutAMember removes a member that is down, and will be out of its peers' reach if it starts.
func startWithoutAMember(t *testing.T) (r rig, stray *harness.Member) {
	t.Helper()
	r = start(t, harness.RigOptions{Options: harness.Options{ProxyPeers: true}})
	r.SetRate(50) // The broker's queue must hold a share until it is found, on a busy machine too.
	stray = r.Member("node-c")
	must(t, stray.Kill())
	must(t, r.Remove(t.Context(), stray))
	r.awaitEndOfAdoption(stray, 0)
	r.setLinks(stray, proxy.Blackhole)
	return r, stray
}

func (r rig) setLinks(from *harness.Member, faults proxy.Faults) {
	for _, other := range r.Members {
		r.Link(from, other).Set(faults)
	}
}

// awaitStray waits until a removed member has booted on its own copy and takes a share
// again, unless the cohort is quicker and takes the session from it.
func (r rig) awaitStray(stray *harness.Member) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "the stray to deliver", func() error {
		health, err := stray.Health(r.t.Context())
		if err == nil && (len(health.Routes) == 0 || health.Routes[0].Delivered == 0) && len(r.Events().Of("stray_session")) == 0 {
			err = errors.New("it has not")
		}
		return err
	}))
}

func (r rig) endedAdoptions(of *harness.Member) int {
	return len(r.Events().Of(harness.LeaseReleased).Where(func(e harness.Event) bool { return e.Adopts == of.ID }))
}

// awaitEndOfAdoption waits until a member has been adopted once more, and nobody serves it any longer.
func (r rig) awaitEndOfAdoption(of *harness.Member, endedBefore int) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "the survivors to finish with "+of.ID, func() error {
		if r.endedAdoptions(of) <= endedBefore {
			return errors.New("nobody has")
		}
		for _, m := range r.Members {
			if health, err := m.Health(r.t.Context()); err != nil || len(health.Cluster.Adopted) > 0 {
				return errors.Join(err, fmt.Errorf("%s still serves it", m.ID))
			}
		}
		return nil
	}))
}

// expectNoSessionOf allows for a question that meets the coordinator's look, and so keeps the look's
// session alive. It leaves that to be ended in peace: asking again would evict its adopter every time.
func (r rig) expectNoSessionOf(former *harness.Member) {
	r.t.Helper()
	for range 2 {
		adoptions := r.endedAdoptions(former)
		if !r.hasSession(harness.SourceClientID(former)) {
			return
		}
		r.awaitEndOfAdoption(former, adoptions)
	}
	r.expectNoSession(harness.SourceClientID(former))
}

func (r rig) expectNoSession(clientID string) {
	r.t.Helper()
	if r.hasSession(clientID) {
		r.t.Errorf("the broker has a session %s", clientID)
	}
}

// hasSession asks the broker, which leaves a session there.
func (r rig) hasSession(clientID string) (present bool) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "the broker to admit "+clientID, func() error {
		conn, err := net.Dial("tcp", r.Broker.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		keep := &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}
		client := paho.NewClient(paho.ClientConfig{Conn: conn, EnableManualAcknowledgment: true})
		connack, err := client.Connect(r.t.Context(), &paho.Connect{ClientID: clientID, Properties: keep})
		present = err == nil && connack.SessionPresent
		return err
	}))
	return present
}
