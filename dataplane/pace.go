package dataplane

import "time"

// crowdedQueue is more than one source's window, and enough to keep any destination busy.
const crowdedQueue = 4096

// pacing is the part of an outlet that holds sources back while many have
// filled its queue. What they have not read waits in their sockets, which costs
// us no memory. The outlet's mutex guards it.
type pacing struct {
	// thinned lets one of the waiting sources go on.
	thinned signal
	waiting int
	turns   uint64
	// tooSlow is true from a wait in which nobody got a turn until the queue thins. Nobody
	// waits meanwhile, since a source must stay alive and serve its other routes.
	tooSlow bool
}

func (o *outlet) crowded() bool { return o.queue.Len() >= crowdedQueue && o.up.Load() && !o.tooSlow }

// pace waits briefly for its turn to add to a crowded queue.
func (o *outlet) pace(closing <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.crowded() {
		return
	}
	turns := o.turns
	o.waiting++
	o.mu.Unlock()
	woken, timedOut := awaitBriefly(o.thinned, closing)
	o.mu.Lock()
	o.waiting--
	if woken {
		o.turns++
	} else if timedOut && o.turns == turns {
		o.tooSlow = true
	}
	if o.queue.Len() == 0 {
		o.releasePaced() // the pump has gone idle, and this source may have nothing to wake it with
	}
}

func awaitBriefly(room signal, closing <-chan struct{}) (woken, timedOut bool) {
	timer := time.NewTimer(roomPatience)
	defer timer.Stop()
	select {
	case <-closing:
		return false, false
	case <-room:
		return true, false
	case <-timer.C:
		return false, true
	}
}

func (o *outlet) releasePaced() {
	if o.waiting > 0 && !o.crowded() {
		o.thinned.raise()
	}
}
