// Package transporttest is the conformance suite for transports. It runs one
// through a real data plane against a real server, with a probe as the route's other end.
package transporttest

import (
	"context"
	"testing"

	"go.uber.org/goleak"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// Subject is a transport and the means to test it. Source and Destination set
// up a fresh queue, topic or listener for one test; either may be nil.
type Subject struct {
	Transport   dataplane.Transport
	Source      func(*testing.T) Source
	Destination func(*testing.T) Destination
	// Lacks names the tests that cannot apply, each with the reason to print.
	Lacks map[string]string
}

// Message is what the suite sends and expects.
type Message struct {
	Payload []byte
	Headers map[string]string
}

// Side is one end's part of a config. Each text is the inside of a YAML flow mapping, without its id.
type Side struct {
	// Session is empty for a transport that has none.
	Session string
	// Entry is the receiver or the sender.
	Entry string
	// Denied is the same with credentials that the server refuses, if it can.
	Denied *Side
	// Link lies between the bridge and the server. It is nil when the bridge listens.
	Link *proxy.Proxy
	// TransportAddr is where the bridge listens for HTTP, if it does.
	TransportAddr string
}

// Source is where a receiver gets messages.
type Source struct {
	Side
	// Publish returns nil once the producer may forget the message. After an error it is called again.
	Publish func(context.Context, Message) error
	// Unwrap, if set, undoes what Publish adds to a payload to make it a message of the protocol.
	Unwrap func([]byte) []byte
}

// Destination is where a sender puts messages.
type Destination struct {
	Side
	Address string
	// Received lists what the server has got so far, in order.
	Received func() []Message
	// Poison is a message that the destination will never take.
	Poison Message
}

// Run runs the suite. Call it from a test that is not parallel, since it also looks for leaked goroutines.
func Run(t *testing.T, s Subject) {
	before := goleak.IgnoreCurrent()
	t.Run("source", func(t *testing.T) {
		for name, test := range sourceTests {
			s.run(t, name, s.Source != nil, func(t *testing.T) { test(newSourceRig(t, s)) })
		}
	})
	t.Run("destination", func(t *testing.T) {
		for name, test := range destinationTests {
			s.run(t, name, s.Destination != nil, func(t *testing.T) { test(newDestinationRig(t, s)) })
		}
	})
	goleak.VerifyNone(t, before)
}

func (s Subject) run(t *testing.T, name string, applies bool, test func(*testing.T)) {
	if !applies {
		return
	}
	t.Run(name, func(t *testing.T) {
		if reason, lacks := s.Lacks[name]; lacks {
			t.Skip(reason)
		}
		t.Parallel()
		test(t)
	})
}
