package node_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/node"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

func clustered(name, rollout string) string {
	return "bridge: {id: test, instance_id: " + name + ", deployment_mode: clustered, cluster: {members: [a, b, c], rollout: " + rollout + "}}"
}

func newCohort(t *testing.T, document string) (a, b, c *member) {
	peers := map[string]string{}
	join := func(id string) *member {
		m := newMember(t, document)
		peers[id] = ports.MustReserve()
		m.opts.MemberID, m.opts.Peers, m.opts.ClusterSecret = id, peers, "cluster-secret-0123456789"
		return m
	}
	return join("a"), join("b"), join("c")
}

func TestCohort(t *testing.T) {
	t.Parallel()
	a, b, c := newCohort(t, clustered("first", "coordinated"))

	a.start().untilReported("waits for b, c")
	if status, _ := request(t, "GET", a.MonitorAddr()+"/livez", ""); status != http.StatusOK {
		t.Errorf("a forming member's liveness is %d", status)
	}
	_, err := a.post(clustered("early", "coordinated"), client.PostOptions{})
	wantRefusal(t, err, http.StatusServiceUnavailable, "still forming")
	b.start()
	c.start()
	everyone := []*member{a.booted(), b.booted(), c.booted()}
	for _, m := range everyone {
		m.untilNamed("first")
	}

	// An edited file is only reported, until it is applied through any member.
	edited := clustered("second", "coordinated")
	a.save(edited)
	a.untilReported("cohort apply " + a.opts.ConfigFile)
	if r := b.apply(edited); !r.Succeeded() || len(r.Lagging) > 0 {
		t.Fatalf("got %+v", r)
	}
	for _, m := range everyone {
		if status, err := m.admin.Status(t.Context()); err != nil || status.Health.InstanceID != "second" {
			t.Errorf("%s is not serving the outcome: %+v, %v", m.opts.MemberID, status, err)
		}
		m.untilNamed("second")
	}

	_, err = c.post(strings.Replace(edited, "a, b, c", "a, b", 1), client.PostOptions{})
	wantRefusal(t, err, http.StatusUnprocessableEntity, "a, b, c")
	_, err = c.post(clustered("second", "refuse"), client.PostOptions{})
	wantRefusal(t, err, http.StatusConflict, "cluster_rollout")

	must(t, b.Stop())
	must(t, c.Stop())
	a.until("it has no quorum", func(h wire.DeepHealth) bool { return h.Running && !h.Cluster.Quorum })
	_, err = a.post(clustered("third", "coordinated"), client.PostOptions{})
	wantRefusal(t, err, http.StatusServiceUnavailable, "quorum")
}

func TestCohortThatRefusesLiveChanges(t *testing.T) {
	t.Parallel()
	a, b, c := newCohort(t, clustered("first", "refuse"))
	b.start()
	c.start()
	_, err := a.start().booted().post(clustered("second", "refuse"), client.PostOptions{})
	wantRefusal(t, err, http.StatusConflict, "rollout_refuse")
}

func TestMemberThatCannotJoinSaysWhy(t *testing.T) {
	t.Parallel()
	for says, spoil := range map[string]func(*member){
		"COHORT_CLUSTER_SECRET":              func(m *member) { m.opts.ClusterSecret = "another-secret-0123456789" },
		"bridge.instance_id: other -> first": func(m *member) { m.save(clustered("other", "coordinated")) },
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			a, b, c := newCohort(t, clustered("first", "coordinated"))
			spoil(c)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			var last *node.Node
			for _, m := range []*member{a, b, c} {
				n, err := node.Start(ctx, m.opts)
				must(t, err)
				t.Cleanup(func() { <-n.Done() })
				last = n
			}
			if err := last.Wait(); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v", err)
			}
		})
	}
}
