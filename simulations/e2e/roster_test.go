package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// cohort runs a command that must succeed, and returns what it printed.
func (r rig) cohort(args ...string) string {
	r.t.Helper()
	output, err := r.Command(r.t.Context(), args...)
	must(r.t, err)
	return output
}

// refused runs a command that must fail, and must say each of the words.
func (r rig) refused(command string, words ...string) string {
	r.t.Helper()
	output, err := r.Command(r.t.Context(), strings.Fields(command)...)
	if err == nil {
		r.t.Fatalf("cohort %s succeeded:\n%s", command, output)
	}
	expectWords(r.t, output, words...)
	return output
}

func (r rig) turnedAway(m *harness.Member, code int, words ...string) {
	r.t.Helper()
	lastWords, err := m.StartToFail(r.t.Context(), code)
	must(r.t, err)
	expectWords(r.t, lastWords, words...)
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func (r rig) add(id string) *harness.Member {
	r.t.Helper()
	m, err := r.Add(r.t.Context(), id)
	must(r.t, err)
	return m
}

// expectRoster waits until 'cohort member list' shows the harness's members as voters that answer.
func (r rig) expectRoster() {
	r.t.Helper()
	var want []string
	for _, m := range r.Members {
		want = append(want, m.ID+" voter true")
	}
	slices.Sort(want)
	must(r.t, r.Await(r.t.Context(), "the roster", func() error {
		output, err := r.Command(r.t.Context(), "member", "list", "--json")
		if err != nil {
			return err
		}
		var listed wire.Members
		must(r.t, json.Unmarshal([]byte(output), &listed))
		var got []string
		for _, m := range listed.Members {
			got = append(got, fmt.Sprint(m.ID, " ", m.State, " ", m.Reachable))
		}
		if !slices.Equal(got, want) || !listed.Quorum {
			return fmt.Errorf("want %q with a quorum, got %s", want, output)
		}
		return nil
	}))
}

// expectRollout shows that every member, and no other, takes part in a rollout.
func (r rig) expectRollout(address string) {
	r.t.Helper()
	next := r.Bridge
	next.Address = harness.DestinationLevel + "/" + address
	outcome := r.rollOut(r.Members[len(r.Members)-1], next.YAML(), wire.Confirmed)
	if len(outcome.Epoch) != len(r.Members) {
		r.t.Errorf("the epoch is %q, with %d members", outcome.Epoch, len(r.Members))
	}
	r.expectServing(outcome.Generation, next.Address)
}

// expectBothLogsWork takes a backup, which needs a quorum of each log.
func (r rig) expectBothLogsWork() {
	r.t.Helper()
	r.cohort("backup", "--yes", "probe.backup")
}

func TestThreeToFiveMembersAndBack(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	ctx := t.Context()
	a, b, c := r.Members[0], r.Members[1], r.Members[2]

	// A newcomer may start first, and says what it waits for.
	d, err := r.Newcomer("node-d")
	must(t, err)
	must(t, d.Start())
	_, err = d.AwaitEvent(ctx, "ask to be added", func(e harness.Event) bool { return strings.Contains(e.Reason, "cohort member add node-d") })
	must(t, err)
	expectWords(t, r.cohort("member", "add", d.ID, d.PeerAddr), "--join "+a.PeerAddr)
	_, err = d.AwaitBoot(ctx)
	must(t, err)
	r.add("node-e")
	r.expectRoster()
	r.expectRollout("five") // The document still lists the first three.

	// The newcomers vote in both logs: without two founders, there is a quorum only with them.
	must(t, a.Stop(ctx))
	must(t, b.Stop(ctx))
	r.expectBothLogsWork()
	r.refused("member remove -y "+c.ID, "would lose its quorum", "node-a, node-b")
	must(t, a.Start())
	must(t, b.Start())
	r.expectRoster()
	must(t, r.AwaitFlow(ctx))

	coordinator, err := r.Coordinator(ctx)
	must(t, err)
	must(t, r.Remove(ctx, coordinator))
	must(t, r.Remove(ctx, r.Members[0])) // which answers the command itself
	r.expectRoster()
	r.turnedAway(coordinator, 5, "has been removed", "cohort member add "+coordinator.ID)
	r.expectRollout("three")

	// The removed no longer count: two of three are a quorum.
	must(t, r.Members[0].Stop(ctx))
	r.expectBothLogsWork()
	r.expectAtLeastOnce()
}

// The runbook "Replace a member".
func TestReplaceAWipedMember(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	ctx := t.Context()
	lost := r.Member("node-c")
	must(t, lost.Kill())
	must(t, lost.Wipe())

	advice := []string{"lost its data", "'cohort member remove node-c'", "'cohort member add node-c " + lost.PeerAddr + "'", "--join 127.0.0.1:"}
	r.turnedAway(lost, 1, advice...)
	lost.JoinThrough(lost, r.Members[0])
	r.turnedAway(lost, 1, advice...)
	r.refused("member add node-c "+lost.PeerAddr, "cohort member remove node-c")

	must(t, r.Remove(ctx, lost))
	r.expectRollout("two")

	// The replacement has another address than the founders' --peers gives for it.
	must(t, lost.Wipe())
	replacement := r.add("node-c")
	r.expectRoster()
	must(t, r.AwaitFlow(ctx))
	must(t, r.Members[0].Stop(ctx))
	must(t, replacement.Restart())
	_, err := replacement.AwaitBoot(ctx)
	must(t, err)
	r.expectBothLogsWork()
	r.expectAtLeastOnce()
}

func TestStrangersCannotJoin(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	stranger, err := r.Newcomer("node-d")
	must(t, err)
	r.refused("member add node-d nowhere", "HOST:PORT")
	r.refused("member add node-d "+r.Members[0].PeerAddr, "another member has that address")
	r.refused("member remove -y node-d", "no such member")
	r.cohort("member", "add", stranger.ID, stranger.PeerAddr)
	r.refused("member add node-e 127.0.0.1:1", "wait for node-d to join")

	stranger.SetEnv("COHORT_CLUSTER_SECRET", "not-the-secret-of-this-cohort")
	r.turnedAway(stranger, 1, "the cluster secrets differ")
	stranger.SetEnv("COHORT_CLUSTER_SECRET", r.Secret())
	r.writeFile("bridge.yaml", strings.Replace(string(r.Bridge.YAML()), "id: sample\n", "id: other\n", 1))
	r.turnedAway(stranger, 1, "the bridge ids differ")

	must(t, r.Remove(t.Context(), stranger))
	r.expectRoster()
	r.expectUndisturbed()
}

// The runbooks "Rolling upgrade" and "Rotate the cluster secret".
func TestRotateTheSecretByRollingRestarts(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RigOptions{})
	ctx := t.Context()
	old, next := r.Secret(), "the-next-secret-of-this-cohort"
	for _, round := range []struct{ presented, accepted string }{{old, next}, {next, old}, {next, ""}} {
		for _, m := range r.Members {
			must(t, m.Stop(ctx))
			m.SetEnv("COHORT_CLUSTER_SECRET", round.presented)
			m.SetEnv("COHORT_ACCEPTED_SECRET", round.accepted)
			must(t, m.Start())
			r.expectRoster()
			must(t, r.AwaitServing(ctx, 1))
		}
	}
	for _, e := range r.Events() {
		if strings.Contains(e.Line, "secrets differ") || strings.Contains(e.Line, old) || strings.Contains(e.Line, next) {
			t.Errorf("%s logged %s", e.Member, e.Line)
		}
	}
	straggler := r.Members[0]
	must(t, straggler.Stop(ctx))
	straggler.SetEnv("COHORT_CLUSTER_SECRET", old)
	r.turnedAway(straggler, 1, "the cluster secrets differ")
	r.expectAtLeastOnce()
}
