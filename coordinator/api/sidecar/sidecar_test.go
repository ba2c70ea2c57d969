package sidecar

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func listen(t *testing.T) *Sidecar {
	s, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.listener.Close() })
	return s
}

func TestVerdictsFollowTheMember(t *testing.T) {
	s := listen(t)
	synctest.Test(t, func(t *testing.T) {
		var state atomic.Value
		passIn := func(states string) func(context.Context) error {
			return func(ctx context.Context) error {
				now := state.Load().(string)
				if now == "frozen" {
					<-ctx.Done()
				}
				if !strings.Contains(states, now) {
					return errors.New(now)
				}
				return nil
			}
		}
		// want has a y for each of startup, live and ready that passes.
		expect := func(when, want string) {
			got := ""
			for _, path := range []string{"/startup", "/live", "/ready"} {
				reply, req := httptest.NewRecorder(), httptest.NewRequest("GET", path, nil)
				req.Host = s.Addr()
				s.answer(reply, req)
				got += map[int]string{200: "y", 503: "-"}[reply.Code]
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", when, got, want)
			}
		}
		expect("before the first sample", "---")
		ctx, stopSampling := context.WithCancel(t.Context())
		state.Store("down")
		go s.watch(ctx, Member{Live: passIn("unready well"), Ready: passIn("well")}, slog.New(slog.DiscardHandler))
		for _, step := range [][2]string{{"down", "---"}, {"unready", "-y-"}, {"well", "yyy"}, {"unready", "yy-"}, {"well", "yyy"}, {"frozen", "---"}, {"well", "yyy"}} {
			state.Store(step[0])
			time.Sleep(samplePause + sampleTimeout + time.Millisecond)
			expect(step[0], step[1])
		}
		stopSampling()
		time.Sleep(3*time.Second + time.Millisecond)
		expect("with an old sample", "---")
	})
}

func TestOnlyPlainLocalRequestsAreAnswered(t *testing.T) {
	s := listen(t)
	ctx, stop := context.WithCancel(t.Context())
	down := func(context.Context) error { return errors.New("a private cause") }
	served := make(chan error)
	go func() { served <- s.Serve(ctx, Member{down, down}, slog.New(slog.DiscardHandler)) }()

	dial := func() net.Conn {
		conn, err := net.Dial("tcp", s.Addr())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
	// Clients that say nothing take every connection, and lose them.
	for range maxConnections {
		dial()
	}
	head := " HTTP/1.1\r\nHost: " + s.Addr() + "\r\n"
	many := ""
	for i := range maxHeaders {
		many += fmt.Sprintf("H%d: x\r\n", i)
	}
	for request, want := range map[string]int{
		"GET /live" + head:                                               503,
		"HEAD /ready" + head:                                             503,
		"POST /live" + head:                                              405,
		"GET /metrics" + head:                                            404,
		"GET /live HTTP/1.1\r\nHost: example.com\r\n":                    400,
		"GET /live" + head + "X-Forwarded-For: 192.0.2.1\r\n":            400,
		"GET /live" + head + "Forwarded: for=192.0.2.1\r\n":              400,
		"GET /live" + head + "Accept: a\r\nAccept: b\r\n":                400,
		"GET /live" + head + "Content-Length: 2\r\n\r\n":                 400,
		"GET /live" + head + many:                                        400,
		"GET /live" + head + "H: " + strings.Repeat("x", 4<<10) + "\r\n": 431,
	} {
		conn := dial()
		fmt.Fprint(conn, request, "\r\n")
		method, _, _ := strings.Cut(request, " ")
		resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
		if err != nil {
			t.Fatalf("%.80q: %v", request, err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("%.80q: got %d, want %d", request, resp.StatusCode, want)
		}
		if want == 503 && (resp.Header.Get("Cache-Control") != "no-store" || resp.Header.Get("X-Content-Type-Options") != "nosniff" ||
			method == "GET" && string(body) != `{"status":"unavailable"}`+"\n") {
			t.Errorf("%.80q: got %v %s", request, resp.Header, body)
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestOnlyLoopbackIsBound(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "localhost:0", "18181"} {
		if _, err := Listen(addr); err == nil || !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%s: %v", addr, err)
		}
	}
}
