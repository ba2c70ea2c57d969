package mqtt

import (
	"fmt"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

// Reason codes, from section 2.4 of the MQTT 5 specification.
const (
	reasonFailure          = 0x80
	reasonMalformed        = 0x81
	reasonProtocolError    = 0x82
	reasonImplementation   = 0x83
	reasonBadVersion       = 0x84
	reasonBadClientID      = 0x85
	reasonBadCredentials   = 0x86
	reasonNotAuthorized    = 0x87
	reasonUnavailable      = 0x88
	reasonServerBusy       = 0x89
	reasonBanned           = 0x8A
	reasonBadAuthMethod    = 0x8C
	reasonTakenOver        = 0x8E
	reasonBadTopic         = 0x90
	reasonPacketIDInUse    = 0x91
	reasonPacketTooLarge   = 0x95
	reasonQuotaExceeded    = 0x97
	reasonBadPayloadFormat = 0x99
	reasonNoRetain         = 0x9A
	reasonNoSuchQoS        = 0x9B
)

var reasonNames = map[byte]string{
	0x00: "normal", reasonFailure: "unspecified error", reasonMalformed: "malformed packet",
	reasonProtocolError: "protocol error", reasonImplementation: "implementation specific error", reasonBadVersion: "unsupported protocol version",
	reasonBadClientID: "client id not valid", reasonBadCredentials: "bad user name or password",
	reasonNotAuthorized: "not authorized", reasonUnavailable: "server unavailable", reasonServerBusy: "server busy",
	reasonBanned: "banned", 0x8B: "server shutting down", reasonBadAuthMethod: "bad authentication method",
	0x8D: "keep alive timeout", reasonTakenOver: "session taken over", 0x8F: "topic filter invalid",
	reasonBadTopic: "topic name invalid", reasonPacketIDInUse: "packet identifier in use",
	0x92: "packet identifier not found", 0x93: "receive maximum exceeded", reasonPacketTooLarge: "packet too large",
	0x96: "message rate too high", reasonQuotaExceeded: "quota exceeded", 0x98: "administrative action",
	reasonBadPayloadFormat: "payload format invalid", reasonNoRetain: "retain not supported",
	reasonNoSuchQoS: "QoS not supported", 0x9C: "use another server", 0x9D: "server moved",
	0x9E: "shared subscriptions not supported", 0x9F: "connection rate exceeded", 0xA0: "maximum connect time",
	0xA1: "subscription identifiers not supported", 0xA2: "wildcard subscriptions not supported",
}

func describe(code byte) string {
	if name, known := reasonNames[code]; known {
		return fmt.Sprintf("%s (0x%02X)", name, code)
	}
	return fmt.Sprintf("reason 0x%02X", code)
}

func deniesClient(code byte) bool {
	switch code {
	case reasonBadClientID, reasonBadCredentials, reasonNotAuthorized, reasonBanned, reasonBadAuthMethod,
		reasonBadVersion, reasonBadTopic, reasonNoRetain, reasonNoSuchQoS: // the last three are about the will
		return true
	}
	return false
}

// publishError tells a message that is at fault from a broker that is.
func publishError(code byte, throttle time.Duration) error {
	if code < reasonFailure {
		return nil
	}
	err := fmt.Errorf("the broker refused the publish: %s", describe(code))
	switch code {
	case reasonQuotaExceeded, reasonPacketIDInUse, reasonServerBusy:
		return &dataplane.Busy{RetryAfter: throttle, Err: err}
	case reasonNotAuthorized:
		return dataplane.Rejected(dataplane.CodeForbidden, err)
	case reasonBadTopic:
		return dataplane.Rejected(dataplane.CodeInvalidAddress, err)
	case reasonBadPayloadFormat:
		return dataplane.Rejected(dataplane.CodeInvalidPayload, err)
	case reasonPacketTooLarge:
		return dataplane.Rejected(dataplane.CodeTooLarge, err)
	default:
		return dataplane.Refused(dataplane.CodeRefused, err)
	}
}

func disconnectError(code byte) error {
	switch code {
	case reasonTakenOver:
		return dataplane.ErrTakenOver
	case reasonMalformed, reasonBadTopic, reasonPacketTooLarge, reasonBadPayloadFormat, reasonNoRetain, reasonNoSuchQoS:
		return fmt.Errorf("%w: %s", dataplane.ErrPoisoned, describe(code))
	case 0, reasonFailure, reasonProtocolError, reasonImplementation, reasonNotAuthorized:
		return fmt.Errorf("the broker disconnected: %s", describe(code)) // a message may or may not be the cause
	default:
		return &dataplane.Busy{Err: fmt.Errorf("the broker disconnected: %s", describe(code))}
	}
}
