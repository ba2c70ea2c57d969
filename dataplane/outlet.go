package dataplane

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gammazero/deque"
)

const (
	// outagePause is the wait after an outage that names none.
	outagePause = 500 * time.Millisecond
	// A connection that dies younger than this, with messages unanswered, may
	// have been killed by one of them.
	youngConnection = 5 * time.Second
	// A message that has killed a connection goes again only on one that has
	// stood this long, so that a flapping link does not get it blamed.
	suspectPause = 300 * time.Millisecond
	killsToBlame = 3
	// finishedKept spares a small window a sweep at every answer that comes out of order.
	finishedKept = 16
)

// outlet is the sending side of a session: one queue, sent in order, which outlives connections.
type outlet struct {
	wake signal
	// up is true while there is a connection.
	up atomic.Bool
	// line is set while a pump runs.
	line atomic.Pointer[line]

	mu    sync.Mutex
	queue deque.Deque[*Dispatch]
	// sent holds what the connection has been given and not answered, in order, and some that it has.
	sent     deque.Deque[*Dispatch]
	inFlight int
	pacing
	// resumeAt is set during an outage that left the connection up.
	resumeAt time.Time
	outage   error
	// suspects is how many of the next dispatches go one at a time.
	suspects int
}

// push queues a dispatch. The caller raises wake, once for a batch.
func (o *outlet) push(d *Dispatch) {
	o.mu.Lock()
	o.queue.PushBack(d)
	o.mu.Unlock()
}

// take picks what may be sent now. With nothing, pause says when to look again unprompted.
func (o *outlet) take(batch, expired []*Dispatch, window int) (_, _ []*Dispatch, pause time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue.Len() == 0 && o.resumeAt.IsZero() {
		return batch, expired, 0
	}
	now := time.Now()
	if !o.resumeAt.IsZero() {
		// Waiting for every answer lets all that was turned away go again in order.
		if o.inFlight > 0 || now.Before(o.resumeAt) {
			return batch, expired, o.resumeAt.Sub(now)
		}
		o.requeue()
	}
	if o.suspects > 0 {
		window = 1
	}
	for o.inFlight < window && o.queue.Len() > 0 {
		d := o.queue.PopFront()
		if expires := d.Message.Expires; !expires.IsZero() && now.After(expires) {
			if d.state.CompareAndSwap(dispatchQueued, dispatchFinished) {
				expired = append(expired, d)
			}
		} else if d.state.CompareAndSwap(dispatchQueued, dispatchSent) {
			d.sentAt = sinceStart(now)
			o.sent.PushBack(d)
			o.inFlight++
			batch = append(batch, d)
		}
	}
	if o.queue.Len() < crowdedQueue {
		o.tooSlow = false
		o.releasePaced()
	}
	return batch, expired, 0
}

// lightLoad reports whether the load is light and the outlet in good health, and gives the window that holds it.
func (o *outlet) lightLoad() (window int, light bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	window = o.inFlight + o.queue.Len()
	if window > lightCount || o.suspects > 0 || !o.resumeAt.IsZero() {
		return 0, false
	}
	size := 0
	for d := range o.queue.Iter() {
		size += d.Message.footprint()
	}
	return window, size <= lightBytes
}

// answer records the destination's verdict, and reports whether the route should hear of it.
func (o *outlet) answer(d *Dispatch, err error) (failure *Failure, settled bool) {
	outage := false
	if err != nil {
		var isFailure bool
		failure, isFailure = errors.AsType[*Failure](err)
		outage = !isFailure
	}
	o.mu.Lock()
	o.inFlight--
	if outage {
		o.pauseFor(err)
		if !d.state.CompareAndSwap(dispatchSent, dispatchQueued) {
			d.state.Store(dispatchFinished)
		}
	} else {
		settled = d.state.Swap(dispatchFinished) == dispatchSent
		o.suspects, o.outage = max(o.suspects-1, 0), nil
	}
	for o.sent.Len() > 0 && o.sent.Front().state.Load() == dispatchFinished {
		o.sent.PopFront()
	}
	// One slow answer must not keep all the messages behind it in memory. An outage ends in a requeue.
	if o.sent.Len() > 2*o.inFlight+finishedKept && o.resumeAt.IsZero() {
		keepOnly(&o.sent, func(state int32) bool { return state != dispatchFinished })
	}
	more := o.queue.Len() > 0 || !o.resumeAt.IsZero()
	o.mu.Unlock()
	if more {
		o.wake.raise()
	}
	return failure, settled
}

func (o *outlet) pauseFor(err error) {
	pause := outagePause
	if busy, ok := errors.AsType[*Busy](err); ok && busy.RetryAfter > 0 {
		pause = busy.RetryAfter
	}
	o.resumeAt, o.outage = time.Now().Add(pause), err
}

// requeue puts what was sent and not settled back at the head of the queue, and counts it.
func (o *outlet) requeue() (count int) {
	for o.sent.Len() > 0 {
		d := o.sent.PopBack()
		if d.state.CompareAndSwap(dispatchSent, dispatchQueued) && d.binding.marksResend {
			d.Message = d.Message.with(possibleDuplicate)
		}
		if d.state.Load() == dispatchQueued {
			o.queue.PushFront(d)
			count++
		}
	}
	o.inFlight, o.resumeAt = 0, time.Time{}
	return count
}

// disconnected takes back what a closed connection left unanswered. Some peers
// refuse a message only by hanging up, which would stall the route for ever:
// so after a suspicious loss the messages go singly, and one that keeps
// killing healthy connections fails. Cause is nil when we closed it ourselves.
func (o *outlet) disconnected(cause error, age time.Duration) {
	o.mu.Lock()
	alone := o.suspects > 0
	unanswered := o.requeue()
	blamed := errors.Is(cause, ErrPoisoned)
	_, busy := errors.AsType[*Busy](cause)
	suspicious := cause != nil && !busy && !errors.Is(cause, ErrTakenOver) && (blamed || age < youngConnection)
	var poison *Dispatch
	switch {
	case o.queue.Len() == 0:
		o.suspects = 0
	case unanswered == 0 || !suspicious:
		o.queue.Front().kills = 0
	case alone:
		head := o.queue.Front()
		head.kills++
		if (blamed || head.kills >= killsToBlame) && head.state.CompareAndSwap(dispatchQueued, dispatchFinished) {
			poison = o.queue.PopFront()
			o.suspects--
		}
	default:
		o.suspects = unanswered
	}
	o.mu.Unlock()
	if poison != nil {
		err := fmt.Errorf("the destination hangs up whenever it gets this message: %w", cause)
		poison.delivery.lane.intake.answered(poison, &Failure{CategoryRejected, CodePoison, err})
	}
}

// connected opens the outlet to a new connection.
func (o *outlet) connected() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue.Len() > 0 && o.queue.Front().kills > 0 {
		o.resumeAt = time.Now().Add(suspectPause)
	}
	o.outage = nil // it may have been the fault of other settings
	o.up.Store(true)
}

var errOverdue = errors.New("the destination left a message unanswered")

// overdue reports a dispatch that the destination has left unanswered for too long.
func (o *outlet) overdue(now time.Time) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for d := range o.sent.Iter() {
		if state := d.state.Load(); state == dispatchSent || state == dispatchAbandoned {
			if timeout := d.binding.timeout; sinceStart(now)-d.sentAt > timeout {
				return fmt.Errorf("%w for %s", errOverdue, timeout)
			}
		}
	}
	return nil
}

// unansweredFor is how long the connection has had a dispatch, and zero if it has not.
func (o *outlet) unansweredFor(d *Dispatch, now time.Duration) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.state.Load() != dispatchSent {
		return 0
	}
	return now - d.sentAt
}

// sweep forgets dispatches that were taken back, which a dead destination would otherwise keep for ever.
func (o *outlet) sweep() {
	o.mu.Lock()
	defer o.mu.Unlock()
	keepOnly(&o.queue, func(state int32) bool { return state == dispatchQueued })
}

func keepOnly(list *deque.Deque[*Dispatch], wanted func(state int32) bool) {
	for range list.Len() {
		if d := list.PopFront(); wanted(d.state.Load()) {
			list.PushBack(d)
		}
	}
}

// load gives the number of dispatches that are queued and in flight, and the outage that holds them.
func (o *outlet) load() (queued, inFlight int, outage error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queue.Len(), o.inFlight, o.outage
}
