package e2e

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestRemovingADeadMemberEndsItsBrokerSession(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	ctx, dead := t.Context(), r.Member("node-c")
	clientID := harness.SourceClientID(dead)
	must(t, dead.Kill())
	must(t, r.Remove(ctx, dead))
	must(t, r.Await(ctx, "the survivors to finish with its session", func() error {
		if r.Gate.Connects(clientID) < 2 {
			return errors.New("nobody has taken it over")
		}
		for _, m := range r.Members {
			if health, err := m.Health(ctx); err != nil || len(health.Cluster.Adopted) > 0 {
				return errors.Join(err, fmt.Errorf("%s still serves it", m.ID))
			}
		}
		return nil
	}))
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
