package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// fault is something to do to members. It lasts until heal.
type fault struct {
	// what has a %s for the victims.
	what string
	// strike returns what ends the fault.
	strike func(ctx context.Context, s *stage, victims []*harness.Member) (undo func() error, err error)
}

// peerDelay stretches each phase of a rollout to tens of milliseconds, and stays well under Raft's timeouts.
const peerDelay = 30 * time.Millisecond

var (
	kill = fault{"kill -9 %s", func(_ context.Context, _ *stage, victims []*harness.Member) (func() error, error) {
		return forEach(victims, (*harness.Member).Start), harness.Kill(victims...)
	}}
	terminate = fault{"stop %s with SIGTERM", func(ctx context.Context, _ *stage, victims []*harness.Member) (func() error, error) {
		ctx, cancel := context.WithTimeout(ctx, harness.Patience)
		defer cancel()
		return forEach(victims, (*harness.Member).Start), forEach(victims, func(m *harness.Member) error { return m.Stop(ctx) })()
	}}
	freeze = fault{"freeze %s with SIGSTOP", func(_ context.Context, _ *stage, victims []*harness.Member) (func() error, error) {
		return forEach(victims, (*harness.Member).Thaw), forEach(victims, (*harness.Member).Freeze)()
	}}
	fillDisk = fault{"fill the disk of %s", func(_ context.Context, _ *stage, victims []*harness.Member) (func() error, error) {
		return victims[0].FailWrites()
	}}

	isolate = peerFault("cut the peers off from %s", proxy.Blackhole, proxy.Blackhole)
	mute    = peerFault("let no peer hear %s", proxy.Faults{MuteClient: true}, proxy.Faults{MuteServer: true})
	deafen  = peerFault("let no peer be heard by %s", proxy.Faults{MuteServer: true}, proxy.Faults{MuteClient: true})
	barCall = peerFault("refuse the calls to peers of %s", proxy.Faults{Refuse: true}, proxy.Faults{})
	slow    = peerFault("delay the peer links of %s by "+peerDelay.String(), proxy.Faults{Delay: peerDelay}, proxy.Faults{Delay: peerDelay})

	cutBrokers       = brokerFault("take the brokers away from %s", func(bool) proxy.Faults { return proxy.Faults{Refuse: true} })
	stallBrokers     = brokerFault("blackhole the broker links of %s", func(bool) proxy.Faults { return proxy.Blackhole })
	swallowPublishes = brokerFault("swallow the publishes of %s", func(bool) proxy.Faults { return proxy.Faults{DropPublishes: true} })
	swallowAcks      = brokerFault("swallow the brokers' acks to %s", func(bool) proxy.Faults { return proxy.Faults{DropAcks: true} })
	// A broker that is a source too must go on feeding the members.
	cutDestinations = brokerFault("take the destinations away from %s", func(source bool) proxy.Faults {
		return proxy.Faults{Refuse: !source, DropPublishes: source}
	})
)

func forEach(members []*harness.Member, do func(*harness.Member) error) func() error {
	return func() (err error) {
		for _, m := range members {
			err = errors.Join(err, do(m))
		}
		return err
	}
}

// peerFault sets the faults of the connections that the victims make, and of those made to them.
func peerFault(what string, outbound, inbound proxy.Faults) fault {
	return fault{what, func(_ context.Context, s *stage, victims []*harness.Member) (func() error, error) {
		set := func(outbound, inbound proxy.Faults) {
			for _, m := range victims {
				for _, other := range s.Others(m) {
					s.Link(m, other).Set(outbound)
					s.Link(other, m).Set(inbound)
				}
			}
		}
		set(outbound, inbound)
		return func() error { set(proxy.Faults{}, proxy.Faults{}); return nil }, nil
	}}
}

func brokerFault(what string, faults func(source bool) proxy.Faults) fault {
	return fault{what, func(_ context.Context, s *stage, victims []*harness.Member) (func() error, error) {
		for _, m := range victims {
			for i, gate := range s.gates[m.ID] {
				gate.Set(faults(s.load.Brokers[i].Source))
			}
		}
		return forEach(victims, func(m *harness.Member) error {
			for i, gate := range s.gates[m.ID] {
				// TCP never goes on after a gap, so a connection that lost packets must end.
				if f := faults(s.load.Brokers[i].Source); f.DropPublishes || f.DropAcks {
					gate.Set(proxy.Faults{Refuse: true})
				}
				gate.Heal()
			}
			return nil
		}), nil
	}}
}

// hit strikes whoever has a role now.
func hit(who role, f fault) step {
	return func(ctx context.Context, s *stage) error {
		victims, err := who.find(s)
		if err != nil {
			return err
		}
		var record checker.Fault
		for _, m := range victims {
			record.Members = append(record.Members, m.ID)
		}
		record.What = fmt.Sprintf(f.what, strings.TrimPrefix(who.name+", "+strings.Join(record.Members, " and "), ", "))
		if len(victims) == len(s.Members) {
			record.What = fmt.Sprintf(f.what, "every member")
		}
		s.tell.Say("FAULT", "%s", record.What)
		record.From = time.Now()
		undo, err := f.strike(ctx, s, victims)
		index := len(s.history.Faults)
		s.victims, s.history.Faults = victims, append(s.history.Faults, record)
		if err != nil {
			return err
		}
		s.undo = append(s.undo, func() error {
			s.history.Faults[index].Until = time.Now()
			s.tell.Say("HEAL", "undo: %s", record.What)
			return undo()
		})
		if who.held != nil {
			s.landings = append(s.landings, func(h *checker.History) error { return who.held(h, record) })
		}
		return nil
	}
}

// heal ends every fault.
func heal(ctx context.Context, s *stage) (err error) {
	for len(s.undo) > 0 {
		err = errors.Join(err, healOldest(ctx, s))
	}
	return err
}

func healOldest(_ context.Context, s *stage) error {
	undo := s.undo[0]
	s.undo = slices.Delete(s.undo, 0, 1)
	return undo()
}
