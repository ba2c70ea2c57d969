package dataplane

import (
	"context"
	"testing"
	"testing/synctest"
)

// busyConn can never send without waiting.
type busyConn struct {
	Conn
	onTry func()
	sent  int
}

func (*busyConn) SendWindow() int { return lightCount }

func (c *busyConn) Send(batch []*Dispatch) error {
	c.sent += len(batch)
	return nil
}

func (c *busyConn) TrySend([]*Dispatch) bool {
	c.onTry()
	return false
}

// A graceful close waits for an answer to each message in flight, and then sends the rest again as possible duplicates.
func TestAStoppingPumpSendsWhatCountsAsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		o, conn := &outlet{wake: newSignal()}, &busyConn{onTry: stop}
		ended := make(chan error)
		go func() { ended <- o.pump(ctx, conn, func() bool { return true }) }()
		synctest.Wait()
		o.push(&Dispatch{Message: new(Message)})
		o.sendOrWake()
		err := <-ended
		if _, inFlight, _ := o.load(); err != nil || inFlight != conn.sent {
			t.Errorf("%d in flight, of which the connection got %d (%v)", inFlight, conn.sent, err)
		}
	})
}
