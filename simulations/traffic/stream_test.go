package traffic

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

func TestTallyCountsEachKindOfFault(t *testing.T) {
	stream := &Stream{accepted: []bool{true, true, true, true, false}}
	collector, start := new(Client), time.Now()
	for at, payload := range map[time.Duration]string{1: "0", 2: "2  ", 3: "2", 4: "junk", 9: "1"} {
		collector.received = append(collector.received, Received{&paho.Publish{Payload: []byte(payload)}, start.Add(at)})
	}
	want := Tally{Sent: 4, Delivered: 3, Lost: 1, Duplicates: 1, Reordered: 1, LongestPause: 7}
	if got := stream.Tally(collector); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
