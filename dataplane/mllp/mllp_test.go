package mllp_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/mllp"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func admission(id int, note string) string {
	return fmt.Sprintf("MSH|^~\\&|ADM|WARD|LAB|MAIN|20300102||ADT^A01^ADT_A01|%d|P|2.5\rNTE|%s", id, note)
}

func frame(message string) string { return "\v" + message + "\x1c\r" }

// sender is one connection.
type sender struct {
	net.Conn
	answers *bufio.Reader
}

func newSender(c net.Conn) *sender { return &sender{c, bufio.NewReader(c)} }

// write gives the next answer, or nothing if the connection ends first.
func (s *sender) write(text string) string {
	_, _ = io.WriteString(s, text)
	answer, err := s.answers.ReadString(0x1c)
	if err != nil {
		return ""
	}
	return strings.Trim(answer, "\v\r\x1c")
}

func (s *sender) deliver(id int, note string) error {
	if got := s.write(frame(admission(id, note))); !strings.HasSuffix(got, fmt.Sprint("\rMSA|AA|", id)) {
		return fmt.Errorf("message %d got %q", id, got)
	}
	return nil
}

func (s *sender) expectClosed(t *testing.T) {
	t.Helper()
	if got := s.write(""); got != "" {
		t.Errorf("got %q", got)
	}
}

func side(address, options string) transporttest.Side {
	_, port, _ := net.SplitHostPort(address)
	return transporttest.Side{Entry: fmt.Sprintf("transport: mllp, options: {port: %s, %s}", port, options)}
}

type fixture struct {
	*planetest.Bridge
	t       testing.TB
	probe   *transporttest.Probe
	address string
}

func newFixture(t testing.TB) fixture {
	probe := new(transporttest.Probe)
	return fixture{planetest.New(t, mllp.Transport(), probe.Transport()), t, probe, ports.MustReserve()}
}

func (f fixture) with(options string) string {
	return transporttest.Document(side(f.address, options), transporttest.Side{}, "out", "")
}

func (f fixture) dial() *sender {
	s := newSender(must(net.Dial("tcp", f.address)))
	f.t.Cleanup(func() { _ = s.Close() })
	return s
}

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Error(err)
	}
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, transporttest.Subject{
		Transport: mllp.Transport(),
		Source: func(*testing.T) transporttest.Source {
			address := ports.MustReserve()
			var s *sender
			return transporttest.Source{
				Side:   side(address, ""),
				Unwrap: func(text []byte) []byte { return bytes.TrimPrefix(text, []byte(admission(1, ""))) },
				Publish: func(ctx context.Context, m transporttest.Message) error {
					if s == nil {
						c, err := net.Dial("tcp", address)
						if err != nil {
							return err
						}
						s = newSender(c)
						context.AfterFunc(ctx, func() { _ = c.Close() })
					}
					err := s.deliver(1, string(m.Payload))
					if err != nil {
						err, s = errors.Join(err, s.Close()), nil
					}
					return err
				},
			}
		},
		Lacks: map[string]string{"headers": "the headers are the MSH fields", "binary and empty payloads": "a frame holds HL7 text"},
	})
}

func TestAnswersAndHeaders(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(f.with("max_message_size: 5000"))
	s := f.dial()
	for _, c := range []struct{ sent, want string }{
		{frame(admission(7, "")), `^MSH\|\^~\\&\|LAB\|MAIN\|ADM\|WARD\|\d{14}[+-]\d{4}\|\|ACK\^A01\^ACK\|\w{20}\|P\|2\.5\rMSA\|AA\|7$`},
		{"\n" + frame("\uFEFFMSH#$~\\&#A#K\xf6ln#####ORU$R01#8#T#2.3###AL\nPID#1"), `^MSH#\$~.*#ACK\$R01\$ACK#\w+#T#2\.3\rMSA#CA#8$`},
		{frame("MSH|^~\\&||||||||6|P|2.5||||||8859/1"), `\|ACK\|\w{20}\|P\|2\.5\|{6}8859/1\rMSA\|AR\|6\|`},
		{frame(""), `MSA\|AR\|\|the message must start with an MSH`},
		{frame("FHS|^~\\&"), `MSA\|AR\|\|the message must start with an MSH`},
		{frame("MSHELLO"), `MSA\|AR\|\|.*separators`},
		{frame("MSH|^~\\&|||||||ADT||P|2.5|||AL"), `MSA\|CR\|\|.*control id`},
		{frame("MSH|^~\\&||||||||9"), `MSA\|AR\|9\|.*message type`},
		{frame("MSH|^~\\&|" + strings.Repeat("x", 4500)), `MSA\|AR\|\|.*4096`},
		{frame(admission(10, strings.Repeat("x", 100_000))), `MSA\|AR\|10\|.*5000 bytes`},
		{"\v" + admission(11, "cut") + frame(admission(12, "")), `MSA\|AR\|11\|a second`},
		{frame(admission(13, "")) + frame(admission(14, "")), `MSA\|AA\|13$`},
		{"", `MSA\|AA\|14$`},
		{frame(admission(15, "a\x1cb")), `MSA\|AR\|15\|.*must end`},
		{frame(admission(16, "")), `^$`},
	} {
		if got := s.write(c.sent); !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%.60q got %q", c.sent, got)
		}
	}
	if got := f.dial().write(admission(17, "")); !strings.Contains(got, "must start with byte") {
		t.Errorf("a message with no frame got %q", got)
	}
	got := f.probe.Received()
	const want = "map[hl7.control_id:7 hl7.message_type:ADT hl7.processing_id:P hl7.receiving_application:LAB hl7.receiving_facility:MAIN " +
		"hl7.sending_application:ADM hl7.sending_facility:WARD hl7.timestamp:20300102 hl7.trigger_event:A01 hl7.version:2.5]"
	if len(got) != 4 || fmt.Sprint(got[0].Headers) != want || got[1].Headers["hl7.sending_facility"] != "K\uFFFDln" || !bytes.Contains(got[1].Payload, []byte("K\xf6ln")) {
		t.Errorf("delivered %q", got)
	}
}

func TestDrainAnswersOnlyTheMessageInHand(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(f.with(""))
	idle, busy := f.dial(), f.dial()
	f.check(idle.deliver(1, ""))
	f.probe.Holding.Store(true)
	must(io.WriteString(busy, frame(admission(2, ""))+frame(admission(3, ""))))
	f.Await("a message is held", func() bool { return f.Session("in").Unsettled == 1 })
	var stopping sync.WaitGroup
	stopping.Go(func() { f.check(f.Stop(t.Context())) })
	idle.expectClosed(t)
	if _, err := net.Dial("tcp", f.address); err == nil {
		t.Error("a new connection was taken")
	}
	f.probe.Holding.Store(false)
	if got := busy.write(""); !strings.HasSuffix(got, "MSA|AA|2") {
		t.Errorf("got %q", got)
	}
	busy.expectClosed(t)
	if stopping.Wait(); len(f.probe.Received()) != 2 {
		t.Errorf("delivered %q", f.probe.Received())
	}
}

func TestOutageGetsNoAnswerAndResendsAreDeliveredOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(f.with("max_dispatch_duration: 10ms"))
	f.probe.Holding.Store(true)
	for _, note := range []string{"a", "a", "a", "b"} {
		if got := f.dial().write(frame(admission(1, note))); got != "" {
			t.Errorf("got %q", got)
		}
	}
	f.probe.Holding.Store(false)
	if f.Await("all are settled", func() bool { return f.Session("in").Unsettled == 0 }); len(f.probe.Received()) != 2 {
		t.Errorf("delivered %q", f.probe.Received())
	}
}

func TestConnectionsOutlastOptionsButNotLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Serve(f.with(""))
	s := f.dial()
	for id := range 20 {
		f.Run(f.with(fmt.Sprint("max_connections: 1, max_message_size: ", 2000+id)), dataplane.Final)
		f.check(s.deliver(id, ""))
	}
	f.dial().expectClosed(t)
	f.Serve(f.with("max_connection_age: 1ns, read_timeout: 200ms"))
	f.check(s.deliver(20, ""))
	s.expectClosed(t)
	if got := f.dial().write("\vMSH|"); got != "" {
		t.Errorf("half a message got %q", got)
	}
	f.Serve(f.with("host: localhost, idle_timeout: 10ms"))
	f.dial().expectClosed(t)
}

func TestPortInUseDoomsATrialWhileTheOldOneServes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	base := f.Serve(f.with(""))
	s, rival := f.dial(), must(net.Listen("tcp", "127.0.0.1:0"))
	defer rival.Close()
	f.Run(transporttest.Document(side(rival.Addr().String(), ""), transporttest.Side{}, "out", ""), dataplane.Trial)
	f.Await("the trial is doomed", func() bool { c := f.Convergence(); return c.Doomed && strings.Contains(c.Reason, "in use") })
	f.check(s.deliver(1, ""))
	f.Swap(base, dataplane.Final)
	if f.check(s.deliver(2, "")); len(f.probe.Received()) != 2 {
		t.Errorf("delivered %q", f.probe.Received())
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	f, c := newFixture(t), must(broker.NewCertificates(t.TempDir()))
	f.Serve(f.with(""))
	unencrypted := f.dial()
	f.check(unencrypted.deliver(1, ""))
	f.Serve(f.with(fmt.Sprintf("tls: {cert_file: %q, key_file: %q, client_ca_file: %q}", c.Server.Cert, c.Server.Key, c.Authority)))
	unencrypted.expectClosed(t)
	secured := func(certificates ...tls.Certificate) *sender {
		return newSender(tls.Client(f.dial().Conn, &tls.Config{ServerName: "localhost", RootCAs: c.Pool, Certificates: certificates}))
	}
	if f.dial().deliver(2, "") == nil || secured().deliver(3, "") == nil {
		t.Error("a sender with no certificate was answered")
	}
	f.check(secured(must(tls.LoadX509KeyPair(c.Client.Cert, c.Client.Key))).deliver(4, ""))
}

func BenchmarkBesideMinimalLoop(b *testing.B) {
	const senders = 16
	transporttest.Race{Small: 48_000, Large: 8000, Lane: func(b *testing.B, count int, payload []byte) transporttest.Lane {
		f := newFixture(b)
		produce := func() {
			var all sync.WaitGroup
			for first := range senders {
				s, note := f.dial(), string(payload)
				all.Go(func() {
					defer s.Close()
					for id := first; id < count; id += senders {
						f.check(s.deliver(id, note))
					}
				})
			}
			all.Wait()
		}
		return transporttest.Lane{
			Bridge: func() { f.Serve(f.with("")); produce(); f.Halt() },
			Minimal: func() {
				socket := must(net.Listen("tcp", f.address))
				defer socket.Close()
				go minimalLoop(socket)
				produce()
			},
		}
	}}.Run(b)
}

// minimalLoop keeps each message in memory, as the probe does, and answers it.
func minimalLoop(socket net.Listener) {
	var mu sync.Mutex
	var kept [][]byte
	for c, err := socket.Accept(); err == nil; c, err = socket.Accept() {
		go func() {
			defer c.Close()
			frames := bufio.NewReaderSize(c, 32<<10)
			for text, err := frames.ReadBytes(0x1c); err == nil; text, err = frames.ReadBytes(0x1c) {
				mu.Lock()
				kept = append(kept, text)
				mu.Unlock()
				h := bytes.SplitN(text, []byte("|"), 11)
				fmt.Fprintf(c, "\vMSH|%s|%s|%s|%s|%s|%s||ACK|%s|P|2.5\rMSA|AA|%[7]s\r\x1c\r", h[1], h[4], h[5], h[2], h[3], h[6], h[9])
			}
		}()
	}
}
