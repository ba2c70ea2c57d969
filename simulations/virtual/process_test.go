package virtual

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/coordinatortest"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// process is one life of a member. The world's lock guards what changes in it.
type process struct {
	*life
	world   *world
	member  *coordinator.Member
	network peer.Network
	plane   *plane
	alive   context.Context
	die     context.CancelFunc
	// thawed is nil unless the process is frozen.
	thawed chan struct{}
	// running counts the goroutines that stand in for the rest of the process.
	running sync.WaitGroup
	// exited is closed once the process has let go of its disk.
	exited chan struct{}
}

// start launches a member that is down.
func (w *world) start(id string) {
	p := &process{
		life:  &life{id: id, clockRate: w.clockRates[id], span: span{from: time.Now()}, built: map[uint64]time.Time{}},
		world: w, network: w.net.Join(id), exited: make(chan struct{}),
	}
	p.alive, p.die = context.WithCancel(context.Background())
	p.plane = newPlane(p)
	w.locked(func() {
		p.number = len(w.history.livesOf(id)) + 1
		w.history.lives = append(w.history.lives, p.life)
		p.mark(harness.Started)
	})

	peers := map[string]string{}
	var contacts []string
	for _, founder := range w.founders() {
		if id == w.newcomer {
			contacts = append(contacts, founder)
		} else {
			peers[founder] = founder
		}
	}
	var err error
	p.member, err = coordinator.New(coordinator.Config{
		Network: link{p.network, p}, Peers: peers, Join: contacts, FallbackAddress: id,
		DataPlane: p.plane, ClockRate: p.clockRate,
		Seed:  coordinator.Seed{Document: []byte(w.first.name), Digest: w.first.name},
		Files: files{w.disks[id], p}, Storage: w.disks[id].Log, SnapshotBytes: w.snapshotBytes,
		Logger: slog.New(slog.NewJSONHandler(journal{p}, &slog.HandlerOptions{Level: logLevel})),
	})
	if err != nil {
		p.exit(err)
		return
	}
	w.locked(func() { w.up[id] = p })
	p.running.Go(p.plane.useLeases)
	go p.run()
}

func (p *process) run() {
	err := p.member.Form(p.alive)
	if err == nil {
		err = p.member.Boot(p.alive)
	}
	if err == nil {
		select {
		case <-p.alive.Done():
		case <-p.member.Done():
			err = p.member.Err()
		}
	}
	p.exit(err)
}

// exit ends a process, which only a kill, a full disk or its removal gives it reason to do.
func (p *process) exit(cause error) {
	w := p.world
	if p.alive.Err() == nil && !errors.Is(cause, coordinatortest.ErrFull) && !w.wasRemoved(p.id, cause) {
		w.t.Errorf("%s stopped by itself: %v", p.id, cause)
	}
	p.kill()
	if p.member != nil {
		if err := p.member.Close(); err != nil {
			w.t.Errorf("close %s: %v", p.id, err)
		}
	}
	p.running.Wait()
	close(p.exited)
}

// kill takes effect at once: nothing that the process does while its goroutines
// wind down reaches the network, its files or the history.
func (p *process) kill() {
	p.record(func() {
		p.mark(harness.Killed)
		p.until = time.Now()
		p.die()
		_ = p.network.Close()
	})
}

// stop is a graceful stop, in the order that a real member keeps.
func (p *process) stop() {
	ctx, cancel := context.WithTimeout(p.alive, time.Second)
	defer cancel()
	p.record(p.plane.leave)
	// Either may fail for want of a quorum, and the process stops all the same.
	_ = p.member.Holder().Leave(ctx)
	_ = p.member.HandOver(ctx)
	p.kill()
}

// freeze stalls whatever the process does with its network, files and data plane.
// Its timers run on, since nothing can stop another goroutine.
func (p *process) freeze() (undo func()) {
	undo = func() {}
	p.record(func() {
		if p.thawed != nil {
			return
		}
		p.mark(harness.Frozen)
		p.thawed = make(chan struct{})
		frozen := &span{from: time.Now()}
		p.freezes = append(p.freezes, frozen)
		undo = func() {
			p.record(func() {
				p.mark(harness.Thawed)
				close(p.thawed)
				p.thawed, frozen.until = nil, time.Now()
			})
		}
	})
	return undo
}

func (p *process) awaitThaw() {
	if p == nil {
		return
	}
	var thawed chan struct{}
	if p.record(func() { thawed = p.thawed }); thawed != nil {
		select {
		case <-thawed:
		case <-p.alive.Done():
		}
	}
}

// work spends time in the process, and reports whether it is still alive.
func (p *process) work(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-p.alive.Done():
	}
	p.awaitThaw()
	return p.alive.Err() == nil
}

// record runs change under the world's lock, unless the process is dead.
func (p *process) record(change func()) {
	p.world.locked(func() {
		if p.alive.Err() == nil {
			change()
		}
	})
}

func (p *process) mark(kind harness.Kind) {
	p.log(harness.Event{Time: time.Now(), Kind: kind, Line: string(kind)})
}

func (p *process) log(e harness.Event) {
	e.Member, e.Life = p.id, p.number
	p.world.history.events = append(p.world.history.events, e)
}

// journal turns a process's log into events.
type journal struct{ p *process }

func (j journal) Write(line []byte) (int, error) {
	e := harness.Event{Line: string(line)}
	err := json.Unmarshal(line, &e)
	j.p.record(func() { j.p.log(e) })
	return len(line), err
}

// files takes time over a write, so that a crash can come first.
type files struct {
	*coordinatortest.Disk
	p *process
}

func (f files) Write(name string, data []byte) error {
	// Other files may be written under a mutex, and waiting for one stops virtual time.
	if name == "member.json" || name == "confirmed.json" {
		f.p.work(maxWriteTime)
	}
	if err := f.p.alive.Err(); err != nil {
		return err
	}
	return f.Disk.Write(name, data)
}
