package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

// variant writes a bridge's document with pairs of old and new text replaced, and returns the file's name.
func (r rig) variant(b harness.Bridge, oldAndNew ...string) string {
	return r.writeFile("next.yaml", strings.NewReplacer(oldAndNew...).Replace(string(b.YAML())))
}

func TestReplaceAClientID(t *testing.T) {
	t.Parallel()
	for _, exclusive := range []bool{false, true} {
		t.Run(fmt.Sprint("exclusive=", exclusive), func(t *testing.T) {
			t.Parallel()
			r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte {
				b.Exclusive = exclusive
				return b.YAML()
			}})
			r.refused("apply "+r.variant(r.Bridge, "client_id: sample-in", "client_id: renamed"), "durable_session_identity", "--replace")

			// A replacement that cannot converge is reverted, and the old session carries on.
			doomed := r.Bridge
			nowhere, err := ports.Reserve()
			must(t, err)
			doomed.DestinationURL, doomed.Window = "tcp://"+nowhere, 4*time.Second
			r.refused("apply --replace "+r.variant(doomed, "client_id: sample-in", "client_id: abandoned"), "reverted")
			r.expectServing(1, r.Bridge.Address)

			next := r.Bridge
			next.Address = harness.DestinationLevel + "/v3"
			expectWords(t, r.cohort("apply", "--replace", r.variant(next, "client_id: sample-in", "client_id: renamed")), "confirmed")
			// A session left behind would keep its share of the traffic, which would be lost.
			r.expectServing(3, next.Address)
			r.expectAtLeastOnce()
		})
	}
}

// The revert comes before the adoption, so no running config names the dead member's new session.
func TestRevertedReplacementLeavesNoSessionOfADeadMember(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte {
		b.Window, b.Hold = 4*time.Minute, 2*time.Minute
		return b.YAML()
	}})
	ctx, dead := t.Context(), r.Others(r.coordinator())[0]
	renamed := strings.Replace(string(r.Bridge.YAML()), "client_id: sample-in", "client_id: renamed", 1)
	posted, err := r.Admin.PostConfig(ctx, []byte(renamed), client.PostOptions{Replace: true})
	must(t, err)
	must(t, r.AwaitTrial(ctx, posted.Generation))
	r.awaitHealth(dead, "subscribe under the new id", func(h wire.DeepHealth) bool {
		return r.Gate.Connects("renamed-"+dead.ID) > 0 && h.Sessions[0].Ready
	})
	must(t, dead.Kill())
	r.cohort("revert")
	r.expectOutcome(posted.Generation, wire.Reverted)
	must(t, r.Stream.Send(ctx, 100))
	r.expectAtLeastOnce()
}

// The revert comes while the dead owner's lease still runs, so nobody else has had the new session.
func TestRevertedReplacementLeavesNoSessionOfADeadOwner(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte {
		b.Exclusive, b.Window, b.Hold = true, 4*time.Minute, 2*time.Minute
		return b.YAML()
	}})
	ctx := t.Context()
	renamed := strings.Replace(string(r.Bridge.YAML()), "client_id: sample-in", "client_id: renamed", 1)
	posted, err := r.Admin.PostConfig(ctx, []byte(renamed), client.PostOptions{Replace: true})
	must(t, err)
	must(t, r.AwaitTrial(ctx, posted.Generation))
	dead := r.owner(r.Members...)
	r.awaitHealth(dead, "subscribe under the new id", func(h wire.DeepHealth) bool { return h.Sessions[0].Ready })
	must(t, dead.Kill())
	r.coordinator()
	r.cohort("revert")
	r.expectOutcome(posted.Generation, wire.Reverted)
	must(t, r.Await(ctx, "a survivor to finish with the new session", func() error {
		if !slices.ContainsFunc(r.Events().Of(harness.LeaseReleased), func(e harness.Event) bool { return strings.Contains(e.Key, "renamed") }) {
			return errors.New("none has")
		}
		return nil
	}))
	r.expectNoSession("renamed")
	must(t, r.AwaitFlow(ctx))
	r.expectAtLeastOnce()
}

func TestWhatReplaceAllowsAndRefuses(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte {
		b.Window = 0
		return []byte(strings.Replace(string(b.YAML()), "rollout: coordinated", "rollout: refuse", 1))
	}})
	next := r.Bridge
	next.Address = harness.DestinationLevel + "/v2"
	moved := r.variant(next, "rollout: coordinated", "rollout: refuse")
	r.refused("apply "+moved, "rollout_refuse", "--replace")
	r.cohort("apply", "--replace", moved)
	r.expectServing(2, next.Address)

	r.refused("apply --replace "+r.variant(next, "session_mode: persistent", "session_mode: ephemeral", "qos: 1", "qos: 0"), "discard its backlog")
	r.refused("apply --replace "+r.variant(next, "id: sample\n", "id: other\n"), "a bridge keeps its id")
	r.refused("apply --replace "+r.variant(next, "node-c", "node-z"), "cannot change the roster")
	alone := next
	alone.Members = nil
	r.refused("apply --replace "+r.variant(alone, "clustered", "standalone", "    members:\n", ""), "cohort member remove")

	r.cohort("apply", "--replace", r.variant(next))
	next.Address = harness.DestinationLevel + "/v4"
	r.rollOut(r.Members[0], next.YAML(), wire.Committed)
	r.expectServing(4, next.Address)
	r.expectUndisturbed()
}

// Each new session subscribes later than its predecessor would leave, were there no trial.
func TestReplaceWithNoConfirmWindow(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Configure: func(b *harness.Bridge) []byte {
		b.Window, b.Hold = 0, 500*time.Millisecond
		return b.YAML()
	}})
	for i, change := range []struct {
		exclusive bool
		clientID  string
	}{{true, "one"}, {true, "two"}, {false, "three"}} {
		next := r.Bridge
		next.Exclusive, next.Address = change.exclusive, harness.DestinationLevel+"/"+change.clientID
		r.cohort("apply", "--replace", r.variant(next, "client_id: sample-in", "client_id: "+change.clientID))
		r.expectServing(uint64(i+2), next.Address)
	}
	r.expectAtLeastOnce()
}

// The deployment guide's "From one process to a cohort".
func TestStandaloneBecomesACohort(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{Options: harness.Options{Members: []string{"node-a"}, Standalone: true}, Configure: func(b *harness.Bridge) []byte {
		b.Exclusive = true
		return []byte(strings.NewReplacer("clustered", "standalone", "exclusive", "persistent").Replace(string(b.YAML())))
	}})
	ctx, first := t.Context(), r.Members[0]
	r.refused("member add node-b 127.0.0.1:1", "standalone", "cohort apply --replace")
	r.refused("apply "+r.variant(r.Bridge), "deployment_mode")
	expectWords(t, r.cohort("apply", "--replace", r.writeFile("bridge.yaml", string(r.Bridge.YAML()))), "when the member restarts")
	must(t, first.Stop(ctx))
	must(t, first.Start())
	r.expectRoster()
	r.add("node-b")
	third := r.add("node-c")
	r.expectRollout("three")

	// Its file lists only itself, and must not make a second cohort of an empty disk.
	must(t, first.Kill())
	must(t, first.Wipe())
	first.SetEnv("COHORT_PEERS", first.ID+"="+first.PeerAddr)
	r.turnedAway(first, 1, "lost its data", "cohort member remove node-a")
	r.turnedAway(first, 1, "lost its data")
	must(t, r.Remove(ctx, first))
	must(t, r.Remove(ctx, third))
	r.expectRoster()
	r.expectAtLeastOnce()
}
