package dataplane_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

func TestStoredMessageFormat(t *testing.T) {
	m := dataplane.Message{
		ID: "i", Topic: "t", Subject: "s", Payload: []byte{0, 255}, ContentType: "c", ResponseTopic: "r", Correlation: []byte{9},
		Headers: []dataplane.Header{{Name: "k", Value: "1"}, {Name: "k", Value: "2"}},
		Expires: time.UnixMilli(5), QoS: 2, Retain: true, Text: true,
	}
	const stored = "\x01\x03\x02\x05\x01i\x01t\x01s\x01c\x01r\x01\x09\x02\x01k\x011\x01k\x012\x00\xff"
	if got := dataplane.AppendMessage(nil, &m); string(got) != stored {
		t.Errorf("encoded as %q", got)
	}
	if got, err := dataplane.DecodeMessage([]byte(stored)); err != nil || !reflect.DeepEqual(got, m) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
	for cut := range len(stored) - len(m.Payload) {
		if _, err := dataplane.DecodeMessage([]byte(stored[:cut])); err == nil {
			t.Errorf("accepted the first %d bytes", cut)
		}
	}
	if _, err := dataplane.DecodeMessage([]byte("\x02" + stored[1:])); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}
