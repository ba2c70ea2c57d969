package peer

import (
	"bytes"
	"runtime"
	"testing"
)

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestDecodingCostsInProportionToTheFrame(t *testing.T) {
	payload := bytes.Repeat([]byte{7}, 8<<20)
	sound, err := encodeFrame(nil, everything{Bytes: payload})
	check(t, err)
	lying := framed(append([]byte("\xc0\x81\xa6Nested\xdd\x01\xff\xff\xff"), payload...))
	for name, frame := range map[string][]byte{"sound": sound, "lying": lying} {
		var header *Error
		var body everything
		spent := allocatedBy(func() {
			decoder := decoderOf(frame)
			check(t, decoder.Decode(&header))
			err = decoder.Decode(&body)
		})
		if isSound := err == nil && bytes.Equal(body.Bytes, payload); isSound != (name == "sound") || spent > 4*uint64(len(frame)) {
			t.Errorf("a %s frame of %d bytes cost %d: %v", name, len(frame), spent, err)
		}
	}
}
