package listener

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/cohort-bridge/cohort/dataplane"
)

// readingBudget bounds the bytes that one door's producers have sent and await answers to.
const readingBudget = 64 << 20

var (
	// ErrOverdue means that a message was taken, is not settled yet, and may still be delivered.
	ErrOverdue = errors.New("the message is not settled yet, and may still be delivered")

	errNoRoute = errors.New("no route is taking messages")
)

// Key names a message, so that a repeat of it is not delivered again. The zero Key names none.
type Key [32]byte

// Door takes messages from any number of producers at once.
type Door struct {
	// passing is read-held around each use of inlet. While that is nil, opened is closed when it no longer is.
	passing sync.RWMutex
	inlet   dataplane.Inlet
	opened  chan struct{}

	abandoned chan struct{}
	claimed   atomic.Int64
	alarm     atomic.Pointer[alarm]

	mu      sync.Mutex
	pending map[Key]*ticket
	// settled is nil when no keys are remembered.
	settled *simplelru.LRU[Key, struct{}]
}

// NewDoor returns a door that leads nowhere until NewSource gives it an inlet.
func NewDoor() *Door {
	return &Door{opened: make(chan struct{}), abandoned: make(chan struct{}), pending: map[Key]*ticket{}}
}

func (d *Door) setInlet(inlet dataplane.Inlet) {
	d.inlet = inlet
	close(d.opened)
	d.opened = make(chan struct{})
}

// Remember sets how many keys of settled messages are kept.
func (d *Door) Remember(keys int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case keys <= 0:
		d.settled = nil
	case d.settled == nil:
		d.settled, _ = simplelru.NewLRU[Key, struct{}](keys, nil) // fails only for a size under 1
	default:
		d.settled.Resize(keys)
	}
}

// Abandon ends every wait, for good. Call it once.
func (d *Door) Abandon() { close(d.abandoned) }

// Offer returns nil once a message is settled. After any error, its producer must send it again.
// A repeat of a message that is still held shares its outcome.
func (d *Door) Offer(ctx context.Context, m dataplane.Message, key Key, patience time.Duration) error {
	t, isNew := d.ticketFor(key)
	if t == nil {
		return nil
	}
	if isNew {
		m.QoS = 1
		t.arrival.Message, t.arrival.Via, t.arrival.Settler = m, via, t
		t.batch[0] = &t.arrival
		if err := d.deliver(t.batch[:]); err != nil {
			t.Settle(err)
		}
	}
	select {
	case <-t.done:
		return t.err
	case <-d.after(patience):
		return ErrOverdue
	case <-ctx.Done():
		return ctx.Err()
	case <-d.abandoned:
	}
	select {
	case <-t.done: // answering it spares a duplicate
		return t.err
	default:
		return dataplane.ErrStopping
	}
}

// alarm is a timer that many waits share.
type alarm struct {
	Deadline
	rung chan struct{}
}

// after returns a channel that is closed once patience has run out.
func (d *Door) after(patience time.Duration) <-chan struct{} {
	due := time.Now().Add(patience)
	if a := d.alarm.Load(); a != nil && a.serves(due, patience) {
		return a.rung
	}
	a := &alarm{rung: make(chan struct{})}
	a.Move(due, patience)
	time.AfterFunc(time.Until(a.At), func() { close(a.rung) })
	d.alarm.Store(a)
	return a.rung
}

// deliver waits out a handover, so that producers do not notice a change of settings.
func (d *Door) deliver(batch []*dataplane.Arrival) error {
	var overdue <-chan time.Time
	for {
		d.passing.RLock()
		inlet, opened := d.inlet, d.opened
		if inlet != nil {
			inlet.Deliver(batch...)
		}
		d.passing.RUnlock()
		if inlet != nil {
			return nil
		}
		if overdue == nil {
			overdue = time.After(handover)
		}
		select {
		case <-opened:
		case <-overdue:
			return errNoRoute
		case <-d.abandoned:
			return dataplane.ErrStopping
		}
	}
}

// ticket is the outcome of one message.
type ticket struct {
	door *Door
	key  Key
	done chan struct{}
	err  error
	// These are here to share the ticket's allocation.
	arrival dataplane.Arrival
	batch   [1]*dataplane.Arrival
}

// ticketFor returns nil for a key that is remembered as settled.
func (d *Door) ticketFor(key Key) (t *ticket, isNew bool) {
	t = &ticket{door: d, key: key, done: make(chan struct{})}
	if key == (Key{}) {
		return t, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.settled != nil && d.settled.Contains(key) {
		return nil, false
	}
	if earlier := d.pending[key]; earlier != nil {
		return earlier, false
	}
	d.pending[key] = t
	return t, true
}

func (t *ticket) Settle(err error) {
	if d := t.door; t.key != (Key{}) {
		d.mu.Lock()
		delete(d.pending, t.key)
		if err == nil && d.settled != nil {
			d.settled.Add(t.key, struct{}{})
		}
		d.mu.Unlock()
	}
	t.err = err
	close(t.done)
}

// Claim is the memory of one message that is being read. It grows with what
// has come and not with what was announced, so silent producers starve nobody.
type Claim struct {
	door *Door
	size int64
}

// Claim starts an empty claim, which must be released.
func (d *Door) Claim() Claim { return Claim{door: d} }

// Grow fails with dataplane.ErrNoRoom when the door's producers have too much between them.
func (c *Claim) Grow(bytes int) error {
	c.size += int64(bytes)
	if total := c.door.claimed.Add(int64(bytes)); total > readingBudget && total > c.size {
		return dataplane.ErrNoRoom
	}
	return nil
}

// Release gives the memory back.
func (c *Claim) Release() {
	c.door.claimed.Add(-c.size)
	c.size = 0
}
