package planetest

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

// Ownership is a cohort's leases under a test's control. It grants nothing by itself.
type Ownership struct {
	changed chan struct{}

	mu       sync.Mutex
	stance   dataplane.Stance
	leases   map[string]dataplane.Lease
	lapsed   bool
	finished []string
	// strays are watched until they are swept.
	strays, swept []string
}

// NewOwnership returns one with no leases.
func NewOwnership() *Ownership {
	return &Ownership{changed: make(chan struct{}, 1), leases: map[string]dataplane.Lease{}}
}

func (o *Ownership) change(edit func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit()
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// Set records a lease.
func (o *Ownership) Set(l dataplane.Lease) { o.change(func() { o.leases[l.Key] = l }) }

// CutOff takes the quorum away, so that every lease lapses, or gives it back.
func (o *Ownership) CutOff(cut bool) { o.change(func() { o.lapsed = cut }) }

// Stance is the last one declared.
func (o *Ownership) Stance() dataplane.Stance {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stance
}

// Finished lists the keys that were released as finished.
func (o *Ownership) Finished() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.finished)
}

// Watch sets the strays.
func (o *Ownership) Watch(members ...string) { o.change(func() { o.strays = members }) }

// Swept lists the members that Sweep was called for.
func (o *Ownership) Swept() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.swept)
}

// IsFinished implements dataplane.Ownership.
func (o *Ownership) IsFinished(key string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, held := o.leases[key]
	return !held && slices.Contains(o.finished, key)
}

// Strays implements dataplane.Ownership.
func (o *Ownership) Strays() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.strays), func(member string) bool { return slices.Contains(o.swept, member) })
}

// Sweep implements dataplane.Ownership.
func (o *Ownership) Sweep(member string) { o.change(func() { o.swept = append(o.swept, member) }) }

// Declare implements dataplane.Ownership.
func (o *Ownership) Declare(s dataplane.Stance) { o.change(func() { o.stance = s }) }

// Leases implements dataplane.Ownership.
func (o *Ownership) Leases() []dataplane.Lease {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.leases))
}

// ValidUntil implements dataplane.Ownership.
func (o *Ownership) ValidUntil(key string, token uint64) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lapsed || o.leases[key].Token != token {
		return time.Time{}
	}
	return time.Now().Add(time.Second)
}

// Release implements dataplane.Ownership.
func (o *Ownership) Release(key string, _ uint64, finished bool) {
	o.change(func() {
		if delete(o.leases, key); finished {
			o.finished = append(o.finished, key)
		}
	})
}

// HasQuorum implements dataplane.Ownership.
func (o *Ownership) HasQuorum() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.lapsed
}

// Changed implements dataplane.Ownership.
func (o *Ownership) Changed() <-chan struct{} { return o.changed }
