package http

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// sender is one version of a sender's settings.
type sender struct {
	*SenderOptions
	at  place
	key *apiKey
}

func (e *sender) Traits() dataplane.Traits { return dataplane.Traits{Identity: e.at.String()} }

func (*sender) Subscriptions(*config.Receiver) ([]dataplane.Subscription, error) {
	return nil, errors.New("a sender cannot receive")
}

// Target takes any address, since every client gets every event.
func (*sender) Target(*config.Sender) (dataplane.Target, error) { return dataplane.Target{}, nil }

func (e *sender) Connect(_ context.Context, link dataplane.Link) (dataplane.Conn, error) {
	s, running := listener.Inherit[*stream](link)
	if !running {
		s = newStream()
	}
	s.use(e)
	if !running {
		var err error
		if s.unmount, err = e.at.mount(s); err != nil {
			return nil, err
		}
	}
	c := &senderConn{Tenure: listener.Tenure[*stream]{Service: s}, settings: e}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

type senderConn struct {
	listener.Tenure[*stream]
	settings *sender
	life     context.Context
	end      context.CancelFunc
	// sending is held by Send, for Close to wait on.
	sending sync.Mutex
}

var errNoClient = &dataplane.Busy{RetryAfter: 50 * time.Millisecond, Err: dataplane.ErrNoClient}

// chunkSize is about how much is written to a client at once, and so within one write_timeout.
const chunkSize = 256 << 10

func (c *senderConn) SendWindow() int { return c.settings.ClientBufferSize }

func (c *senderConn) Send(batch []*dataplane.Dispatch) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(batch) > 0 && c.life.Err() == nil {
		count, outcome := len(batch), error(errNoClient)
		if c.Service.hasClients() {
			next := encodeChunk(batch)
			if c.Service.publish(c.life, next) {
				count, outcome = next.events, nil
			} else if c.life.Err() != nil {
				break
			}
		}
		if outcome != nil && c.settings.AcceptLoss {
			outcome = dataplane.ErrDiscarded
		}
		for _, d := range batch[:count] {
			d.Done(outcome)
		}
		batch = batch[count:]
	}
	return nil
}

// encodeChunk encodes the start of a batch.
func encodeChunk(batch []*dataplane.Dispatch) *chunk {
	const usualEnvelope = 128
	c, size := new(chunk), 0
	for ; c.events < len(batch) && size < chunkSize; c.events++ {
		size += usualEnvelope + len(batch[c.events].Message.Payload)
	}
	c.text = make([]byte, 0, size)
	for _, d := range batch[:c.events] {
		c.text = appendEvent(c.text, d.Message)
	}
	return c
}

func (c *senderConn) Close(ctx context.Context, farewell dataplane.Farewell) {
	c.end()
	c.sending.Lock()
	defer c.sending.Unlock()
	c.Tenure.Close(ctx, farewell)
}

func (*senderConn) Subscribe(_ context.Context, subs []dataplane.Subscription) []error {
	return make([]error, len(subs))
}

func (*senderConn) Unsubscribe(context.Context, []string) error { return nil }
