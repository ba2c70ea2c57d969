package virtual

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/placement"
)

const ms = time.Millisecond

// schedule is all that a seed decides.
type schedule struct {
	members []string
	// newcomer and leaver are the members that join and are removed, if any.
	newcomer, leaver string
	// clockRates is by member.
	clockRates map[string]float64
	// latency is the most that a message takes on a healthy network.
	latency time.Duration
	// snapshotBytes is zero, or so small that a member that was away is sent a snapshot.
	snapshotBytes int64
	// hasty starts the steps while the cohort is still forming.
	hasty bool
	// first forms the cohort, and last proves that it has recovered.
	first, last *document
	documents   map[string]*document
	steps       []step
}

// step is one post or fault. It waits for its cue, then for its delay, so that
// faults land between the protocol's messages far more often than by chance.
type step struct {
	cue    cue
	delay  time.Duration
	action action
	// member and other are ids, or theCoordinator.
	member, other string
	// lasts is how long a fault goes on. Later steps do not wait for it.
	lasts    time.Duration
	document *document
}

const theCoordinator = "the coordinator"

// cue is something that happens on any member.
type cue string

const (
	atOnce    cue = ""
	staged    cue = "staged"
	swapped   cue = "swapped"
	converged cue = "converged"
	leased    cue = "leased"
)

type action string

const (
	post     action = "post"
	revert   action = "revert"
	handOver action = "hand over"
	crash    action = "crash"
	crashAll action = "crash all"
	restart  action = "restart gracefully"
	freeze   action = "freeze"
	fillDisk action = "fill the disk"
	failLog  action = "fail the log's writes"
	ail      action = "lose the broker"
	isolate  action = "isolate"
	split    action = "split off with another"
	cut      action = "hold bytes one way"
	firewall action = "bar calls one way"
	reset    action = "reset connections"
	lose     action = "lose messages"
	lag      action = "delay messages"

	addMember    action = "add the newcomer"
	removeMember action = "remove the leaver"
)

// actions repeats those that should come more often.
var actions = []action{
	post, post, revert, handOver, crash, crash, crash, crashAll, restart, freeze, freeze,
	fillDisk, failLog, ail, isolate, isolate, split, cut, firewall, reset, lose, lag,
}

// document is a config, as the scripted data plane understands it.
type document struct {
	name                 string
	stageTimeout, window time.Duration
	// fates is by member.
	fates  map[string]fate
	stance placement.Stance
}

// fate is how a document does on one member.
type fate struct {
	unbuildable bool
	buildTime   time.Duration
	// turns is the course of a trial.
	turns []turn
}

type turn struct {
	after  time.Duration
	health health
}

type health string

const (
	healthy    health = "healthy"
	abstaining health = "abstaining"
	failing    health = "failing"
	// slipping is failing, when the member has not been told yet.
	slipping health = "slipping"
	doomed   health = "doomed"
)

const (
	maxBuildTime = 40 * ms
	maxWriteTime = 5 * ms
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most) + 1)) }

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func newSchedule(seed uint64) *schedule {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := &schedule{
		members:       []string{"a", "b", "c", "d", "e"}[:pick(d, 1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5)],
		clockRates:    map[string]float64{},
		latency:       pick(d, ms, 5*ms, 20*ms),
		snapshotBytes: pick[int64](d, 0, 4<<10, 12<<10),
		hasty:         d.oneIn(8),
		documents:     map[string]*document{},
	}
	// Leases allow for clocks a tenth apart in rate. Rollouts must bear any skew.
	leases, rates := d.oneIn(2), []float64{0.5, 0.9, 1, 1, 1.1, 2}
	if leases {
		rates = []float64{0.955, 1, 1.05}
	}
	for _, id := range s.members {
		s.clockRates[id] = pick(d, rates...)
	}
	s.first, s.last = s.soundDocument(d, leases), s.soundDocument(d, leases)
	s.last.stageTimeout, s.last.window = recoveryLimit, recoveryLimit

	for range 1 + d.IntN(3) {
		s.steps = append(s.steps, s.step(d, post, leases))
		for range 1 + d.IntN(3) {
			s.steps = append(s.steps, s.step(d, pick(d, actions...), leases))
		}
	}
	if seed%4 == 2 {
		s.planRoster(d, leases)
	}
	return s
}

func (s *schedule) step(d dice, a action, leases bool) step {
	st := step{
		action: a, member: pick(d, theCoordinator, pick(d, s.members...)), other: pick(d, s.members...),
		lasts: d.upTo(pick(d, 50*ms, 600*ms, 2500*ms, 4000*ms)),
	}
	if a == post {
		st.delay, st.document = d.upTo(600*ms), s.chancyDocument(d, leases)
		return st
	}
	st.cue, st.delay = pick(d, atOnce, atOnce, staged, swapped, swapped, converged, converged), d.upTo(4*s.latency)
	if leases && d.oneIn(6) {
		st.cue = leased
	} else if st.cue == atOnce {
		st.delay = d.upTo(500 * ms)
	}
	return st
}

// soundDocument builds and converges everywhere.
func (s *schedule) soundDocument(d dice, leases bool) *document {
	doc := &document{name: fmt.Sprint("config ", len(s.documents)+1), fates: map[string]fate{}}
	s.documents[doc.name] = doc
	for _, id := range s.members {
		doc.fates[id] = fate{buildTime: d.upTo(maxBuildTime), turns: []turn{{d.upTo(200 * ms), healthy}}}
	}
	if leases {
		doc.stance.Shares = d.oneIn(2)
		for _, keys := range pick(d, [][]string{{"x"}}, [][]string{{"x"}, {"y"}}, [][]string{{"x", "y"}, {"z"}}, [][]string{{"x"}, {"y", "z"}}) {
			doc.stance.Bids = append(doc.stance.Bids, placement.Bid{Keys: keys, TTL: pick(d, 0, 0, 800*ms, 3000*ms)})
		}
	}
	return doc
}

func (s *schedule) chancyDocument(d dice, leases bool) *document {
	doc := s.soundDocument(d, leases)
	doc.stageTimeout, doc.window = pick(d, 300*ms, 1500*ms), pick(d, 0, 400*ms, 1000*ms, 2500*ms)
	for _, id := range s.members {
		f := doc.fates[id]
		switch d.IntN(8 * len(s.members)) {
		case 0:
			f.unbuildable = true
		case 1:
			f.turns = nil
		case 2:
			f.turns = append(f.turns, turn{d.upTo(100 * ms), pick(d, failing, slipping, doomed)})
		case 3:
			f.turns = append(f.turns, turn{d.upTo(50 * ms), pick(d, failing, slipping)}, turn{d.upTo(400 * ms), healthy})
		case 4:
			// On the edge, so that the confirm races the timers.
			f.turns = []turn{{doc.window - d.upTo(8*s.latency), healthy}}
		case 5:
			f.turns[0].health = abstaining
		}
		doc.fates[id] = f
	}
	return doc
}
