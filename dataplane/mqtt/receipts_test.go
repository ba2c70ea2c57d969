package mqtt

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
)

// Frames that end with their own CRC all have the same CRC, so one cannot tell them apart.
func TestOnlyTheSameMessageUnderAPacketIDIsARepeat(t *testing.T) {
	frame := func(reading string, duplicate bool) *inbound {
		p := &inbound{packetID: 1, duplicate: duplicate}
		p.Topic, p.QoS = "meter", 1
		p.Payload = binary.LittleEndian.AppendUint32([]byte(reading), crc32.Checksum([]byte(reading), crc32.MakeTable(crc32.Castagnoli)))
		return p
	}
	for reading, want := range map[string]bool{"20.5": false, "21.5": true} {
		book := newReceipts(nil)
		if _, err := book.add(frame("20.5", false)); err != nil {
			t.Fatal(err)
		}
		book.resume(nil)
		if fresh, err := book.add(frame(reading, true)); fresh != want || err != nil {
			t.Errorf("%s after 20.5: new is %t (%v), want %t", reading, fresh, err, want)
		}
	}
}
