package virtual

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/coordinatortest"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/rollout"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// cueLimit is how long a step waits for a cue that may never come.
const cueLimit = 400 * ms

// world plays one schedule.
type world struct {
	*schedule
	t     *testing.T
	net   *peer.Memory
	disks map[string]*coordinatortest.Disk
	// roster is who should be serving.
	roster []string
	// busy counts the faults and requests in progress.
	busy sync.WaitGroup

	// mu is never held while waiting, which would stop virtual time.
	mu      sync.Mutex
	noise   dice
	hazards []*hazard
	// up has each member's latest process, which may be dead.
	up map[string]*process
	// down has the members that a fault is about to start again.
	down    map[string]bool
	cues    map[cue]chan struct{}
	history history
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		schedule: newSchedule(seed), t: t, net: peer.NewMemory(), noise: dice{rand.New(rand.NewPCG(seed, 1))},
		disks: map[string]*coordinatortest.Disk{}, up: map[string]*process{}, down: map[string]bool{}, cues: map[cue]chan struct{}{},
	}
	w.roster, w.history.steady = w.founders(), without(w.founders(), w.leaver)
	for _, id := range w.members {
		w.disks[id] = coordinatortest.NewDisk()
	}
	return w
}

func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) process(id string) (p *process) {
	w.locked(func() { p = w.up[id] })
	return p
}

// suffer is the safety phase. It returns once every fault has ended.
func (w *world) suffer() {
	for _, id := range w.members {
		w.start(id)
	}
	if !w.hasty {
		if err := w.await(w.settled); err != nil {
			w.t.Errorf("the cohort did not form: %v", err)
		}
	}
	for _, s := range w.steps {
		w.awaitCue(s.cue)
		time.Sleep(s.delay)
		s.member = w.cast(s.member)
		w.narrate(s)
		w.busy.Go(func() { w.perform(s) })
	}
	w.busy.Wait()
}

// signal is called under the lock.
func (w *world) signal(c cue) {
	if waiting := w.cues[c]; waiting != nil {
		close(waiting)
		delete(w.cues, c)
	}
}

func (w *world) awaitCue(c cue) {
	if c == atOnce {
		return
	}
	came := make(chan struct{})
	w.locked(func() { w.cues[c] = came })
	select {
	case <-came:
	case <-time.After(cueLimit):
	}
}

// cast finds the member that plays a role.
func (w *world) cast(role string) string {
	if role != theCoordinator {
		return role
	}
	for _, id := range w.members {
		if p := w.process(id); p.alive.Err() == nil && p.member.Status().Coordinator == id {
			return id
		}
	}
	return w.members[0]
}

func (w *world) narrate(s step) {
	line := fmt.Sprintf("FAULT %s (other: %s) for %s", s.action, s.other, s.lasts.Round(ms))
	if doc := s.document; doc != nil {
		line = fmt.Sprintf("POST %s, stage timeout %s, window %s", doc.name, doc.stageTimeout, doc.window)
	}
	w.locked(func() {
		w.history.events = append(w.history.events, harness.Event{Time: time.Now(), Member: s.member, Line: line})
	})
}

func (w *world) perform(s step) {
	p := w.process(s.member)
	var undo func()
	switch s.action {
	case post:
		_, _ = w.post(p, s.document)
	case revert:
		p.awaitThaw()
		_, _ = p.member.Revert(p.alive, p.member.Status().Rollout.Generation, "operator")
	case addMember:
		_ = w.add(p)
	case removeMember:
		_ = w.remove(p)
	case handOver:
		_ = p.member.HandOver(p.alive)
	case crash:
		w.bounce(s.member, (*process).kill, s.lasts)
	case crashAll:
		for i, id := range w.members {
			w.busy.Go(func() { w.bounce(id, (*process).kill, s.lasts/time.Duration(1+i*i)) })
		}
	case restart:
		w.bounce(s.member, (*process).stop, s.lasts)
	case freeze:
		undo = p.freeze()
	case fillDisk:
		w.disks[s.member].Full.Store(true)
		undo = func() { w.disks[s.member].Full.Store(false) }
	case failLog:
		w.disks[s.member].Log.FailWrites(coordinatortest.ErrFull)
		undo = func() { w.disks[s.member].Log.FailWrites(nil) }
	case ail:
		undo = p.plane.ail()
	case isolate:
		undo = w.partition(s.member)
	case split:
		undo = w.partition(s.member, s.other)
	case cut:
		w.net.Block(s.member, s.other)
		undo = w.net.Heal
	case firewall:
		undo = w.endanger(&hazard{from: s.member, barredTo: s.other})
	case reset:
		for _, id := range w.members {
			w.net.Drop(s.member, id)
		}
	case lose:
		undo = w.endanger(&hazard{from: s.member, lossOneIn: 8})
	case lag:
		undo = w.endanger(&hazard{from: s.member, delay: s.lasts / 4})
	}
	if undo != nil {
		time.Sleep(s.lasts)
		undo()
	}
}

func (w *world) post(p *process, doc *document) (rollout.Rollout, error) {
	p.awaitThaw()
	r, err := p.member.Propose(context.Background(), coordinator.Proposal{
		Document: []byte(doc.name), Digest: doc.name, Actor: "operator", StageTimeout: doc.stageTimeout, ConfirmWindow: doc.window,
	})
	p.record(func() { w.history.posts = append(w.history.posts, answer{doc.name, r.Generation, err}) })
	return r, err
}

// bounce ends a member's process and starts another, unless one is due already.
func (w *world) bounce(id string, end func(*process), downFor time.Duration) {
	var due bool
	if w.locked(func() { due, w.down[id] = w.down[id], true }); due {
		return
	}
	p := w.process(id)
	end(p)
	time.Sleep(downFor)
	<-p.exited
	w.start(id)
	w.locked(func() { w.down[id] = false })
}

// partition parts some members from the rest. Its end also ends any other.
func (w *world) partition(side ...string) (undo func()) {
	rest := without(w.members, side...)
	for _, id := range side {
		w.net.Partition(id, rest...)
	}
	return w.net.Heal
}

// end kills every process, and waits for the timers that they leave behind.
func (w *world) end() {
	for _, id := range w.members {
		w.process(id).kill()
	}
	for _, id := range w.members {
		<-w.process(id).exited
	}
	time.Sleep(time.Minute)
}
