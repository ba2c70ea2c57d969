package mllp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"

	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// A frame is startBlock, the message, endBlock and a carriage return.
const (
	startBlock = 0x0b
	endBlock   = 0x1c
)

// rejection is the reason in a negative ACK. It has no punctuation, since a sender may use any as a separator.
type rejection string

func (r rejection) Error() string { return string(r) }

const (
	errUnframed rejection = "an MLLP frame must start with byte 0x0B"
	errBadEnd   rejection = "an MLLP frame must end with bytes 0x1C 0x0D"
	errNested   rejection = "a second MLLP frame starts inside the message"
)

// awaitFrame reads up to a frame's start, past the padding that senders put between frames.
func awaitFrame(r *bufio.Reader) error {
	for {
		switch b, err := r.ReadByte(); {
		case err != nil || b == startBlock:
			return err
		case b != '\r' && b != '\n' && b != ' ' && b != '\t' && b != 0:
			return errUnframed
		}
	}
}

// readFrame reads the rest of a frame. With a rejection it returns the message's start, for the ACK to refer to.
func readFrame(r *bufio.Reader, limit int, claim *listener.Claim) (text []byte, fault error) {
	for ended := false; !ended; {
		part, err := r.ReadSlice(endBlock)
		if ended = err == nil; ended {
			part = part[:len(part)-1]
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		if room := limit - len(text); len(part) > room {
			part, fault = part[:room], rejection(fmt.Sprintf("the message is over the limit of %d bytes", limit))
		}
		if err := claim.Grow(len(part)); err != nil {
			return nil, err
		}
		text = append(text, part...)
	}
	switch b, err := r.ReadByte(); {
	case err != nil:
		return nil, err
	case b != '\r':
		return text, errBadEnd
	case bytes.IndexByte(text, startBlock) >= 0:
		return text, errNested
	}
	return text, fault
}
