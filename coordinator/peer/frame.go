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

const (
	lengthBytes = 4
	// stepBytes is the most that the library allocates on the word of a length. It
	// decodes a longer value in steps of that size, and copies it all again at each.
	stepBytes = 256 << 10
)

var (
	msgpack = &codec.MsgpackHandle{WriteExt: true}
	// trusting allocates each value whole, so it is only for frames whose lengths are true.
	trusting = func() *codec.MsgpackHandle {
		handle := &codec.MsgpackHandle{WriteExt: true}
		handle.MaxInitLen = MaxMessageBytes
		return handle
	}()
)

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

// decoderFor first skims a large frame to see that it holds all that it claims.
func decoderFor(content []byte) *codec.Decoder {
	if len(content) > stepBytes {
		var header, body codec.Raw
		if skim := codec.NewDecoderBytes(content, msgpack); skim.Decode(&header) == nil && skim.Decode(&body) == nil {
			return codec.NewDecoderBytes(content, trusting)
		}
	}
	return codec.NewDecoderBytes(content, msgpack)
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
	return decoderFor(content), nil
}
