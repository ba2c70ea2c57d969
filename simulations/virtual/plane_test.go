package virtual

import (
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/coordinatortest"
	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// batchInterval is how often the plane checks its leases, as before a write.
const batchInterval = 100 * ms

// plane plays each document's fate, uses leases as a data plane does, and records
// what it is made to do. The world's lock guards its fields.
type plane struct {
	*coordinatortest.Plane
	p *process

	running *document
	// ailing counts the faults that keep the member from its broker.
	ailing  int
	leaving bool
	wake    chan struct{}
}

func newPlane(p *process) *plane {
	return &plane{Plane: coordinatortest.NewPlane(p.world.t), p: p, wake: make(chan struct{}, 1)}
}

func (pl *plane) Stage(version uint64, text []byte) error {
	p := pl.p
	fate := p.world.documents[string(text)].fates[p.id]
	if !p.work(fate.buildTime) {
		// Lets the member close first, or a dead leader would put its ack in its own log.
		time.Sleep(ms)
	}
	if fate.unbuildable {
		pl.Break(string(text))
		defer pl.Break("")
	}
	err := pl.Plane.Stage(version, text)
	if err == nil {
		p.record(func() {
			if p.built[version].IsZero() {
				p.built[version] = time.Now()
			}
			p.world.signal(staged)
		})
	}
	return err
}

func (pl *plane) Swap(version uint64, standing coordinator.Standing) {
	p := pl.p
	p.awaitThaw()
	pl.Plane.Swap(version, standing)
	doc := p.world.documents[pl.Staged()[version]]
	if doc == nil { // Not staged, for which the test has failed.
		return
	}
	p.record(func() {
		pl.running = doc
		s := &swap{at: time.Now(), version: version, standing: standing, document: doc.name}
		p.swaps = append(p.swaps, s)
		p.world.signal(swapped)
		pl.nudge()
		if standing == coordinator.Trial {
			p.running.Go(func() { pl.try(s, doc.fates[p.id].turns) })
		}
	})
}

func (pl *plane) Convergence() coordinator.Convergence {
	pl.p.awaitThaw()
	return pl.Plane.Convergence()
}

// try plays a trial. Its verdict outlasts the trial, which a member must see through.
func (pl *plane) try(trial *swap, turns []turn) {
	p := pl.p
	for _, turn := range turns {
		p.work(turn.after)
		c := coordinator.Convergence{
			Version: trial.version, Reason: string(turn.health), Doomed: turn.health == doomed,
			Converged: turn.health == healthy || turn.health == abstaining, Abstains: turn.health == abstaining,
		}
		p.record(func() {
			if p.swaps[len(p.swaps)-1] != trial {
				return
			}
			p.log(harness.Event{Time: time.Now(), Line: "PLANE is " + c.Reason})
			trial.verdicts = append(trial.verdicts, verdict{time.Now(), c})
			if turn.health == slipping {
				pl.Become(c)
			} else if pl.Report(c); c.Converged {
				p.world.signal(converged)
			}
		})
	}
}

func (pl *plane) ail() (undo func()) {
	pl.p.record(func() { pl.ailing++ })
	return func() { pl.p.record(func() { pl.ailing-- }) }
}

func (pl *plane) nudge() {
	select {
	case pl.wake <- struct{}{}:
	default:
	}
}

// useLeases bids for what the running document needs, relies on each lease for as
// long as it is told that it may, and gives back those that it should.
func (pl *plane) useLeases() {
	p, holder := pl.p, pl.p.member.Holder()
	var batches <-chan time.Time
	if !p.world.first.stance.Idle() {
		batches = time.Tick(batchInterval)
	}
	for p.alive.Err() == nil {
		select {
		case <-holder.Changed():
		case <-pl.wake:
		case <-batches:
		case <-p.alive.Done():
		}
		p.awaitThaw()
		pl.tend(holder)
	}
}

// tend calls the holder outside the world's lock, which the holder's log lines take.
func (pl *plane) tend(holder *coordinator.Holder) {
	p := pl.p
	var stance *placement.Stance
	if p.record(func() { stance = pl.stance() }); stance == nil {
		return
	}
	holder.Declare(*stance)
	for _, l := range holder.Leases() {
		wanted := l.Adopts != "" || slices.ContainsFunc(stance.Bids, func(b placement.Bid) bool { return slices.Contains(b.Keys, l.Key) })
		if l.Recalled || l.Departed || !wanted {
			p.record(func() { p.letGo(l.Token) })
			holder.Release(l.Key, l.Token, l.Departed)
		} else if until := holder.ValidUntil(l.Key, l.Token); until.After(time.Now()) {
			p.record(func() {
				if !pl.leaving && p.rely(l.Key, l.Token, until) {
					p.world.signal(leased)
				}
			})
		}
	}
}

// stance is nil while the plane runs nothing.
func (pl *plane) stance() *placement.Stance {
	if pl.running == nil || pl.leaving {
		return nil
	}
	stance := pl.running.stance
	stance.Bids = slices.Clone(stance.Bids)
	for i := range stance.Bids {
		if stance.Bids[i].Fitness = placement.Fit; pl.ailing > 0 {
			stance.Bids[i].Fitness = placement.Unfit
		}
	}
	return &stance
}

func (pl *plane) leave() {
	pl.leaving = true
	for _, h := range pl.p.holds {
		pl.p.letGo(h.token)
	}
}
