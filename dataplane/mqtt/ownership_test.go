package mqtt_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

const (
	ownSuffix = "client_id_suffix: hostname"
	sourceKey = "mqtt source"
)

func (f *fixture) join() *planetest.Ownership {
	o := planetest.NewOwnership()
	f.Reopen(func(options *dataplane.Options) { options.Ownership = o })
	return o
}

func clustered(document string) string {
	return strings.Replace(document, "id: test,", "id: test, deployment_mode: clustered,", 1)
}

func (f *fixture) exclusive(s settings) string {
	s.destinationMode = "exclusive"
	return clustered(strings.Replace(f.config(s), "session_mode: persistent", "session_mode: exclusive", 1))
}

func (f *fixture) shared() string {
	return clustered(f.config(settings{source: ownSuffix, destination: ownSuffix, topics: topic("$share/g/in/#")}))
}

// grant gives every lease that has been bid for, as one group.
func (f *fixture) grant(o *planetest.Ownership, l dataplane.Lease) {
	f.t.Helper()
	f.Await("it bids", func() bool { return len(o.Stance().Bids) == 1 })
	for _, l.Key = range o.Stance().Bids[0].Keys {
		o.Set(l)
	}
}

func TestExclusiveSessionsFollowTheirLease(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.Run(f.exclusive(settings{}), dataplane.Final)
	f.grant(o, dataplane.Lease{Holder: "other", Token: 1})
	f.Await("it stands by", func() bool { return f.Session("a").Owner == "other" && f.Route("r").Standby })
	if keys := o.Stance().Bids[0].Keys; len(keys) != 2 || f.Status().Role != dataplane.Standby || f.toA.Connects("source") > 0 {
		t.Fatalf("bid for %v: %+v", keys, f.Status())
	}

	f.grant(o, dataplane.Lease{Holder: "m", Token: 2})
	f.AwaitReady()
	stop := f.stream.Start(2000)
	defer stop()
	f.awaitReceived(100)
	f.grant(o, dataplane.Lease{Holder: "m", Token: 2, Recalled: true})
	f.Await("it lets go", func() bool { return len(o.Leases()) == 0 })
	if f.Session("a").Connected || f.Session("b").Connected {
		t.Fatal("released a lease while connected")
	}
	f.grant(o, dataplane.Lease{Holder: "m", Token: 3})
	f.awaitReceived(len(f.sink.Received()) + 100)
	stop()
	f.expectAllOnce()

	o.CutOff(true)
	f.Await("it disconnects unasked", func() bool { return f.toA.Open()+f.toB.Open() == 0 })
	f.send(10)
	o.CutOff(false)
	f.expectAll()
}

func TestHandoverUnderTrafficLeavesNoFullMemory(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.Run(f.exclusive(settings{route: "session: {session_id: b, sender_id: out, step_down_grace: 200ms}"}), dataplane.Final)
	f.grant(o, dataplane.Lease{Holder: "m", Token: 1})
	f.AwaitReady()
	// What it holds keeps it connected for the grace, in which it declines what arrives.
	f.toB.Set(proxy.Faults{DropAcks: true})
	defer f.stream.Start(500)()
	f.awaitReceived(1)
	f.grant(o, dataplane.Lease{Holder: "m", Token: 1, Recalled: true})
	f.Await("it lets go", func() bool { return len(o.Leases()) == 0 })
	if session := f.Session("a"); session.MemoryFull {
		t.Errorf("a session that was handed over would keep its member unready: %+v", session)
	}
}

func TestOwnerThatIsCutOffOffersItsLease(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.toB.Set(proxy.Faults{Refuse: true})
	f.Run(f.exclusive(settings{route: "session: {session_id: b, sender_id: out, broker_health_step_down: 50ms}"}), dataplane.Final)
	f.grant(o, dataplane.Lease{Holder: "m", Token: 1})
	f.Await("it is unfit", func() bool { return o.Stance().Bids[0].Fitness == dataplane.Unfit })
	f.grant(o, dataplane.Lease{Holder: "other", Token: 2, Ailing: true})
	f.toB.Heal()
	f.Await("it has probed", func() bool { return o.Stance().Bids[0].Fitness == dataplane.Fit })
}

func TestStandbyConvergesOnlyOnceThereIsAnOwner(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.Run(f.exclusive(settings{}), dataplane.Final)
	f.Run(f.exclusive(settings{address: "new"}), dataplane.Trial)
	f.Await("it misses an owner", func() bool { return strings.Contains(f.Convergence().Reason, "no owner") })
	f.grant(o, dataplane.Lease{Holder: "other", Token: 1})
	f.Await("it converges", func() bool { c := f.Convergence(); return c.Converged && len(c.Unproven) == 0 })
}

// The owner has a backlog under a session that the standby has seen dropped, and then either ends it or dies.
func TestStandbyEndsADroppedSessionUnlessItsOwnerHas(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"confirmed", "reverted", "moved", "finished"} {
		t.Run(change, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			o := f.join()
			dropped := f.exclusive(settings{})
			kept := strings.Replace(dropped, "client_id: source", "client_id: kept", 1)
			if change == "moved" {
				kept = f.exclusive(settings{sourceURL: f.toB.URL()})
			}
			owner := planetest.New(t, mqtt.Transport())
			owner.Serve(dropped)
			owner.Halt()
			f.send(10)

			keys := []string{sourceKey, "mqtt kept", "mqtt destination"}
			for _, key := range keys {
				o.Set(dataplane.Lease{Key: key, Holder: "owner", Token: 1})
			}
			if change == "reverted" {
				base := f.Run(kept, dataplane.Final)
				f.Run(dropped, dataplane.Trial)
				f.Swap(base, dataplane.Final)
			} else {
				f.Run(dropped, dataplane.Final)
				f.Swap(f.Run(kept, dataplane.Trial), dataplane.Final)
			}
			bidsForIt := func() bool {
				return slices.ContainsFunc(o.Stance().Bids, func(b dataplane.Bid) bool { return slices.Contains(b.Keys, sourceKey) })
			}
			if change != "moved" && bidsForIt() {
				t.Errorf("it bids for what its owner is ending: %+v", o.Stance())
			}

			o.Release(sourceKey, 1, change == "finished")
			if change == "finished" {
				o.Set(dataplane.Lease{Key: "mqtt kept", Holder: "third", Token: 2})
				f.Await("it has seen the leases", func() bool { return f.Session("a").Owner == "third" })
				if bidsForIt() {
					t.Errorf("it bids for what its owner has ended: %+v", o.Stance())
				}
				return
			}
			f.Await("it bids", bidsForIt)
			for _, key := range keys {
				o.Set(dataplane.Lease{Key: key, Holder: "m", Token: 2})
			}
			f.Await("the backlog arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
			f.Await("it ends the session", func() bool {
				return change == "moved" && f.toA.Open() == 0 || slices.Contains(o.Finished(), sourceKey)
			})
		})
	}
}

func TestAdoptionOfADeadMembersShare(t *testing.T) {
	for name, departed := range map[string]bool{"it returns": false, "it is removed": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			o := f.join()
			dead := planetest.New(t, mqtt.Transport())
			dead.Reopen(func(options *dataplane.Options) { options.MemberID = "dead" })
			dead.Serve(f.shared())
			dead.Restart()
			f.Serve(f.shared())
			f.send(100)
			lease := dataplane.Lease{Key: "member dead", Holder: "m", Token: 1, Adopts: "dead", Departed: departed}
			o.Set(lease)
			f.Await("every message arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
			if !departed {
				lease.Recalled = true
				o.Set(lease)
			}
			f.Await("it lets go", func() bool { return len(o.Leases()) == 0 && len(f.Status().Adopted) == 0 })
			if !departed {
				dead.Serve(f.shared())
			}
			f.send(100)
			f.Await("every message arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
			if tally := f.stream.Tally(f.sink); tally.Duplicates > 0 || slices.Contains(o.Finished(), lease.Key) != departed {
				t.Errorf("%+v, finished %v", tally, o.Finished())
			}
		})
	}
}

// As after a restore, where the departed members are all that the shared subscription has.
func TestDepartedMemberStaysSubscribedUntilItsAdopterIs(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	departed := planetest.New(t, mqtt.Transport())
	departed.Reopen(func(options *dataplane.Options) { options.MemberID = "departed" })
	departed.Serve(f.shared())
	departed.Halt()
	f.toA.Set(proxy.Faults{DropSubscribes: true})
	f.Run(f.shared(), dataplane.Final)
	o.Set(dataplane.Lease{Key: "member departed", Holder: "m", Token: 1, Adopts: "departed", Departed: true})
	for range 2 { // the first hundred may all be queued before the adoption
		f.send(100)
		f.Await("every message arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
	}
	f.toA.Set(proxy.Faults{Refuse: true})
	f.Await("it disconnects", func() bool { return !f.Session("a").Connected })
	f.toA.Heal()
	f.Await("it ends the session", func() bool { return len(o.Finished()) == 1 })
}

func TestLookingForStraysFindsOnlyWhatIsThereAndHarmsNothing(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v5", "v3.1.1"} {
		t.Run(version, func(t *testing.T) {
			f := newFixture(t, mosquitto, mosquitto)
			o := f.join()
			document := strings.Replace(f.shared(), ownSuffix, ownSuffix+", protocol_version: "+version, 1)
			stray := planetest.New(t, mqtt.Transport())
			stray.Reopen(func(options *dataplane.Options) { options.MemberID = "stray" })
			stray.Serve(document)
			stray.Halt()
			f.Serve(document)
			f.send(100)

			// The second look for the one that is gone would find what the first had left.
			o.Watch("gone", "gone", "stray")
			f.Await("it finds a session", func() bool { return len(o.Swept()) > 0 })
			if swept, looks := o.Swept(), f.toA.Connects("source-gone"); !slices.Equal(swept, []string{"stray"}) || looks < 2 {
				t.Fatalf("swept %q, after %d looks for the other", swept, looks)
			}
			o.Set(dataplane.Lease{Key: "member stray", Holder: "m", Token: 1, Adopts: "stray", Departed: true})
			f.Await("every message arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
		})
	}
}

// stallLook returns once the broker's answer to a look for a member is held up.
func (f *fixture) stallLook(o *planetest.Ownership, document, member string) {
	f.t.Helper()
	f.Serve(document)
	f.toA.Set(proxy.Faults{MuteServer: true})
	o.Watch(member)
	f.Await("it looks", func() bool { return f.toA.Connects("source-"+member) > 0 })
}

// On 3.1.1 a look that finds nothing clears up with a clean start.
func TestASlowLookDoesNotWipeASessionThatBeganMeanwhile(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	document := strings.Replace(f.shared(), ownSuffix, ownSuffix+", protocol_version: v3.1.1", 1)
	f.stallLook(o, document, "stray")
	stray := planetest.New(t, mqtt.Transport())
	stray.Reopen(func(options *dataplane.Options) { options.MemberID = "stray" })
	stray.Serve(strings.Replace(document, f.toA.URL(), f.a.URL(), 1))
	stray.Halt()
	f.send(100)
	f.toA.Heal()

	f.Await("the look is over", func() bool { return len(o.Swept()) > 0 || f.toA.Connects("source-stray") > 2 })
	o.Set(dataplane.Lease{Key: "member stray", Holder: "m", Token: 1, Adopts: "stray", Departed: true})
	f.Await("every message arrives", func() bool { return f.stream.Tally(f.sink).Lost == 0 })
}

// A look that went on could evict the member that has taken the id.
func TestASlowLookEndsWithTheWatch(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.stallLook(o, strings.Replace(f.shared(), ownSuffix, ownSuffix+", reconnect_timeout: 10m", 1), "replaced")
	o.Watch()
	f.Await("it hangs up", func() bool { return f.toA.Open() == 1 })
}

func TestMemberWithoutAQuorumDoesNotFightItsAdopter(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.Serve(f.shared())
	o.CutOff(true)
	adopter := planetest.New(t, mqtt.Transport())
	adopter.Serve(strings.Replace(f.shared(), "client_id: destination", "client_id: other", 1))
	stop := f.stream.Start(500)
	defer stop()
	f.awaitReceived(1000)
	if n := f.Session("a").Connects; n > 2 {
		t.Errorf("it connected %d times", n)
	}
	adopter.Halt()
	o.CutOff(false)
	f.AwaitReady()
}

func TestPauseHandsOverAndResumeTakesBack(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	o := f.join()
	f.Serve(f.shared())
	stop := f.stream.Start(2000)
	defer stop()
	f.awaitReceived(100)
	f.must(f.Pause(t.Context()))
	if s := o.Stance(); !s.Away || !s.Shares || f.Session("a").Connected {
		t.Fatalf("%+v: %+v", s, f.Status())
	}
	f.Run(strings.Replace(f.shared(), "{match.rest}", "new", 1), dataplane.Trial)
	if c := f.Convergence(); !c.Converged || !c.Abstains {
		t.Errorf("verdict %+v", c)
	}
	f.Resume()
	f.AwaitReady()
	stop()
	f.expectAllOnce()
}

func TestSharedSourceCannotFeedAnExclusiveDestinationDirectly(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	_, err := f.Build(clustered(f.config(settings{source: ownSuffix, topics: topic("$share/g/in/#"), destinationMode: "exclusive"})))
	if err == nil || !strings.Contains(err.Error(), "shared_outbox") {
		t.Errorf("got %v", err)
	}
}
