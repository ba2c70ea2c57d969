package peer

import (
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
var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// encodeFrame lays out a length, a header and a body.
func encodeFrame(header, body any) ([]byte, error) {
	return encodeFrameInto(new([]byte), header, body)
}

func encodeFrameInto(frame *[]byte, header, body any) ([]byte, error) {
	const roomForLength = "..." // encodes as lengthBytes
	encoder := codec.NewEncoderBytes(frame, msgpack)
	for _, part := range []any{roomForLength, header, body} {
		if err := encoder.Encode(part); err != nil {
			return nil, err
		}
	}
	size := len(*frame) - lengthBytes
	if size > MaxMessageBytes {
		return nil, ErrTooLarge
	}
	binary.BigEndian.PutUint32(*frame, uint32(size))
	return *frame, nil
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
