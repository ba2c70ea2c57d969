package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
)

// When a queue is unbound mid-stream, a return overtakes the confirms of the messages that it took.
func TestReturnIsNotBlamedOnAnEarlierLookalike(t *testing.T) {
	sent := []amqp.Publishing{
		{MessageId: "other"}, {CorrelationId: "other"}, {ReplyTo: "other"}, {ContentType: "other"}, {Body: []byte("other")},
		{Headers: amqp.Table{"other": ""}}, {}, {Headers: amqp.Table{"h": "1"}}, {Headers: amqp.Table{"h": "1"}},
	}
	c := new(conn)
	for _, m := range sent {
		c.sent.PushBack(&publication{dispatch: new(dataplane.Dispatch), content: m})
	}
	c.onReturn(amqp.Return{Headers: amqp.Table{"h": "1", "added by the broker": int64(1)}})
	c.onReturn(amqp.Return{})
	for i, m := range sent {
		if blamed := c.sent.At(i).returned != nil; blamed != (i == 6 || i == 7) {
			t.Errorf("message %d, %+v: blamed is %v", i, m, blamed)
		}
	}
}
