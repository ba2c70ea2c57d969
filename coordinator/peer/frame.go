package peer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// MaxMessageBytes bounds one encoded request or reply.
const MaxMessageBytes = 32 << 20

const lengthBytes = 4

var msgpack = &codec.MsgpackHandle{WriteExt: true}

// requestBuffers are reused, because a request may carry megabytes of log entries.
var requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encodeFrame lays out a length, a header and a body.
func encodeFrame(header, body any) ([]byte, error) {
	return encodeFrameInto(new(bytes.Buffer), header, body)
}

func encodeFrameInto(frame *bytes.Buffer, header, body any) ([]byte, error) {
	frame.Reset()
	frame.Write(make([]byte, lengthBytes))
	encoder := codec.NewEncoder(frame, msgpack)
	for _, part := range []any{header, body} {
		if err := encoder.Encode(part); err != nil {
			return nil, err
		}
	}
	size := frame.Len() - lengthBytes
	if size > MaxMessageBytes {
		return nil, ErrTooLarge
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(size))
	return frame.Bytes(), nil
}

// readFrame returns a decoder for the header and then the body.
func readFrame(r io.Reader) (*codec.Decoder, error) {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > MaxMessageBytes {
		return nil, fmt.Errorf("%w: %d bytes", ErrTooLarge, size)
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(r, content); err != nil {
		return nil, err
	}
	return codec.NewDecoderBytes(content, msgpack), nil
}
