package rig

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"time"
)

// Envelope is the text around the letters and digits that the rig makes up for each payload.
// The zero value of Load.Sent makes a JSON object, and that of Load.Arrives means unchanged.
type Envelope struct{ Before, After string }

var jsonEnvelope = Envelope{`{"kind":"reading","data":"`, `"}`}

// label starts each payload, in hexadecimal.
type label struct {
	stream, route int
	number        uint64
	sentAt        time.Duration
}

const (
	probeNumber = 0
	labelBytes  = 2 + 2 + 8 + 8
	labelDigits = 2 * labelBytes
	// fillers is how many different texts can follow a label.
	fillers = 1 << 16
)

// payloads follows a label with random text that the label's hash picks, so
// that a change to either shows, and checking costs one comparison.
type payloads struct {
	sent, arrives Envelope
	seed          maphash.Seed
	text          []byte
	fillerSize    int
}

func newPayloads(load Load) (payloads, error) {
	p := payloads{sent: cmp.Or(load.Sent, jsonEnvelope), seed: maphash.MakeSeed()}
	p.arrives = cmp.Or(load.Arrives, p.sent)
	const leastFiller = 8
	overhead := len(p.sent.Before) + labelDigits + len(p.sent.After)
	if p.fillerSize = load.Size - overhead; p.fillerSize < leastFiller {
		return p, fmt.Errorf("a payload of %d bytes is too small to check: use at least %d", load.Size, overhead+leastFiller)
	}
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	p.text = make([]byte, fillers+p.fillerSize)
	for i := range p.text {
		p.text[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return p, nil
}

func (p *payloads) filler(digits []byte) []byte {
	return p.text[maphash.Bytes(p.seed, digits)%fillers:][:p.fillerSize]
}

func (p *payloads) append(out []byte, l label) []byte {
	var raw [labelBytes]byte
	binary.BigEndian.PutUint16(raw[0:], uint16(l.stream))
	binary.BigEndian.PutUint16(raw[2:], uint16(l.route))
	binary.BigEndian.PutUint64(raw[4:], l.number)
	binary.BigEndian.PutUint64(raw[12:], uint64(l.sentAt))
	out = hex.AppendEncode(append(out, p.sent.Before...), raw[:])
	out = append(out, p.filler(out[len(out)-labelDigits:])...)
	return append(out, p.sent.After...)
}

func (p *payloads) verify(payload []byte) (_ label, intact bool) {
	labelAt := len(p.arrives.Before)
	fillerAt := labelAt + labelDigits
	afterAt := fillerAt + p.fillerSize
	if len(payload) < afterAt || string(payload[:labelAt]) != p.arrives.Before || string(payload[afterAt:]) != p.arrives.After {
		return label{}, false
	}
	var raw [labelBytes]byte
	digits := payload[labelAt:fillerAt]
	if _, err := hex.Decode(raw[:], digits); err != nil || !bytes.Equal(payload[fillerAt:afterAt], p.filler(digits)) {
		return label{}, false
	}
	return label{
		stream: int(binary.BigEndian.Uint16(raw[0:])), route: int(binary.BigEndian.Uint16(raw[2:])),
		number: binary.BigEndian.Uint64(raw[4:]), sentAt: time.Duration(binary.BigEndian.Uint64(raw[12:])),
	}, true
}
