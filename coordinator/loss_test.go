package coordinator_test

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/rollout"
)

// sinkhole is a network that loses, with no error, the first request that holds a text.
type sinkhole struct {
	peer.Network
	text string
	lost atomic.Bool
}

func (s *sinkhole) install(cfg *coordinator.Config) { s.Network, cfg.Network = cfg.Network, s }

func (s *sinkhole) Dial(ctx context.Context, member, channel string) (peer.Conn, error) {
	conn, err := s.Network.Dial(ctx, member, channel)
	if err == nil {
		conn.Conn = sinkingConn{conn.Conn, s}
	}
	return conn, err
}

type sinkingConn struct {
	net.Conn
	hole *sinkhole
}

func (c sinkingConn) Write(frame []byte) (int, error) {
	if bytes.Contains(frame, []byte(c.hole.text)) && !c.hole.lost.Swap(true) {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

func TestALostRequestToJoinIsSoonRepeated(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		c.start(c.ids...)
		c.inviteD("a")
		hole, began := &sinkhole{text: "join"}, time.Now()
		c.launch("d", joining("a"), hole.install)
		c.mustBoot("d")
		mustTake(t, began, time.Second, peer.DefaultCallTimeout-2*time.Second)
	})
}

func TestALostAckIsRepeatedWithinAShortStageTimeout(t *testing.T) {
	simulate(t, func(t *testing.T, c *cohort) {
		holes := map[string]*sinkhole{}
		for _, id := range c.ids {
			holes[id] = &sinkhole{text: `"ack":`}
			c.launch(id, holes[id].install)
		}
		c.mustBoot(c.ids...)
		leader, others := c.roles()
		holes[leader].lost.Store(true) // Its own ack crosses no network, and it passes on the others'.
		next := proposal("second", 0)
		next.StageTimeout = 4 * time.Second
		r, err := c.up[leader].Propose(t.Context(), next)
		if err != nil {
			t.Fatal(err)
		}
		c.outcome(leader, r.Generation, rollout.Committed, "")
		for _, id := range others {
			if !holes[id].lost.Load() {
				t.Errorf("no ack of %s was lost", id)
			}
		}
	})
}
