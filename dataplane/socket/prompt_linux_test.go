package socket

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"
)

func TestWritesThatCannotWaitKeepTheirOrder(t *testing.T) {
	ours, theirs, stop, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	var sent bytes.Buffer
	write := func() {
		part := fmt.Appendf(nil, "%-10000d", sent.Len())
		if n, err := ours.Write(part); n != len(part) || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", n, len(part), err)
		}
		sent.Write(part)
	}
	fill := func() {
		for ours.(Conn).WithoutWaiting(write) {
		}
	}
	expect := func(want []byte) {
		t.Helper()
		got := make([]byte, len(want))
		if _, err := io.ReadFull(theirs, got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the bytes differ (%v)", err)
		}
	}

	// What found no room follows by itself, and the connection then takes more.
	fill()
	expect(sent.Next(sent.Len()))
	for !ours.(Conn).WithoutWaiting(write) {
		runtime.Gosched()
	}

	// An ordinary write goes behind it.
	fill()
	failed := make(chan error)
	go func() {
		_, err := io.WriteString(ours, "last")
		failed <- err
	}()
	expect(append(sent.Bytes(), "last"...))
	if err := <-failed; err != nil {
		t.Fatal(err)
	}
}

// TLS and WebSocket answer a peer's key updates and pings by themselves, from the goroutine that reads.
func TestAWriteThatCannotWaitDoesNotQueueBehindOneThatDoes(t *testing.T) {
	ours, _, stop, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	go func() { _, _ = ours.Write(make([]byte, 64<<20)) }() // more than the kernel holds, so it ends only with the connection
	for stacks := make([]byte, 1<<20); !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte(".waitWrite(")); {
		runtime.Gosched()
	}
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		ours.(Conn).WithoutWaiting(func() { _, _ = io.WriteString(ours, "hurried") })
	}()
	select {
	case <-returned:
	case <-time.After(10 * time.Second):
		t.Fatal("it waits for the peer to read")
	}
}
