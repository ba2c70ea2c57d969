package mqtt

import (
	"bufio"
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

func decodePublish(r io.Reader, maxPayload int) (*inbound, error) {
	buffered := bufio.NewReader(r)
	kind, length, err := readHeader(buffered)
	if err != nil {
		return nil, err
	}
	return readPublish(buffered, kind, length, maxPayload, false)
}

func TestPublishAgreesWithPaho(t *testing.T) {
	for _, size := range []int{0, 100, 20_000, 3 << 20} {
		theirs := &packets.Publish{
			Topic: "t/ü", Payload: bytes.Repeat([]byte{7}, size), QoS: 2, Retain: true, PacketID: 513,
			Properties: &packets.Properties{
				PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(600)), ContentType: "c", ResponseTopic: "r",
				CorrelationData: []byte{0, 255}, User: []packets.User{{Key: "k", Value: "1"}, {Key: propertyID, Value: "i"}, {Key: "k", Value: "2"}},
			},
		}
		wire, err := encode5(theirs)
		if err != nil {
			t.Fatal(err)
		}
		in, err := decodePublish(bytes.NewReader(wire), 8<<20)
		if err != nil || in.ID != "i" || in.packetID != 513 {
			t.Fatalf("decoded %+v, %v", in, err)
		}
		out := outbound{topic: in.Topic, payload: in.Payload, qos: in.QoS, retain: in.Retain}
		if out.properties, err = packProperties(&in.Message); err != nil {
			t.Fatal(err)
		}
		again := append(out.appendHead(nil, 513), out.payload...)
		packet, err := packets.ReadPacket(bytes.NewReader(again))
		if err != nil || len(again) != out.size() {
			t.Fatalf("size %d of %d, %v", out.size(), len(again), err)
		}
		ours := packet.Content.(*packets.Publish)
		if *ours.Properties.MessageExpiry > 600 {
			t.Errorf("the expiry grew to %d", *ours.Properties.MessageExpiry)
		}
		ours.Properties.MessageExpiry = theirs.Properties.MessageExpiry
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("with %d bytes, the packet changed: %v", size, ours.Properties)
		}
	}
}

func TestEverySubscriptionIdentifierIsKept(t *testing.T) {
	in, err := decodePublish(bytes.NewReader([]byte("\x30\x0a\x00\x01t\x05\x0b\x01\x0b\x80\x01x")), 10)
	if err != nil || !slices.Equal(in.Via, []uint32{1, 128}) || string(in.Payload) != "x" {
		t.Errorf("decoded %+v, %v", in, err)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestHugePublishIsReadInBoundedMemory(t *testing.T) {
	const claimed = 64 << 20
	in, err := decodePublish(io.MultiReader(bytes.NewReader([]byte("\x32\x80\x80\x80\x20\x00\x01t\x00\x09\x00")), zeros{}), 1000)
	if err != nil || in.packetID != 9 || in.FullSize != claimed-6 || cap(in.Payload) > keptOfOversize+headroom {
		t.Errorf("size %d, holding %d, %v", in.FullSize, cap(in.Payload), err)
	}
}

func TestHeadersThatMQTTCannotCarryAreRefused(t *testing.T) {
	for _, value := range []string{"a\x00", "\xff", string(bytes.Repeat([]byte{'a'}, 65536))} {
		if _, err := packProperties(&dataplane.Message{Headers: []dataplane.Header{{Name: "k", Value: value}}}); err == nil {
			t.Errorf("accepted %.10q", value)
		}
	}
}

func FuzzReadPublish(f *testing.F) {
	f.Add([]byte("\x32\x0c\x00\x01t\x00\x01\x05\x0b\x01\x0b\x80\x01x"))
	f.Add([]byte("\x30\x09\x00\x01t\x05\x26\x00\x09kk"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		if in, err := decodePublish(bytes.NewReader(wire), 1<<10); err == nil && len(in.Topic)+len(in.Payload) > len(wire) {
			t.Errorf("decoded more than was sent: %+v", in)
		}
	})
}
