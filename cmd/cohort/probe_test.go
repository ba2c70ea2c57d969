//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
)

func TestProbe(t *testing.T) {
	t.Parallel()
	s, b := newShell(t), brokertest.Start(t, broker.Options{})
	certificates, err := broker.NewCertificates(s.dir)
	must(t, err)
	s.write("bridge.yaml", fmt.Sprintf(`bridge: {id: test}
http: {tls_cert_file: %q, tls_key_file: %q}
sessions: [{id: s, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: bridge}}}]
receivers: [{id: in, session_id: s, topics: [{topic: in, qos: 1}]}]
senders: [{id: out, session_id: s}]
bindings: [{id: out, sender_id: out, address: out}]
routes: [{id: main, receiver_id: in, bindings: [out]}]
`, certificates.Server.Cert, certificates.Server.Key, b.URL()))
	member := s.start("run --config bridge.yaml --member-id a")
	admin, monitor := member.listeners()
	probe := "probe --ca-file authority.pem --monitor-addr https://" + monitor

	sidecar := s.start(probe + " --member-id a --listen 127.0.0.1:0")
	_, sidecarAddr, _ := strings.Cut(sidecar.await("listening"), "addr=")
	// want has a y for each of startup, live and ready that passes.
	await := func(want string) {
		t.Helper()
		var got string
		for deadline := time.Now().Add(30 * time.Second); got != want; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the sidecar says %s, want %s", got, want)
			}
			got = ""
			for _, path := range []string{"/startup", "/live", "/ready"} {
				if resp, err := http.Get("http://" + sidecarAddr + path); err == nil {
					got += map[int]string{200: "y", 503: "-"}[resp.StatusCode]
					must(t, resp.Body.Close())
				}
			}
		}
	}
	await("yyy")
	s.expect(probe+" --check --level full --member-id a", 0, "ok")
	s.expect(probe+" --check --member-id b", 1, `not "b"`)
	s.expect("probe --check --monitor-addr https://"+monitor, 1, "certificate")
	s.expect("status --ca-file authority.pem --addr https://"+admin, 0, "test")
	s.expect(probe, 2, "check", "listen")
	s.expect(probe+" --check --level best", 2, "subscribed")
	s.expect(probe+" --listen 0.0.0.0:0", 1, "loopback")

	must(t, member.Process.Signal(syscall.SIGSTOP))
	await("---")
	must(t, member.Process.Signal(syscall.SIGCONT))
	await("yyy")

	b.Kill()
	await("yy-")
	s.expect(probe+" --check", 0, "ok")
	s.expect(probe+" --check --level connected", 1, "level is running")

	must(t, member.Process.Signal(syscall.SIGTERM))
	await("---")
	s.expect(probe+" --check", 1, "no member could answer")
	must(t, sidecar.Process.Signal(syscall.SIGTERM))
	if code := sidecar.exitCode(); code != 0 {
		t.Errorf("the sidecar exited with %d", code)
	}
}
