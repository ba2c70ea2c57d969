package proxy

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/eclipse/paho.golang/packets"
)

func readPacket(r *bufio.Reader) ([]byte, error) {
	kind, err := r.ReadByte()
	if err != nil {
		return nil, err
	}
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	head := binary.AppendUvarint([]byte{kind}, length)
	packet := append(head, make([]byte, length)...)
	_, err = io.ReadFull(r, packet[len(head):])
	return packet, err
}

// inspect counts a packet, and reports whether it may pass.
func (p *Proxy) inspect(packet []byte, fromClient bool, faults Faults) bool {
	switch packet[0] >> 4 {
	case packets.CONNECT:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.connects[clientID(packet)]++
	case packets.PUBACK:
		return fromClient || !faults.DropAcks
	case packets.SUBSCRIBE:
		return !faults.DropSubscribes
	case packets.PUBLISH:
		if fromClient && faults.DropPublishes {
			p.swallowed.Add(1)
			return false
		}
	}
	return true
}

// clientID reads a CONNECT of MQTT 3.1.1 or 5.
func clientID(packet []byte) string {
	const versionAt, fixedPart = 6, 10
	_, n := binary.Uvarint(packet[1:])
	body := packet[1+n:]
	rest := body[fixedPart:]
	if body[versionAt] == 5 {
		properties, n := binary.Uvarint(rest)
		rest = rest[n+int(properties):]
	}
	return string(rest[2 : 2+binary.BigEndian.Uint16(rest)])
}
