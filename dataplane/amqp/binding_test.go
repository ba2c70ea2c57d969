package amqp_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/planetest"
	"github.com/cohort-bridge/cohort/dataplane/transporttest"
)

// bound is a bridge, and a queue that it binds to an exchange.
type bound struct {
	*planetest.Bridge
	t        *testing.T
	node     node
	queue    queue
	exchange string
	returned chan client.Return
}

func (n node) bound(t *testing.T) bound {
	t.Parallel()
	bridge, _ := probed(t)
	q := n.queue(t, nil)
	return bound{bridge, t, n, q, rand.Text(), q.NotifyReturn(make(chan client.Return, 1))}
}

func (b bound) document(keys ...string) string {
	var topics []string
	for _, key := range keys {
		topics = append(topics, fmt.Sprintf("{topic: %q, options: {subscription: {exchange: %s, exchange_type: topic}}}", key, b.exchange))
	}
	return transporttest.Document(b.node.direct(from(b.queue)+", topics: ["+strings.Join(topics, ",")+"]"), transporttest.Side{}, "out", "")
}

// routes asks the broker, which returns a message that no queue takes before it confirms it.
func (b bound) routes(key string) bool {
	must(b.queue.PublishWithDeferredConfirm(b.exchange, key, true, false, client.Publishing{})).Wait()
	select {
	case <-b.returned:
		return false
	default:
		return true
	}
}

func (b bound) expectBound(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		if !b.routes(key) {
			b.t.Errorf("%s is not bound", key)
		}
	}
}

func (b bound) awaitUnbound(key string) {
	b.t.Helper()
	b.Await(key+" is unbound", func() bool { return !b.routes(key) })
}

var withoutAMQP = transporttest.Document(transporttest.Side{}, transporttest.Side{}, "out", "")

func (n node) testBindings(t *testing.T) {
	t.Run("follow a revert and a confirmation", func(t *testing.T) {
		b, odd := n.bound(t), `new "å" key`
		base := b.Serve(b.document("old"))
		b.Run(b.document(odd), dataplane.Trial)
		b.AwaitReady()
		b.expectBound("old", odd)
		b.Swap(base, dataplane.Final)
		b.awaitUnbound(odd)
		b.expectBound("old")
		b.Serve(b.document(odd))
		b.awaitUnbound("old")
		b.expectBound(odd)
	})
	t.Run("outlast a stop, and only ours go", func(t *testing.T) {
		b := n.bound(t)
		b.Serve(b.document("ours", "theirs"))
		must(0, b.queue.QueueBind(b.queue.name, "theirs", b.exchange, false, nil))
		b.Halt()
		b.expectBound("ours")
		b.Restart()
		b.Serve(withoutAMQP)
		b.AwaitForgotten(b.exchange)
		b.awaitUnbound("ours")
		if left := must(b.queue.QueueDeclarePassive(b.queue.name, true, false, false, false, nil)); left.Messages == 0 {
			t.Error("the queue has lost its message")
		}
		b.expectBound("theirs")
	})
	t.Run("of an exclusive session's trial go after a crash", func(t *testing.T) {
		b := n.bound(t)
		exclusive := strings.NewReplacer("transport: amqp091", "session_mode: exclusive, transport: amqp091").Replace
		b.Serve(exclusive(b.document("old")))
		b.Run(exclusive(b.document("new")), dataplane.Trial)
		b.AwaitReady()
		b.Restart()
		b.Serve(exclusive(b.document("old")))
		b.awaitUnbound("new")
		b.expectBound("old")
	})
	t.Run("pass to a renamed session", func(t *testing.T) {
		b := n.bound(t)
		b.Serve(b.document("key"))
		b.Serve(strings.NewReplacer("sessions: [{id: in,", "sessions: [{id: renamed,", "session_id: in,", "session_id: renamed,").Replace(b.document("key")))
		b.AwaitForgotten("amqp091 in ")
		b.expectBound("key")
		b.Serve(withoutAMQP)
		b.awaitUnbound("key")
	})
	t.Run("stay until another session has replaced them", func(t *testing.T) {
		b, o := n.bound(t), planetest.NewOwnership()
		b.Reopen(func(options *dataplane.Options) { options.MemberID, options.Ownership = "m", o })
		b.Serve(b.document("a.*", "dropped"))
		renamed := strings.NewReplacer("sessions: [{id: in,", "sessions: [{id: renamed, session_mode: exclusive,", "session_id: in,", "session_id: renamed,")
		o.Set(dataplane.Lease{Key: "amqp091 renamed", Holder: "other", Token: 1, Ailing: true})
		b.Run(renamed.Replace(b.document("a.#")), dataplane.Final)
		b.AwaitForgotten(`dropped\"","` + b.queue.name) // the old session's consumer, which is listed after its bindings
		b.expectBound("a.b")
		o.Set(dataplane.Lease{Key: "amqp091 renamed", Holder: "m", Token: 2})
		b.awaitUnbound("dropped")
		b.expectBound("a.b")
	})
	t.Run("are made at once for a queue that was lost during a stop", func(t *testing.T) {
		b := n.bound(t)
		b.Serve(b.document("key"))
		b.Restart()
		must(b.queue.QueueDelete(b.queue.name, false, false, false))
		b.Run(b.document("key"), dataplane.Final)
		b.Await("it is ready, or refused", func() bool { return b.Session("in").Ready || b.Session("in").LastError != "" })
		b.expectBound("key")
	})
	t.Run("are refused if the key cannot be sent", func(t *testing.T) {
		b := n.bound(t)
		if _, err := b.Build(b.document(strings.Repeat("k", 256))); err == nil || !strings.Contains(err.Error(), "255 bytes") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("are each member's own", func(t *testing.T) {
		b := n.bound(t)
		other, _ := probed(t)
		other.Reopen(func(o *dataplane.Options) { o.MemberID = "other" })
		b.Serve(b.document("key"))
		other.Serve(b.document("key"))
		other.Serve(withoutAMQP)
		other.AwaitForgotten(b.exchange)
		b.expectBound("key")
	})
	t.Run("of a removed member go", func(t *testing.T) {
		b, o := n.bound(t), planetest.NewOwnership()
		clustered := strings.Replace(b.document("key"), "id: conformance,", "id: conformance, deployment_mode: clustered,", 1)
		b.Reopen(func(options *dataplane.Options) { options.MemberID = "gone" })
		b.Serve(clustered)
		b.Reopen(func(options *dataplane.Options) {
			options.MemberID, options.DataDir, options.Ownership = "m", t.TempDir(), o
		})
		b.Serve(clustered)
		o.Set(dataplane.Lease{Key: "member gone", Holder: "m", Token: 1, Adopts: "gone", Departed: true})
		b.Await("its sessions are ended", func() bool { return len(o.Finished()) == 1 })
		b.expectBound("key")
		b.Serve(withoutAMQP)
		b.awaitUnbound("key")
	})
}
