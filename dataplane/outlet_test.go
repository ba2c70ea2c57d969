package dataplane

import (
	"errors"
	"testing"
	"time"
)

func sendThrough(o *outlet, timeout time.Duration) *Dispatch {
	d := &Dispatch{Message: new(Message), binding: &binding{timeout: timeout}}
	o.push(d)
	o.take(nil, nil, 10)
	return d
}

func TestOneSlowAnswerDoesNotKeepLaterMessages(t *testing.T) {
	o := new(outlet)
	slow := sendThrough(o, time.Hour)
	for range 10_000 {
		_, _ = o.answer(sendThrough(o, time.Hour), nil)
	}
	if kept := o.sent.Len(); kept > 100 {
		t.Errorf("%d messages are still in memory", kept)
	}
	if o.disconnected(nil, 0); o.queue.Len() != 1 || o.queue.Front() != slow {
		t.Errorf("%d messages would go again, want the unanswered one", o.queue.Len())
	}
}

func TestShortTimeoutCountsBehindALongOne(t *testing.T) {
	o := new(outlet)
	sendThrough(o, time.Hour)
	later := time.Now().Add(time.Minute)
	if err := o.overdue(later); err != nil {
		t.Fatal(err)
	}
	sendThrough(o, time.Second)
	if err := o.overdue(later); !errors.Is(err, errOverdue) {
		t.Errorf("got %v", err)
	}
}
