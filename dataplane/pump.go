package dataplane

import (
	"context"
	"sync"
	"time"
)

// A load is light up to these. Beyond them, sending on another core pays for waking it.
const lightCount, lightBytes = 8, 32 << 10

// line is an outlet's way into one connection. Whoever holds turn may send.
type line struct {
	outlet *outlet
	conn   Conn
	leased func() bool

	turn sync.Mutex
	// batch has been taken from the outlet, and not yet given to the connection.
	batch, expired []*Dispatch
	ended          bool
}

// pump feeds a connection until the context ends or a write fails.
func (o *outlet) pump(ctx context.Context, conn Conn, leased func() bool) error {
	defer context.AfterFunc(ctx, o.wake.raise)()
	l := &line{outlet: o, conn: conn, leased: leased}
	o.line.Store(l)
	l.turn.Lock()
	defer func() {
		l.ended = true
		l.turn.Unlock()
		o.line.Store(nil)
	}()
	// A batch that trySend left counts as in flight, so a close would wait for its answers.
	for ctx.Err() == nil || len(l.batch) > 0 {
		pause := l.fill(conn.SendWindow())
		if len(l.batch) == 0 {
			l.rest(ctx, pause)
			continue
		}
		if !leased() {
			return errLeaseLapsed
		}
		if err := conn.Send(l.batch); err != nil {
			return err
		}
		l.sent()
	}
	return nil
}

// fill adds to the batch what may be sent now. With nothing, pause says when to look again unprompted.
func (l *line) fill(window int) (pause time.Duration) {
	l.batch, l.expired, pause = l.outlet.take(l.batch, l.expired[:0], window)
	for _, d := range l.expired {
		d.delivery.lane.intake.answered(d, failExpired)
	}
	clear(l.expired)
	return pause
}

func (l *line) sent() {
	clear(l.batch)
	l.batch = l.batch[:0]
}

func (l *line) rest(ctx context.Context, pause time.Duration) {
	l.turn.Unlock()
	defer l.turn.Lock()
	if pause > 0 {
		sleep(ctx, pause, l.outlet.wake)
	} else {
		<-l.outlet.wake
	}
}

// sendOrWake sends a light load on the caller's goroutine, which it never
// keeps waiting, and leaves anything else to the pump. The caller holds no lock.
func (o *outlet) sendOrWake() {
	if l := o.line.Load(); l == nil || !l.trySend() {
		o.wake.raise()
	}
}

// trySend reports whether it left the pump nothing to do.
func (l *line) trySend() bool {
	conn, able := l.conn.(TrySender)
	if !able || !l.turn.TryLock() {
		return false
	}
	defer l.turn.Unlock()
	if l.ended {
		return false
	}
	window, light := l.outlet.lightLoad()
	if !light || window > l.conn.SendWindow() {
		return false
	}
	if l.fill(window); len(l.batch) == 0 || !l.leased() || !conn.TrySend(l.batch) {
		return false
	}
	l.sent()
	return true
}
