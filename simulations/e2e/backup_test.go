package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

func (r rig) writeFile(name, text string) string {
	r.t.Helper()
	must(r.t, os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o600))
	return name
}

// withPoison adds a route that dead-letters whatever is published to poison/.
func withPoison(b *harness.Bridge) []byte {
	return []byte(strings.NewReplacer(
		"receivers:\n", "receivers:\n  - { id: poison, session_id: source, topics: [{ topic: $share/sample/poison/#, qos: 1 }] }\n",
		"bindings:\n", "bindings:\n  - { id: nowhere, sender_id: out, address: \"nowhere/{absent}\" }\n",
		"routes:\n", "routes:\n  - { id: doomed, receiver_id: poison, bindings: [nowhere] }\n",
	).Replace(string(b.YAML())))
}

// deadLetter publishes poison, and waits until every running member holds total dead letters.
func (r rig) deadLetter(count int, total uint64) {
	r.t.Helper()
	client, err := r.Dial(r.t.Context())
	must(r.t, err)
	for i := range count {
		must(r.t, client.Publish(r.t.Context(), &paho.Publish{Topic: "poison/x", QoS: 1, Payload: fmt.Append(nil, "poison ", i)}))
	}
	must(r.t, r.Await(r.t.Context(), "dead letters", func() error {
		for _, m := range r.Running() {
			if status, err := m.Admin.Status(r.t.Context()); err != nil || status.DeadLetters != total {
				return fmt.Errorf("%s holds %d, want %d (%w)", m.ID, status.DeadLetters, total, err)
			}
		}
		return nil
	}))
}

// holdings is a member's config, history and dead letters, as its API gives them.
func (r rig) holdings(m *harness.Member) (all string) {
	r.t.Helper()
	for _, path := range []string{"/config", "/rollouts", "/dlq/messages"} {
		req, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+m.AdminAddr+wire.AdminPath+path, nil)
		must(r.t, err)
		req.Header.Set(wire.KeyHeader, r.AdminKey)
		resp, err := http.DefaultClient.Do(req)
		must(r.t, err)
		body, err := io.ReadAll(resp.Body)
		must(r.t, resp.Body.Close())
		if err != nil || resp.StatusCode != http.StatusOK {
			r.t.Fatalf("GET %s: %s %s %v", path, resp.Status, body, err)
		}
		all += string(body)
	}
	return all
}

// startWithHistory runs a cohort that has two configs and five dead letters.
func startWithHistory(t *testing.T) (r rig, holdings string) {
	r = start(t, harness.RigOptions{Configure: withPoison})
	r.Bridge.Address = harness.DestinationLevel + "/v2"
	r.rollOut(r.Members[0], withPoison(&r.Bridge), wire.Confirmed)
	r.deadLetter(5, 5)
	return r, r.holdings(r.Members[0])
}

// regrow starts a cohort of one, grows it to three and checks that all hold the same.
func (r rig) regrow(first *harness.Member, holdings string, ids ...string) {
	r.t.Helper()
	r.expectRoster()
	for _, id := range ids {
		r.add(id)
	}
	r.expectRoster()
	for _, m := range r.Members {
		if got := r.holdings(m); got != holdings {
			r.t.Errorf("%s holds\n%s\nwant\n%s", m.ID, got, holdings)
		}
	}
	r.expectServing(2, r.Bridge.Address)

	// The new log must go on from where the old one ended, and without its first member.
	must(r.t, first.Stop(r.t.Context()))
	r.deadLetter(3, 8)
	account, err := r.Settle(r.t.Context())
	must(r.t, err)
	r.t.Logf("%d sent, %d duplicates", account.Sent, account.Duplicates)
	if account.Lost != 0 {
		r.t.Errorf("lost messages: %+v", account)
	}
}

// The runbook "Back up and restore".
func TestRestoreABackupIntoANewCohort(t *testing.T) {
	t.Parallel()
	r, holdings := startWithHistory(t)
	r.cohort("backup", "cohort.backup")
	path := filepath.Join(r.Dir, "cohort.backup")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup is %v, %v", info, err)
	}
	content, err := os.ReadFile(path)
	must(t, err)
	r.refused("restore --data-dir x "+r.writeFile("short.backup", string(content[:len(content)-1])), "damaged or cut short")
	must(t, syscall.Mkfifo(filepath.Join(r.Dir, "pipe"), 0o600))
	r.refused("backup pipe", "not a regular file")
	r.refused("restore --data-dir x bridge.yaml", "not a file that 'cohort backup' wrote")
	r.refused("restore --data-dir node-a cohort.backup", "locked by another running member")

	r.SetRate(0) // With no member up, the broker would drop what overflows its queues.
	old := r.Members
	must(t, harness.Kill(old...))
	r.refused("restore --data-dir node-a cohort.backup", "is not empty")
	first, err := r.Newcomer("node-x")
	must(t, err)
	first.JoinThrough()
	for _, m := range old {
		must(t, m.Wipe())
		must(t, r.Forget(m))
	}
	expectWords(t, r.cohort("restore", "cohort.backup", "--data-dir", first.DataDir, "--member-id", first.ID), "config version 2")
	must(t, first.Start())
	r.SetRate(rate) // The broker still gives the old members their share.
	r.regrow(first, holdings, "node-b", "node-y")
}

// The runbook "Lost quorum".
func TestRecoverFromALostQuorum(t *testing.T) {
	t.Parallel()
	r, holdings := startWithHistory(t)
	ctx := t.Context()
	survivor, b, c := r.Members[0], r.Members[1], r.Members[2]
	r.SetRate(0)
	must(t, harness.Kill(b, c))
	refusal := r.refused("member remove -y node-b", "no quorum")
	if strings.Count(refusal, "majority") != strings.Count(refusal, "no quorum") {
		t.Errorf("each refusal should give its advice once:\n%s", refusal)
	}
	r.refused("backup -y cohort.backup", "no quorum")
	expectWords(t, r.cohort("member", "list"), "NO QUORUM")
	r.refused("recover --yes --data-dir node-a", "locked by another running member")

	must(t, survivor.Stop(ctx))
	r.refused("recover --data-dir node-a", "control log:", "messages log:", "nothing was changed")
	r.refused("recover --yes --data-dir elsewhere", "holds no member")
	r.cohort("recover", "--yes", "--data-dir", survivor.DataDir)
	must(t, r.Forget(b))
	must(t, r.Forget(c))
	must(t, survivor.Start())
	_, err := survivor.AwaitBoot(ctx)
	must(t, err)

	// A lost member that turns up after all is kept out.
	r.turnedAway(b, 1, "has been superseded", "cohort member add node-b")
	must(t, b.Wipe())
	r.SetRate(rate)
	r.regrow(survivor, holdings, "node-b", "node-d")
}
