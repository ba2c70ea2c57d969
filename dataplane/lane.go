package dataplane

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gammazero/deque"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// lane is one version of a route, running on one source. Its intake's mutex guards it.
type lane struct {
	route    *route
	intake   *intake
	counters *routeCounters
	// destinations holds the session of each of the route's bindings.
	destinations []*session

	// trial is true for a lane that a trial made and the cohort has not confirmed.
	trial bool
	// backlog waits for room under max_in_flight. The source's window and memory budget bound it.
	backlog  deque.Deque[*delivery]
	admitted int
	filling  bool
	// held is set while a processor has the lane wait.
	held *Busy
	// pending counts deliveries that have not finished, and failing the dispatches that hold a failure.
	pending, failing int
	// proven is true once the lane has settled a message.
	proven bool
	// movedAt is when a delivery last finished, or when the lane last stopped being empty.
	movedAt time.Duration
}

// offer gives the lane an arrival, to be sent to all but the served bindings.
func (l *lane) offer(a *Arrival, f *feed, served []string, now time.Duration) {
	d := a.newDelivery()
	d.arrival, d.feed, d.lane, d.served, d.since = a, f, l, served, now
	a.holds++
	f.deliveries.push(d)
	if l.pending++; l.pending == 1 {
		l.movedAt = now
	}
	l.counters.inFlight.Add(1)
	if l.backlog.Len() == 0 && l.held == nil && l.admitted < l.route.policy.MaxInFlight {
		l.admit(d)
	} else {
		l.backlog.PushBack(d)
	}
}

// fill admits from the backlog while there is room.
func (l *lane) fill() {
	if l.filling {
		return // a delivery that fails as it is admitted would otherwise recurse
	}
	l.filling = true
	for l.backlog.Len() > 0 && l.held == nil && l.admitted < l.route.policy.MaxInFlight {
		if d := l.backlog.PopFront(); !d.withdrawn {
			l.admit(d)
		}
	}
	l.filling = false
}

func (l *lane) admit(d *delivery) {
	m, bindings, err := l.route.prepare(d)
	if busy, wait := err.(*Busy); wait { //nolint:errorlint // prepare unwraps
		l.holdBack(d, busy)
		return
	}
	d.admitted = true
	l.admitted++
	d.open++                          // keeps it from finishing before every dispatch exists
	failure, failed := err.(*Failure) //nolint:errorlint // prepare unwraps
	if failed {
		l.fail(d.newDispatch(m, nil), failure)
	}
	for _, b := range bindings {
		if slices.Contains(d.served, b.id) {
			continue
		}
		x := d.newDispatch(m, b)
		if x.Address, failure = b.addressFor(m, d); failure != nil {
			l.fail(x, failure)
		} else {
			l.intake.send(x)
		}
	}
	l.closeOne(d)
}

// holdBack stops the lane for as long as a processor asked.
func (l *lane) holdBack(d *delivery, busy *Busy) {
	l.backlog.PushFront(d)
	l.held = busy
	time.AfterFunc(cmp.Or(busy.RetryAfter, outagePause), func() {
		l.intake.mu.Lock()
		defer l.intake.unlock()
		l.held = nil
		l.fill()
	})
}

// succeed closes a dispatch that its destination accepted.
func (l *lane) succeed(x *Dispatch) {
	if d := x.delivery; d.open > 1 || d.withdrawn {
		d.served = append(d.served, x.binding.id)
	}
	l.close(x)
}

// fail decides the fate of a dispatch that is in no queue: another try, a wait
// for the trial's outcome, or what the policy says.
func (l *lane) fail(x *Dispatch, failure *Failure) {
	failedAt := uptime()
	if !failure.intended() {
		l.counters.noteFailure(failure, failedAt)
	}
	if x.attempts++; failure.retryable() {
		x.spent += failedAt - x.sentAt
	}
	hold := l.onTrial() && !failure.intended() && x.delivery.arrival.injection() == nil
	retry := failure.retryable() && (hold || l.mayRetry(x))
	if !retry && !hold {
		l.giveUp(x, failure)
		return
	}
	// The outlet may still refer to x, so a fresh dispatch does the waiting.
	waiting := x.delivery.newDispatch(x.Message, x.binding)
	waiting.Address, waiting.sendable, waiting.attempts, waiting.failure = x.Address, x.sendable, x.attempts, failure
	waiting.spent = x.spent
	l.failing++
	l.close(x)
	l.intake.session.plane.poke.raise()
	if retry {
		time.AfterFunc(retryDelay(l.route.policy.Backoff, x.attempts), func() { l.retry(waiting, failedAt) })
	}
}

// onTrial reports whether a trial may be to blame for the lane's failures.
func (l *lane) onTrial() bool {
	return l.trial || slices.ContainsFunc(l.destinations, func(s *session) bool { return s.onTrial.Load() })
}

func (l *lane) mayRetry(x *Dispatch) bool {
	policy := &l.route.policy
	attemptsLeft := policy.MaxReplayAttempts == 0 || x.attempts < policy.MaxReplayAttempts
	if l.route.drains {
		return attemptsLeft || x.spent < policy.ReplayBudget
	}
	return attemptsLeft && x.spent < policy.SendRetryBudget && !l.intake.crowdedBehind(x.delivery.arrival.position)
}

func retryDelay(b config.Backoff, attempts int) time.Duration {
	delay := min(float64(b.InitialInterval)*math.Pow(b.Multiplier, float64(attempts-1)), float64(b.MaxInterval))
	return time.Duration(delay * (1 + b.Jitter*(2*rand.Float64()-1)))
}

func (l *lane) retry(x *Dispatch, failedAt time.Duration) {
	l.intake.mu.Lock()
	defer l.intake.unlock()
	if !x.closed {
		x.spent += uptime() - failedAt
		l.resend(x)
	}
}

func (l *lane) resend(x *Dispatch) {
	l.forgetFailure(x)
	l.counters.retried.Add(1)
	l.intake.send(x)
}

// giveUp applies the route's policy to a message that will not be delivered.
func (l *lane) giveUp(x *Dispatch, failure *Failure) {
	d := x.delivery
	d.failure = cmp.Or(d.failure, failure)
	if x.binding != nil {
		d.served = append(d.served, x.binding.id)
	}
	if failure.Category == CategoryFiltered {
		l.counters.filtered.Add(1)
	}
	switch {
	case failure.Category == CategoryLooped:
		l.counters.looped.Add(1)
	case l.route.drops(failure):
		l.counters.dropped.Add(1)
	default:
		l.intake.bury(burial{arrival: d.arrival, lane: l, binding: x.binding, failure: failure, attempts: x.attempts})
	}
	l.close(x)
}

func (l *lane) forgetFailure(x *Dispatch) {
	if x.failure != nil {
		x.failure = nil
		l.failing--
	}
}

func (l *lane) close(x *Dispatch) {
	x.closed = true
	l.forgetFailure(x)
	l.closeOne(x.delivery)
}

func (l *lane) closeOne(d *delivery) {
	if d.open--; d.open > 0 {
		return
	}
	awaited := d.awaited
	d.awaited = false
	if !d.withdrawn {
		l.movedAt, l.proven = uptime(), true
		l.conclude(d)
		l.remove(d)
		l.intake.release(d.arrival)
	}
	if awaited {
		if l.intake.awaited--; l.intake.awaited == 0 {
			l.intake.finishMoves()
		}
	}
	l.fill()
}

// conclude tells the counters and whoever is watching what became of a delivery.
func (l *lane) conclude(d *delivery) {
	var outcome error
	switch {
	case d.failure != nil:
		outcome = d.failure
	case l.route.stores:
		l.counters.stored.Add(1)
	default:
		l.counters.observeDelivery(l.movedAt - d.arrival.at)
	}
	if injected := d.arrival.injection(); injected != nil {
		injected.outcome = outcome
	}
	if d.failure != nil && d.failure.intended() {
		outcome = ErrNoOutcome
	}
	d.work.tell(outcome)
}

// received counts a message that is new to the route.
func (l *lane) received() {
	if !l.route.drains {
		l.counters.received.Add(1)
	}
}

// remove takes a delivery off the lane's books. The caller releases its hold on the arrival.
func (l *lane) remove(d *delivery) {
	d.work.tell(ErrNoOutcome)
	d.feed.deliveries.remove(d)
	l.pending--
	l.counters.inFlight.Add(-1)
	if d.admitted {
		l.admitted--
	}
}

// stillFor is how long the lane has had work and finished none.
func (l *lane) stillFor(now time.Duration) time.Duration {
	if l.pending == 0 {
		return 0
	}
	return now - l.movedAt
}

func (l *lane) destinationsUp() bool {
	return !slices.ContainsFunc(l.destinations, func(s *session) bool { return !s.outlet.up.Load() })
}

// turnedAway reports whether the lane has stalled on a destination that is connected but takes nothing.
func (l *lane) turnedAway() bool {
	return l.stillFor(uptime()) > stallAfter && slices.ContainsFunc(l.destinations, func(s *session) bool { return s.outage() != nil })
}

func hasRoute(lanes []*lane, id string) bool { return laneOf(lanes, id) != nil }

func laneOf(lanes []*lane, routeID string) *lane {
	for _, l := range lanes {
		if l.route.id == routeID {
			return l
		}
	}
	return nil
}
