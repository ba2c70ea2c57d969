package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// everything has each kind of field that calls carry.
type everything struct {
	Text   string
	Number uint64
	Bytes  []byte
	When   time.Time
	ByName map[string][]string
	Nested []everything
}

const echo Method[everything, everything] = "echo"

var sampleOfEverything = everything{"text", 7, []byte{1}, time.Unix(1, 0), map[string][]string{"a": {"b"}}, []everything{{}}}

// addFrames seeds a fuzzer with the content of frames: one sound, and some that claim too much.
func addFrames(f *testing.F, header any) {
	frame, err := encodeFrame(header, sampleOfEverything)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(frame[lengthBytes:])
	frame, _ = encodeFrame(header, nil)
	for _, body := range []string{
		"\x81\xa6Nested\xdd\x7f\xff\xff\xff", "\x81\xa6ByName\xdf\x7f\xff\xff\xff", "\x81\xa5Bytes\xc6\x7f\xff\xff\xff",
		"\x81\xa5Other" + string(bytes.Repeat([]byte{0x91}, 2000)),
	} {
		f.Add(append(bytes.Clone(frame[lengthBytes:len(frame)-1]), body...))
	}
}

func framed(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func fuzzPair(f *testing.F) (server, caller *testMember) {
	server = openMember(f, "orders", "a", nil, oldSecret)
	echo.Handle(server.Endpoint, func(_ context.Context, _ string, request everything) (everything, error) { return request, nil })
	return server, openMember(f, "orders", "b", server, oldSecret)
}

// Whatever a member's frame holds, it is answered and the connection lives on.
func FuzzRequest(f *testing.F) {
	addFrames(f, requestHeader{string(echo), time.Minute})
	_, caller := fuzzPair(f)
	conn, err := caller.port.Dial(f.Context(), "a", "test")
	check(f, err)
	f.Fuzz(func(t *testing.T, content []byte) {
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err := conn.Write(framed(content))
		check(t, err)
		answer, err := readFrame(conn)
		check(t, err)
		var failure *Error
		check(t, answer.Decode(&failure))
	})
}

// Whatever a reply holds, the call returns.
func FuzzReply(f *testing.F) {
	addFrames(f, nil)
	server, caller := fuzzPair(f)
	listener, err := server.port.Listen("raw")
	check(f, err)
	endpoint, err := NewEndpoint(caller.port, "raw")
	check(f, err)
	f.Cleanup(endpoint.Close)
	replies := make(chan []byte, 1)
	go func() {
		conn, err := listener.Accept()
		for err == nil {
			if _, err = readFrame(conn); err == nil {
				_, err = conn.Write(framed(<-replies))
			}
		}
	}()
	f.Fuzz(func(t *testing.T, content []byte) {
		replies <- content
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _ = echo.Call(ctx, endpoint, "a", everything{})
		check(t, ctx.Err())
	})
}

// Whatever is sent without a certificate, the port hangs up and still serves members.
func FuzzStranger(f *testing.F) {
	request, err := encodeFrame(requestHeader{string(whoAmI), time.Minute}, nil)
	check(f, err)
	server, caller := fuzzPair(f)
	f.Add(request)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(clientHello(f, caller))
	f.Fuzz(func(t *testing.T, sent []byte) {
		// A pipe, since a socket for each input would use up the host's ports.
		ours, theirs := net.Pipe()
		check(t, ours.SetDeadline(time.Now().Add(time.Minute)))
		go func() {
			_, _ = ours.Write(sent)
			_ = theirs.SetReadDeadline(time.Now()) // nothing more will come
		}()
		go server.port.admit(theirs)
		if _, err := io.Copy(io.Discard, ours); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the port did not hang up")
		}
		_, err := whoAmI.Call(t.Context(), caller.Endpoint, "a", nil)
		check(t, err)
	})
}

// clientHello is the first thing that a member sends.
func clientHello(f *testing.F, member *testMember) []byte {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _ = tls.Client(theirs, member.port.identity.tlsConfig(protocolPrefix+"test")).Handshake() }()
	hello := make([]byte, 16<<10)
	n, err := ours.Read(hello)
	check(f, err)
	return hello[:n]
}
