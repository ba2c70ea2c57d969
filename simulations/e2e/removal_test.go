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
	clientID := harness.SourceClientID(dead)
	must(t, dead.Kill())
	must(t, r.Remove(ctx, dead))
	r.awaitEndOfSession(clientID, 1)
	// A subscription left behind would swallow a third of what follows.
	must(t, r.Stream.Send(ctx, 100))
	r.expectAtLeastOnce()

	conn, err := net.Dial("tcp", r.Broker.Addr)
	must(t, err)
	defer conn.Close()
	connack, err := paho.NewClient(paho.ClientConfig{Conn: conn}).Connect(ctx, &paho.Connect{ClientID: clientID})
	must(t, err)
	if connack.SessionPresent {
		t.Errorf("the broker still has the session %s", clientID)
	}
}

func TestARemovedMemberThatRunsOnLeavesNoSessionBehind(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Options: harness.Options{ProxyPeers: true}})
	ctx, stray := t.Context(), r.Member("node-c")
	clientID := harness.SourceClientID(stray)
	must(t, stray.Kill())
	must(t, r.Remove(ctx, stray))
	r.awaitEndOfSession(clientID, 1)

	// It comes back out of its peers' reach, boots on its own copy and subscribes again.
	cutOff := func(cut bool) {
		for _, other := range r.Members {
			r.Link(stray, other).Set(proxy.Faults{MuteClient: cut, MuteServer: cut})
		}
	}
	cutOff(true)
	exited := make(chan error, 1)
	go func() { exited <- stray.RunToItsEnd(ctx) }()
	must(t, r.Await(ctx, "the stray to deliver", func() error {
		health, err := stray.Health(ctx)
		if err == nil && (len(health.Routes) == 0 || health.Routes[0].Delivered == 0) {
			err = errors.New("it has not")
		}
		return err
	}))
	connects := r.Gate.Connects(clientID)
	cutOff(false)
	must(t, <-exited)
	r.awaitEndOfSession(clientID, connects)
	must(t, r.Stream.Send(ctx, 100))
	r.expectAtLeastOnce()

	// For a stray that is killed before it hears, the operator repeats the command.
	connects = r.Gate.Connects(clientID)
	r.cohort("member", "remove", "--yes", stray.ID)
	r.awaitEndOfSession(clientID, connects)
}

// awaitEndOfSession waits until a client id has connected again, and nobody serves it any more.
func (r rig) awaitEndOfSession(clientID string, connectsBefore int) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "the survivors to finish with "+clientID, func() error {
		if r.Gate.Connects(clientID) <= connectsBefore {
			return errors.New("nobody has taken it over")
		}
		for _, m := range r.Members {
			if health, err := m.Health(r.t.Context()); err != nil || len(health.Cluster.Adopted) > 0 {
				return errors.Join(err, fmt.Errorf("%s still serves it", m.ID))
			}
		}
		return nil
	}))
}
