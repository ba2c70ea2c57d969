package broker

import (
	"bytes"
	"math"
	"sync"
	"sync/atomic"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// inboundID stands in for the packet id of a client's request while mochi handles it.
const inboundID = math.MaxUint16

// safekeeping closes two holes through which mochi loses QoS 1 messages, for
// which a bridge under test would get the blame.
//
// It keeps the packet ids of both directions in one table, so a client's publish
// erases the unacked message that went to it under the same id, and its subscribe
// is refused. With inboundID, only one id in 65,535 is exposed.
//
// It resumes a session by copying it, and what is routed meanwhile is dropped or
// overtakes the CONNACK. So routing waits while a session is being established.
type safekeeping struct {
	mochi.HookBase
	// realIDs maps a client to the id of its request that is being handled.
	realIDs sync.Map

	routing      sync.RWMutex
	establishing atomic.Pointer[mochi.Client]
}

func (*safekeeping) ID() string { return "safekeeping" }

func (*safekeeping) Provides(event byte) bool {
	return bytes.Contains([]byte{
		mochi.OnPacketRead, mochi.OnPacketEncode, mochi.OnPacketSent, mochi.OnPacketProcessed,
		mochi.OnSessionEstablish, mochi.OnQosComplete, mochi.OnPublished,
	}, []byte{event})
}

func (s *safekeeping) OnPacketRead(cl *mochi.Client, p packets.Packet) (packets.Packet, error) {
	if h := p.FixedHeader; h.Type == packets.Publish && h.Qos == 1 || h.Type == packets.Subscribe || h.Type == packets.Unsubscribe {
		s.realIDs.Store(cl, p.PacketID)
		p.PacketID = inboundID
	}
	return p, nil
}

func (s *safekeeping) OnPacketProcessed(cl *mochi.Client, _ packets.Packet, _ error) {
	s.realIDs.Delete(cl)
}

func (s *safekeeping) OnSessionEstablish(cl *mochi.Client, _ packets.Packet) {
	s.routing.Lock()
	s.establishing.Store(cl)
	// No hook tells of a CONNACK that could not be sent.
	go func() {
		for s.establishing.Load() == cl && !cl.Closed() {
			time.Sleep(time.Millisecond)
		}
		s.established(cl)
	}()
}

func (s *safekeeping) OnPacketSent(cl *mochi.Client, p packets.Packet, _ []byte) {
	if p.FixedHeader.Type == packets.Connack {
		s.established(cl)
	}
}

func (s *safekeeping) established(cl *mochi.Client) {
	if s.establishing.CompareAndSwap(cl, nil) {
		s.routing.Unlock()
	}
}

func (s *safekeeping) OnPacketEncode(cl *mochi.Client, p packets.Packet) packets.Packet {
	if kind := p.FixedHeader.Type; kind == packets.Puback || kind == packets.Suback || kind == packets.Unsuback {
		if id, ok := s.realIDs.Load(cl); ok {
			p.PacketID = id.(uint16)
		}
	}
	return p
}

// OnQosComplete and OnPublished stand on either side of the routing of a QoS 1 publish.
func (s *safekeeping) OnQosComplete(cl *mochi.Client, _ packets.Packet) {
	if _, ok := s.realIDs.Load(cl); ok {
		s.routing.RLock()
	}
}

func (s *safekeeping) OnPublished(cl *mochi.Client, _ packets.Packet) {
	if _, ok := s.realIDs.Load(cl); ok {
		s.routing.RUnlock()
	}
}
