package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/eclipse/paho.golang/packets"
)

const (
	maxRemainingLength = 1<<28 - 1
	maxControlPacket   = 1 << 20
)

var errMalformed = errors.New("the broker sent a malformed packet")

// readHeader reads a packet's first byte and the length of the rest.
func readHeader(r *bufio.Reader) (kind byte, length int, err error) {
	if kind, err = r.ReadByte(); err != nil {
		return 0, 0, err
	}
	n, err := binary.ReadUvarint(r)
	if err == nil && n > maxRemainingLength {
		err = errMalformed
	}
	return kind, int(n), err
}

// readBody copies from the buffer where it can, since a clone need not be zeroed first.
func readBody(r *bufio.Reader, length int) ([]byte, error) {
	if length > r.Buffered() {
		body := make([]byte, length)
		_, err := io.ReadFull(r, body)
		return body, err
	}
	view, _ := r.Peek(length)
	_, err := r.Discard(length)
	return bytes.Clone(view), err
}

func (c *conn) readControl(length int, into packets.Packet) error {
	if c.endpoint.is311() {
		return readControl311(c.reader, length, into)
	}
	if length > maxControlPacket {
		return errMalformed
	}
	body, err := readBody(c.reader, length)
	if err != nil {
		return err
	}
	if err := into.Unpack(bytes.NewBuffer(body)); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// readAck reads the rest of a PUBACK, PUBREC, PUBREL or PUBCOMP.
func readAck(r *bufio.Reader, length int) (id uint16, reason byte, err error) {
	if length < 2 {
		return 0, 0, errMalformed
	}
	head, err := r.Peek(min(length, 3))
	if err != nil {
		return 0, 0, err
	}
	if id = binary.BigEndian.Uint16(head); length > 2 {
		reason = head[2]
	}
	_, err = r.Discard(length)
	return id, reason, err
}

func appendAck(b []byte, packetType byte, id uint16) []byte {
	kind := packetType << 4
	if packetType == packets.PUBREL {
		kind |= 2
	}
	return binary.BigEndian.AppendUint16(append(b, kind, 2), id)
}

func (c *conn) encode(p packets.Packet) ([]byte, error) {
	if c.endpoint.is311() {
		return encode311(p)
	}
	return encode5(p)
}

func encode5(p packets.Packet) ([]byte, error) {
	var b bytes.Buffer
	_, err := p.WriteTo(&b)
	return b.Bytes(), err
}
