package mllp

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"strconv"
	"time"
)

// An ACK's control id is a connection's random prefix and a count in base 36, within the standard's 20 characters.
const (
	idPrefixSize = 12
	firstID      = 36 * 36 * 36 * 36 * 36 * 36 * 36
)

// acknowledger writes one connection's ACKs, with no allocation for most.
type acknowledger struct {
	frame    []byte
	idPrefix string
	count    uint64
	// stamp is the text of second.
	second int64
	stamp  string
}

// ackCode tells of the commit when a sender asks for that, in enhanced mode.
func ackCode(asked string, fault rejection) string {
	switch {
	case fault == "" && (asked == "AL" || asked == "SU"):
		return "CA"
	case fault == "":
		return "AA"
	case asked == "AL" || asked == "ER":
		return "CR"
	default:
		return "AR"
	}
}

// acknowledge gives the frame that accepts a message or, with a fault, rejects it. The next call overwrites it.
func (a *acknowledger) acknowledge(h *header, fault rejection, now time.Time) []byte {
	if a.count++; a.idPrefix == "" {
		a.idPrefix = rand.Text()[:idPrefixSize]
	}
	if now.Unix() != a.second {
		a.second, a.stamp = now.Unix(), now.Format("20060102150405-0700")
	}
	separator, component := h[fieldSeparator][0], h[encodingCharacters][0]
	b := append(a.frame[:0], startBlock)
	b = appendFields(append(b, "MSH"...), separator, h[encodingCharacters],
		h[receivingApplication], h[receivingFacility], h[sendingApplication], h[sendingFacility], a.stamp, "", "ACK")
	if _, event := h.kind(); event != "" {
		b = appendFields(b, component, event, "ACK")
	}
	b = strconv.AppendUint(appendFields(b, separator, a.idPrefix), firstID+a.count, 36)
	b = appendFields(b, separator, cmp.Or(h[processingID], "P"), cmp.Or(h[version], "2.5"))
	if h[characterSet] != "" {
		b = appendFields(b, separator, "", "", "", "", "", h[characterSet])
	}
	b = appendFields(append(b, "\rMSA"...), separator, ackCode(h[acceptAckType], fault), h[controlID], string(fault))
	a.frame = append(bytes.TrimRight(b, h[fieldSeparator]), '\r', endBlock, '\r')
	return a.frame
}

func appendFields(b []byte, separator byte, fields ...string) []byte {
	for _, field := range fields {
		b = append(append(b, separator), field...)
	}
	return b
}
