package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// site is a cohort of some size, with no traffic.
type site struct {
	members, routes int
	exclusive       bool
	brokerURL       string
	revision        int
	*harness.Cohort
}

func (s site) String() string { return fmt.Sprintf("members=%d,routes=%d", s.members, s.routes) }

func (s site) memberIDs() (ids []string) {
	for i := range s.members {
		ids = append(ids, fmt.Sprint("node-", i+1))
	}
	return ids
}

// config has a session for every ten routes, up to a hundred. Revisions differ in the first route's address.
func (s site) config(revision int) []byte {
	var text strings.Builder
	list := func(key string, n int, entry func(i int) string) {
		text.WriteString(key + ":\n")
		for i := range n {
			text.WriteString("  - {" + entry(i) + "}\n")
		}
	}
	mode, suffix, share := "persistent", "hostname", "$share/site/"
	if s.exclusive {
		mode, suffix, share = "exclusive", "none", ""
	}
	sessions := min(1+(s.routes-1)/10, 100)
	fmt.Fprintf(&text, "bridge: {id: site, deployment_mode: clustered, cluster: {rollout: coordinated, members: [%s]}}\n", strings.Join(s.memberIDs(), ", "))
	list("sessions", sessions, func(i int) string {
		return fmt.Sprintf("id: s%d, transport: mqtt, session_mode: %s, options: {session: {broker_url: %q, client_id: s%[1]d, client_id_suffix: %[4]s}}", i, mode, s.brokerURL, suffix)
	})
	list("senders", sessions, func(i int) string { return fmt.Sprintf("id: s%d, session_id: s%[1]d", i) })
	list("receivers", s.routes, func(i int) string {
		return fmt.Sprintf(`id: r%d, session_id: s%d, topics: [{topic: "%sin/%[1]d/#", qos: 1}]`, i, i%sessions, share)
	})
	list("bindings", s.routes, func(i int) string {
		return fmt.Sprintf(`id: b%d, sender_id: s%d, address: "out/%[1]d/%[3]d/{match.rest}"`, i, i%sessions, revision*(1-min(i, 1)))
	})
	list("routes", s.routes, func(i int) string { return fmt.Sprintf("id: r%d, receiver_id: r%[1]d, bindings: [b%[1]d]", i) })
	return []byte(text.String())
}

func (s site) start(b *testing.B) site {
	s.brokerURL = brokertest.Start(b, broker.Options{Kind: broker.Mosquitto}).URL()
	var err error
	s.Cohort, err = harness.Start(b.Context(), harness.Options{Binary: binary(b), Members: s.memberIDs(), Config: s.config(0)})
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	return s
}

// reportMedian times each turn of the loop by the duration that it returns.
func reportMedian(b *testing.B, turn func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, turn())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

func timed(work func()) func() time.Duration {
	return func() time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
}

// BenchmarkBareRaftWrite is the yardstick for a rollout: three voters on sockets and disks, and nothing of ours.
func BenchmarkBareRaftWrite(b *testing.B) {
	var voters raft.Configuration
	var nodes []*raft.Raft
	for i := range 3 {
		store, err := raftboltdb.NewBoltStore(filepath.Join(b.TempDir(), "raft.db"))
		must(b, err)
		transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 2, time.Second, io.Discard)
		must(b, err)
		config := raft.DefaultConfig()
		config.LocalID, config.LogOutput = raft.ServerID(fmt.Sprint(i)), io.Discard
		node, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), transport)
		must(b, err)
		b.Cleanup(func() { must(b, node.Shutdown().Error()); must(b, store.Close()) })
		nodes = append(nodes, node)
		voters.Servers = append(voters.Servers, raft.Server{ID: config.LocalID, Address: transport.LocalAddr()})
	}
	must(b, nodes[0].BootstrapCluster(voters).Error())
	<-nodes[0].LeaderCh() // only it knows of the others, so only it can stand
	reportMedian(b, timed(func() { must(b, nodes[0].Apply(make([]byte, 256), 0).Error()) }))
}

// BenchmarkRollout times a change of one route, from the post until the last member serves it.
func BenchmarkRollout(b *testing.B) {
	for _, s := range []site{{members: 3, routes: 1}, {members: 9, routes: 1}, {members: 3, routes: 1000}, {members: 3, routes: 10000}} {
		b.Run(s.String(), func(b *testing.B) {
			s := s.start(b)
			reportMedian(b, func() time.Duration { return s.rollOut(b) })
		})
	}
}

func (s *site) rollOut(b *testing.B) (longest time.Duration) {
	s.revision++
	document, posted := s.config(s.revision), time.Now()
	version, err := harness.Post(b.Context(), s.Members[s.revision%s.members].Admin, document)
	must(b, err)
	for _, m := range s.Members {
		swap, err := m.AwaitEvent(b.Context(), "swap", func(e harness.Event) bool { return e.Kind == harness.Swap && e.Version == version })
		must(b, err)
		longest = max(longest, swap.Time.Sub(posted))
	}
	must(b, s.AwaitServing(b.Context(), version))
	return longest
}

// restart times the first member from its start to its boot.
func (s *site) restart(b *testing.B) time.Duration {
	member := s.Members[0]
	must(b, member.Stop(b.Context()))
	started := time.Now()
	must(b, member.Start())
	boot, err := member.AwaitBoot(b.Context())
	must(b, err)
	must(b, s.AwaitServing(b.Context(), uint64(s.revision+1)))
	return boot.Time.Sub(started)
}

// command times one run of the command line, as a whole process.
func (s *site) command(b *testing.B, args ...string) {
	reportMedian(b, timed(func() {
		cmd := exec.Command(binary(b), args...)
		cmd.Env = []string{"COHORT_ADDR=" + s.Members[0].AdminAddr, "COHORT_ADMIN_API_KEY=" + s.AdminKey}
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}))
}

// BenchmarkOperator times commands as whole processes, the calls that monitors poll, and a member's restart.
func BenchmarkOperator(b *testing.B) {
	for _, s := range []site{{members: 3, routes: 1}, {members: 3, routes: 1000}, {members: 3, routes: 10000}} {
		b.Run(s.String(), func(b *testing.B) {
			s := s.start(b)
			member, changed := s.Members[0], filepath.Join(b.TempDir(), "bridge.yaml")
			must(b, os.WriteFile(changed, s.config(1), 0o600))
			for _, args := range [][]string{{"validate", changed}, {"plan", changed}, {"status"}, {"history"}, {"config", "get"}} {
				b.Run(args[0], func(b *testing.B) { s.command(b, args...) })
			}
			for _, path := range []string{"readyz", "metrics"} {
				b.Run(path, func(b *testing.B) {
					reportMedian(b, timed(func() {
						reply, err := http.Get("http://" + member.MonitorAddr + "/" + path)
						must(b, err)
						defer reply.Body.Close()
						if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
							b.Fatal(reply.Status, err)
						}
					}))
				})
			}
			b.Run("start", func(b *testing.B) {
				reportMedian(b, func() time.Duration { return s.restart(b) })
			})
		})
	}
}
