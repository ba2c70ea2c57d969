package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	oldSecret = "the old secret of the tests"
	newSecret = "the new secret of the tests"

	whoAmI Method[[]byte, string] = "who_am_i"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testMember struct {
	*Endpoint
	port *TLS
}

// openMember opens a port from which every member id leads to target.
func openMember(t testing.TB, bridge, id string, target *testMember, secrets ...string) *testMember {
	port, err := ListenTLS(Config{
		BridgeID: bridge, MemberID: id, Secrets: secrets, ListenAddr: "127.0.0.1:0",
		Resolve: func(string) string { return target.port.Addr().String() }, Logger: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	e, err := NewEndpoint(port, "test")
	check(t, err)
	t.Cleanup(func() { e.Close(); check(t, port.Close()) })
	whoAmI.Handle(e, func(_ context.Context, from string, _ []byte) (string, error) { return from, nil })
	return &testMember{e, port}
}

func TestOnlyMembersAreServed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		bridge, dialled string
		caller, server  []string
		want            error
	}{
		"same secret":       {"orders", "a", []string{oldSecret}, []string{oldSecret}, nil},
		"wrong secret":      {"orders", "a", []string{newSecret}, []string{oldSecret}, ErrWrongSecret},
		"wrong bridge":      {"other", "a", []string{oldSecret}, []string{oldSecret}, ErrWrongBridge},
		"wrong member":      {"orders", "c", []string{oldSecret}, []string{oldSecret}, ErrWrongMember},
		"rotation step 1":   {"orders", "a", []string{oldSecret, newSecret}, []string{oldSecret}, nil},
		"rotation step 2":   {"orders", "a", []string{newSecret, oldSecret}, []string{oldSecret, newSecret}, nil},
		"rotation step 3":   {"orders", "a", []string{newSecret}, []string{newSecret, oldSecret}, nil},
		"caller skips step": {"orders", "a", []string{newSecret, oldSecret}, []string{oldSecret}, ErrWrongSecret},
		"server skips step": {"orders", "a", []string{oldSecret}, []string{newSecret, oldSecret}, ErrWrongSecret},
	} {
		t.Run(name, func(t *testing.T) {
			caller := openMember(t, test.bridge, "b", openMember(t, "orders", "a", nil, test.server...), test.caller...)
			from, err := whoAmI.Call(t.Context(), caller.Endpoint, test.dialled, nil)
			if !errors.Is(err, test.want) || (err == nil) != (from == "b") || err != nil && !errors.Is(err, ErrNotSent) {
				t.Fatalf("got %q, %v; want %v", from, err, test.want)
			}
			if strings.Contains(fmt.Sprint(err), "secret of the tests") {
				t.Fatalf("the error shows a secret: %v", err)
			}
		})
	}
}

func TestClientThatIgnoresItsRefusalGetsNoAnswer(t *testing.T) {
	t.Parallel()
	server := openMember(t, "orders", "a", nil, oldSecret)
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	foreign, err := issue(key, "orders", "b")
	check(t, err)
	member := server.port.identity.certificate
	request, err := encodeFrame(requestHeader{string(whoAmI), time.Minute}, nil)
	check(t, err)
	for name, test := range map[string]struct {
		certificates []tls.Certificate
		served       bool
	}{
		"a member's certificate":  {[]tls.Certificate{member}, true},
		"no certificate":          {},
		"another authority":       {certificates: []tls.Certificate{foreign}},
		"a member's, without key": {certificates: []tls.Certificate{{Certificate: member.Certificate, PrivateKey: key}}},
	} {
		config := server.port.identity.tlsConfig(protocolPrefix + "test")
		config.Certificates = test.certificates
		conn, err := tls.Dial("tcp", server.port.Addr().String(), config)
		check(t, err)
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, _ = conn.Write(append([]byte{verdictOf(nil)}, request...))
		_, err = io.ReadFull(conn, make([]byte, 1+lengthBytes)) // The verdict and the start of a reply.
		if (err == nil) != test.served || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("with %s: %v", name, err)
		}
		_ = conn.Close()
	}
}

func TestOversizeMessagesAreRefused(t *testing.T) {
	t.Parallel()
	const huge Method[struct{}, []byte] = "huge"
	server := openMember(t, "orders", "a", nil, oldSecret)
	caller := openMember(t, "orders", "b", server, oldSecret)
	tooMuch := make([]byte, MaxMessageBytes)
	huge.Handle(server.Endpoint, func(context.Context, string, struct{}) ([]byte, error) { return tooMuch, nil })
	if _, err := whoAmI.Call(t.Context(), caller.Endpoint, "a", tooMuch); !errors.Is(err, ErrTooLarge) || !errors.Is(err, ErrNotSent) {
		t.Errorf("a large request: %v", err)
	}
	if _, err := huge.Call(t.Context(), caller.Endpoint, "a", struct{}{}); !errors.Is(err, ErrTooLarge) || errors.Is(err, ErrNotSent) {
		t.Errorf("a large reply: %v", err)
	}
	conn, err := caller.port.Dial(t.Context(), "a", "test")
	check(t, err)
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	check(t, binary.Write(conn, binary.BigEndian, uint32(MaxMessageBytes+1)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a large length: %v, want a hang-up", err)
	}
	_, err = whoAmI.Call(t.Context(), caller.Endpoint, "a", nil)
	check(t, err)
}

func TestAbandonedCallEndsItsHandlerAndIsNotCalledUnsent(t *testing.T) {
	t.Parallel()
	const wait Method[struct{}, string] = "wait"
	server := openMember(t, "orders", "a", nil, oldSecret)
	caller := openMember(t, "orders", "b", server, oldSecret)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var handler sync.WaitGroup
	handler.Add(1)
	wait.Handle(server.Endpoint, func(ctx context.Context, _ string, _ struct{}) (string, error) {
		defer handler.Done()
		cancel()
		<-ctx.Done()
		return "late", nil
	})
	if _, err := wait.Call(ctx, caller.Endpoint, "a", struct{}{}); !errors.Is(err, context.Canceled) || errors.Is(err, ErrNotSent) {
		t.Fatalf("got %v", err)
	}
	handler.Wait()
	if from, err := whoAmI.Call(t.Context(), caller.Endpoint, "a", nil); from != "b" {
		t.Fatalf("the next call got %q, %v", from, err)
	}
}
