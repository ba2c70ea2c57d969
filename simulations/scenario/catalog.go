package scenario

import (
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

// Named returns every scenario but Random.
func Named() []Scenario {
	var (
		reverted = outcome(wire.Reverted)
		// A dead coordinator's ack may have reached the others. Then they commit, and revert without it.
		failed = outcome(wire.Aborted, wire.Reverted)
		either = outcome(wire.Confirmed, wire.Reverted)
		// slowly makes phases last that take a millisecond on loopback.
		slowly = hit(everyone, slow)
		linger = pause(500*time.Millisecond, 1500*time.Millisecond)
	)
	return []Scenario{
		{"coordinator-death-proposed", "kill -9 the coordinator as a config is proposed", nil,
			[]step{slowly, post(trial), at(proposed, coordinator, kill), healOldest, failed}},
		{"coordinator-death-staging", "kill -9 the coordinator while it collects acks", nil,
			[]step{slowly, post(trial), at(staging, coordinator, kill), healOldest, failed}},
		{"coordinator-death-after-commit", "kill -9 the coordinator before the others hear of its commit", nil,
			[]step{slowly, post(trial), at(justCommitted, coordinator, kill), healOldest, reverted}},
		{"coordinator-death-mid-window", "kill -9 the coordinator while a config is on trial", nil,
			[]step{post(trial), at(midWindow, coordinator, kill), reverted}},
		{"coordinator-death-before-confirm", "kill -9 the coordinator once every member has converged", nil,
			[]step{slowly, post(longTrial), at(beforeConfirm, coordinator, kill), healOldest, either}},
		{"follower-down-at-post", "post a config while a follower is dead", nil,
			[]step{hit(follower, kill), post(trial), outcome(wire.Aborted)}},
		{"follower-death-mid-window", "kill -9 a follower while a config is on trial", nil,
			[]step{post(trial), at(midWindow, follower, kill), reverted}},
		{"follower-death-after-report", "kill -9 a follower that has converged, before the last member does", nil,
			[]step{post(longTrial), at(midWindow, follower, cutBrokers), pause(time.Second, time.Second), heal, at(allButOneConverged, anotherFollower, kill), reverted}},
		{"crash-loop-mid-window", "kill -9 a follower again and again, from the middle of a trial", nil,
			[]step{post(longTrial), at(midWindow, follower, kill), repeat(4, heal, pause(0, time.Second), hit(sameVictim, kill)), heal, reverted}},
		{"coordinator-isolated", "cut the coordinator off from its peers during a trial", nil,
			[]step{post(trial), at(midWindow, coordinator, isolate), outlastWindow, heal, reverted}},
		{"coordinator-unheard", "let the coordinator hear its peers, but not be heard, during a trial", nil,
			[]step{post(trial), at(midWindow, coordinator, mute), outlastWindow, heal, reverted}},
		{"quorum-lost-mid-window", "kill -9 a majority during a trial, for longer than its window", nil,
			[]step{post(trial), at(midWindow, majority, kill), outlastWindow, heal, reverted}},
		{"cohort-killed-mid-window", "kill -9 every member during a trial", nil,
			[]step{post(longTrial), at(midWindow, everyone, kill), linger, heal, reverted}},
		{"cohort-killed-mid-send", "kill -9 every member while no broker has confirmed their sends", nil,
			[]step{hit(everyone, swallowPublishes), messagesWait, hit(everyone, kill)}},
		{"broker-down-mid-window", "take every broker away during a trial", nil,
			[]step{post(trial), at(midWindow, everyone, cutBrokers), messagesWait, reverted}},
		{"broker-refuses-publishes", "try a config whose messages the broker refuses", needsRefusals,
			[]step{post(forbiddenChange), reverted, blamed("not authorized")}},
		{"concurrent-posts", "post a different config to each member at once", nil,
			[]step{postAtOnce, outcome(wire.Confirmed)}},
		{"owner-frozen", "freeze the owner of an exclusive session until it is replaced", needsExclusive,
			[]step{hitOwner(sessionLease, freeze), linger}},
		{"rolling-restart", "stop and start each member in turn", nil,
			[]step{rollingRestart}},
		{"disk-full", "fail every write of the coordinator during a trial", needsLinux,
			[]step{post(trial), at(midWindow, coordinator, fillDisk), diskNoticed, linger, heal, either}},
		{"outbox-owner-death", "kill -9 the member that drains a backlog", needsOutbox,
			[]step{hit(everyone, cutDestinations), backlog, hitOwner(queueLease, kill), healOldest, linger}},
		{"outbox-quorum-loss", "kill -9 a majority while the outbox has a backlog", needsOutbox,
			[]step{hit(everyone, cutDestinations), backlog, hit(majority, kill), healOldest, pause(2*time.Second, 3*time.Second)}},
		{"outbox-revert-with-backlog", "revert a trial while the outbox has a backlog", needsOutbox,
			[]step{hit(everyone, cutDestinations), backlog, post(patientTrial), reach(midWindow), linger, revert, reverted, backlog}},
	}
}

// All returns every scenario.
func All() []Scenario { return append(Named(), Random()) }

// Find returns the scenario with a name.
func Find(name string) (Scenario, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name }); i >= 0 {
		return all[i], true
	}
	return Scenario{}, false
}

func lacking(lacks bool, reason string) string {
	if lacks {
		return reason
	}
	return ""
}

func needsExclusive(w *workload.Workload) string {
	return lacking(!slices.ContainsFunc(w.Sources, func(s workload.Source) bool { return s.Exclusive }), "the config has no exclusive source")
}

func needsOutbox(w *workload.Workload) string {
	return lacking(!slices.ContainsFunc(w.Sources, func(s workload.Source) bool { return s.Outbox }), "the config has no shared_outbox route")
}

func needsRefusals(w *workload.Workload) string {
	return lacking(w.Headerless, "an MQTT 3.1.1 broker cannot say that it refuses a message")
}

func needsLinux(*workload.Workload) string {
	return lacking(!harness.CanFailWrites, "failing another process's writes takes Linux")
}
