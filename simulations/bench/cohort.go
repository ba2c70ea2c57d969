package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cohort-bridge/cohort/simulations/child"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

var (
	cohort             = Subject{Name: "Cohort", Measure: onRig((*stage).startCohort)}
	cohortWithOneRoute = Subject{Name: "Cohort, one route", Measure: func(ctx context.Context, opts Options, w Workload) (Sample, error) {
		w.Routes, w.Sessions = 1, 1
		return cohort.Measure(ctx, opts, w)
	}}
)

func (s *stage) startCohort() error {
	if err := s.startBrokers(); err != nil {
		return err
	}
	var members, peers []string
	for i := range s.Members {
		addr, err := ports.Reserve()
		if err != nil {
			return err
		}
		members = append(members, fmt.Sprintf("member-%d", i+1))
		peers = append(peers, members[i]+"="+addr)
	}
	file := filepath.Join(s.dir, "bridge.yaml")
	if err := os.WriteFile(file, []byte(s.cohortConfig(members)), 0o600); err != nil {
		return err
	}
	secret := rand.Text()
	for _, id := range members {
		cmd := exec.Command(s.Cohort, "run", "--config", file, "--member-id", id, "--data-dir", filepath.Join(s.dir, id),
			"--admin-addr", "127.0.0.1:0", "--monitor-addr", "127.0.0.1:0")
		// Nothing is inherited, so no variable of the shell's can tune the bridge.
		cmd.Env = []string{}
		if s.Members > 1 {
			cmd.Args = append(cmd.Args, "--peers", strings.Join(peers, ","))
			cmd.Env = append(cmd.Env, "COHORT_CLUSTER_SECRET="+secret)
		}
		if err := s.startMember(cmd, filepath.Join(s.dir, id+".log")); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) startMember(cmd *exec.Cmd, logFile string) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	s.onClose(process.Kill)
	go func() {
		<-process.Exited()
		s.rig.Abort(fmt.Errorf("the bridge ended: %s", process.ProcessState))
	}()
	s.bridge = append(s.bridge, cmd.Process.Pid)
	s.logs = append(s.logs, func() string {
		text, _ := os.ReadFile(logFile) // it only adds to another error
		return string(text)
	})
	return nil
}

// cohortConfig says what to connect and tunes nothing: the window is the brokers' to impose.
func (s *stage) cohortConfig(members []string) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	list := func(key string, n int, entry func(i int)) {
		line("%s:", key)
		for i := range n {
			entry(i)
		}
	}
	scheme, trust, share := "tcp", "", ""
	if s.TLS {
		scheme, trust = "tls", fmt.Sprintf(", tls: {ca_cert_file: %q}", s.authority)
	}
	session := func(id, mode, addr string) {
		more := trust
		if mode != "exclusive" {
			more += ", client_id_suffix: hostname"
		}
		line(`  - {id: %s, transport: mqtt, session_mode: %s, options: {session: {broker_url: "%s://%s", client_id: %[1]s%[5]s}}}`,
			id, mode, scheme, addr, more)
	}

	line("bridge:\n  id: bench")
	sourceMode := "persistent"
	if s.Exclusive {
		sourceMode = "exclusive"
	} else if s.Members > 1 {
		share = "$share/bench/"
	}
	if s.Members > 1 {
		line("  deployment_mode: clustered\n  cluster: {rollout: coordinated, members: [%s]}", strings.Join(members, ", "))
	}
	list("sessions", s.Sessions, func(i int) { session(fmt.Sprintf("source-%d", i), sourceMode, s.source) })
	session("destination", "ephemeral", s.destination)
	line("senders:\n  - {id: out, session_id: destination, options: {sender: {qos: %d}}}", s.QoS)
	list("receivers", s.Routes, func(i int) {
		line(`  - {id: in-%d, session_id: source-%d, topics: [{topic: "%sin/%[1]d/#", qos: %[4]d}]}`, i, i%s.Sessions, share, s.QoS)
	})
	list("bindings", s.Routes, func(i int) { line(`  - {id: out-%d, sender_id: out, address: "out/%[1]d/{match.rest}"}`, i) })
	list("routes", s.Routes, func(i int) {
		line("  - {id: route-%d, receiver_id: in-%[1]d, bindings: [out-%[1]d], %s}", i, s.RouteConfig)
	})
	return text.String() + s.Config
}
