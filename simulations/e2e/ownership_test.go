package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

func exclusive(b *harness.Bridge) []byte {
	b.Exclusive = true
	return b.YAML()
}

// handedOver is exclusive with a lease that no stall can outlast, so it moves only when it is given up.
func handedOver(b *harness.Bridge) []byte {
	b.LeaseTTL = endless
	return exclusive(b)
}

// owner waits until one of the members, and no other of them, has the lease and is ready.
func (r rig) owner(among ...*harness.Member) (owner *harness.Member) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), "one owner", func() error {
		owner = nil
		for _, m := range among {
			health, err := m.Health(r.t.Context())
			switch {
			case err != nil:
				return err
			case health.StandingBy() && !health.Sessions[0].HasLease:
			case owner == nil && health.Role == "active" && health.ReadyForTraffic && health.Sessions[0].HasLease:
				owner = m
			default:
				return fmt.Errorf("%s is %s at level %s", m.ID, health.Role, health.Level)
			}
		}
		if owner == nil {
			return errors.New("all stand by")
		}
		return nil
	}))
	return owner
}

// restart stops a member gracefully, and returns once it serves again.
func (r rig) restart(m *harness.Member) {
	r.t.Helper()
	must(r.t, m.Stop(r.t.Context()))
	r.bringBack(m)
}

func (r rig) bringBack(m *harness.Member) {
	r.t.Helper()
	must(r.t, m.Start())
	must(r.t, r.AwaitServing(r.t.Context(), 1))
	must(r.t, r.AwaitFlow(r.t.Context()))
}

// ownerThat restarts members until the owner is, or is not, also the coordinator.
func (r rig) ownerThat(coordinates bool) *harness.Member {
	r.t.Helper()
	for range 30 {
		owner, coordinator := r.owner(r.Members...), r.coordinator()
		if (owner == coordinator) == coordinates {
			return owner
		}
		// Ties give a lease to the first member and the lead to the last, so the first must let go.
		if owner == r.Members[0] {
			r.restart(owner)
		} else {
			r.restart(coordinator)
		}
	}
	r.t.Fatal("the roles never fell as wanted")
	return nil
}

// logPause logs the longest gap in deliveries from the call until the returned function's.
func (r rig) logPause(during string) func() {
	from := max(len(r.Collector.Received())-1, 0)
	return func() {
		var longest time.Duration
		arrivals := r.Collector.Received()[from:]
		for i := 1; i < len(arrivals); i++ {
			longest = max(longest, arrivals[i].At.Sub(arrivals[i-1].At))
		}
		r.t.Logf("%s: deliveries paused for %s", during, longest.Round(time.Millisecond))
	}
}

func (r rig) expectNoLapse() {
	r.t.Helper()
	for _, e := range r.Events().Of(harness.LeaseLapsed) {
		r.t.Errorf("a lease was not handed over: %s", e.Line)
	}
}

func TestKilledOwnerIsReplaced(t *testing.T) {
	t.Parallel()
	for name, coordinates := range map[string]bool{"follower": false, "coordinator": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, harness.RigOptions{Configure: exclusive})
			owner := r.ownerThat(coordinates)
			resumed := r.logPause("kill -9 of the owner")
			must(t, owner.Kill())
			successor := r.owner(r.Others(owner)...)
			must(t, r.AwaitFlow(t.Context()))
			resumed()

			r.bringBack(owner)
			if now := r.owner(r.Members...); now != successor {
				t.Errorf("the lease went from %s to %s when %s came back", successor.ID, now.ID, owner.ID)
			}
			r.expectAtLeastOnce()
		})
	}
}

func TestElectionLeavesTheOwnerAlone(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: exclusive})
	owner := r.ownerThat(false)
	// By time and not by count, since the line of the owner's own grant may still be in its pipe.
	coordinator, killed := r.coordinator(), time.Now()
	must(t, coordinator.Kill())
	r.coordinator()
	r.bringBack(coordinator)
	now := r.owner(r.Members...)
	if now != owner || slices.ContainsFunc(r.Events().Of(harness.LeaseGranted), func(e harness.Event) bool { return e.Time.After(killed) }) {
		t.Errorf("the lease of %s was granted again, and is with %s", owner.ID, now.ID)
	}
	r.expectAtLeastOnce()
}

func TestOwnerThatWasOutOfTouchYields(t *testing.T) {
	t.Parallel()
	for name, setAbsent := range map[string]func(r rig, owner *harness.Member, absent bool){
		"frozen": func(r rig, owner *harness.Member, absent bool) {
			must(r.t, map[bool]func() error{true: owner.Freeze, false: owner.Thaw}[absent]())
		},
		"cut off": func(r rig, owner *harness.Member, absent bool) {
			for _, other := range r.Others(owner) {
				faults := proxy.Faults{MuteClient: absent, MuteServer: absent}
				r.Link(owner, other).Set(faults)
				r.Link(other, owner).Set(faults)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, harness.RigOptions{Options: harness.Options{ProxyPeers: true}, Configure: exclusive})
			owner := r.owner(r.Members...)
			before := r.Gate.Connects(harness.ExclusiveClientID)
			resumed := r.logPause("owner " + name)
			setAbsent(r, owner, true)
			successor := r.owner(r.Others(owner)...)
			setAbsent(r, owner, false)

			_, err := owner.AwaitEvent(t.Context(), "learn of its loss", func(e harness.Event) bool { return e.Kind == harness.LeaseLost })
			must(t, err)
			if now := r.owner(r.Members...); now != successor {
				t.Errorf("the lease went on from %s to %s", successor.ID, now.ID)
			}
			must(t, r.AwaitFlow(t.Context()))
			resumed()
			r.expectAtLeastOnce()
			// A successor that stalls hangs up for its lease's sake, and then connects again.
			stalls := successor.Events().Where(func(e harness.Event) bool { return strings.Contains(e.Line, "the lease could not be renewed") })
			if connects := r.Gate.Connects(harness.ExclusiveClientID) - before; connects < 1 || connects > 1+len(stalls) {
				t.Errorf("the client id connected %d times, want only the successor's", connects)
			}
		})
	}
}

func TestDeadMembersShareIsAdopted(t *testing.T) {
	t.Parallel()
	if _, installed := broker.MosquittoPath(); !installed {
		brokertest.Missing(t, "mosquitto")
	}
	r := start(t, harness.RigOptions{Broker: broker.Options{Kind: broker.Mosquitto, DefaultQueueLimit: true}})
	r.SetUnorderedRate(500)
	dead := r.coordinator()
	killed, before := time.Now(), len(r.Collector.Received())
	must(t, dead.Kill())

	// Enough for the dead member's third to overflow its queue of 1,000.
	must(t, r.Await(t.Context(), "3,500 more messages", func() error {
		if arrived := len(r.Collector.Received()) - before; arrived < 3500 {
			return fmt.Errorf("%d have arrived", arrived)
		}
		return nil
	}))
	r.expectAtLeastOnce()
	adoptions := r.Events().Of(harness.LeaseGranted).Where(func(e harness.Event) bool { return e.Adopts == dead.ID && e.Time.After(killed) })
	if len(adoptions) == 0 {
		t.Fatal("nobody logged an adoption")
	}
	t.Logf("adopted %s after the kill", adoptions[0].Time.Sub(killed).Round(time.Millisecond))

	r.SetRate(rate)
	r.bringBack(dead)
	r.awaitHealth(r.Member(adoptions[0].Member), "hand the session back", func(h wire.DeepHealth) bool { return len(h.Cluster.Adopted) == 0 })
	r.expectAtLeastOnce()
}

func (r rig) awaitHealth(m *harness.Member, what string, wanted func(wire.DeepHealth) bool) {
	r.t.Helper()
	must(r.t, r.Await(r.t.Context(), m.ID+" to "+what, func() error {
		health, err := m.Health(r.t.Context())
		if err == nil && !wanted(health) {
			err = fmt.Errorf("its health is %+v", health)
		}
		return err
	}))
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*harness.Bridge) []byte{"shared": nil, "exclusive": handedOver} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, harness.RigOptions{Configure: configure})
			for _, m := range r.Members {
				resumed := r.logPause("SIGTERM and restart of " + m.ID)
				must(t, m.Stop(t.Context()))
				if !r.Bridge.Exclusive {
					r.awaitAdoption(m)
				}
				must(t, r.AwaitFlow(t.Context()))
				r.bringBack(m)
				resumed()
			}
			r.expectAtLeastOnce()
			r.expectNoLapse()
		})
	}
}

func (r rig) awaitAdoption(of *harness.Member) {
	r.t.Helper()
	stops := of.Events().Of(harness.Terminated)
	stopped := stops[len(stops)-1].Time
	must(r.t, r.Await(r.t.Context(), "the adoption of "+of.ID, func() error {
		grants := r.Events().Of(harness.LeaseGranted)
		i := slices.IndexFunc(grants, func(e harness.Event) bool { return e.Adopts == of.ID && e.Time.After(stopped) })
		if i < 0 {
			return errors.New("no member has logged it")
		}
		r.t.Logf("%s was adopted %s after SIGTERM", of.ID, grants[i].Time.Sub(stopped).Round(time.Millisecond))
		return nil
	}))
}

func TestOwnerThatCannotReachTheBrokerYields(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, broker.Options{})
	members := []string{"node-a", "node-b", "node-c"}
	paths, env := map[string]*proxy.Proxy{}, map[string][]string{}
	for _, id := range members {
		path, err := proxy.Start(b.Addr)
		must(t, err)
		t.Cleanup(path.Close)
		paths[id], env[id] = path, []string{"BROKER=" + path.URL()}
	}
	bridge := harness.Bridge{Members: members, SourceURL: "${BROKER}", Address: "out", Exclusive: true}
	c, err := harness.Start(t.Context(), harness.Options{Binary: binary(t), Members: members, Config: bridge.YAML(), Env: env})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	r := rig{&harness.Rig{Cohort: c}, t}

	owner := r.owner(r.Members...)
	alsoCut, fit := r.Others(owner)[0], r.Others(owner)[1]
	paths[alsoCut.ID].Set(proxy.Faults{Refuse: true})
	paths[owner.ID].Set(proxy.Faults{Refuse: true})
	r.awaitHealth(fit, "take over", func(h wire.DeepHealth) bool { return h.Role == "active" && h.ReadyForTraffic })
	if grants := alsoCut.Events().Of(harness.LeaseGranted); len(grants) > 0 {
		t.Errorf("the lease went to a member that cannot connect either: %s", grants[0].Line)
	}
}
