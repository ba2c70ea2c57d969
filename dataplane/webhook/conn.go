package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

const (
	// maxAnswer bounds an answer's headers, and how much of its body is read to keep the connection.
	maxAnswer = 256 << 10
	// bodyPatience is how long that body is waited for.
	bodyPatience  = time.Second
	maxRetryAfter = 10 * time.Minute
	deniedPause   = 2 * time.Second
)

type conn struct {
	endpoint *endpoint
	// client is a bare transport, which follows no redirect and keeps the URL out of its errors.
	client *http.Transport
	lost   chan error
	life   context.Context
	end    context.CancelFunc
	// denied is set when the credentials should be read again.
	denied atomic.Bool

	// sending is held by Send, for Close to wait on.
	sending sync.Mutex
	headers http.Header
}

func (c *conn) SendWindow() int { return c.endpoint.Concurrency }

// Send returns once the batch is answered, so that no message can pass an earlier one that was turned away.
func (c *conn) Send(batch []*dataplane.Dispatch) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.denied.Swap(false) {
		if headers, _, err := c.endpoint.security(); err == nil {
			c.headers = headers
		}
	}
	if len(batch) == 1 {
		c.sendInTurn(batch)
		return nil
	}
	byTopic := map[string][]*dataplane.Dispatch{}
	for _, d := range batch {
		byTopic[d.Message.Topic] = append(byTopic[d.Message.Topic], d)
	}
	var topics sync.WaitGroup
	for _, dispatches := range byTopic {
		topics.Go(func() { c.sendInTurn(dispatches) })
	}
	topics.Wait()
	return nil
}

func (c *conn) sendInTurn(dispatches []*dataplane.Dispatch) {
	var outage error
	for _, d := range dispatches {
		err := outage
		if err == nil {
			err = c.post(d)
		}
		if err != nil && c.life.Err() != nil {
			return
		}
		if _, ownFault := errors.AsType[*dataplane.Failure](err); !ownFault {
			outage = err
		}
		d.Done(err)
	}
}

func (c *conn) post(d *dataplane.Dispatch) error {
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return err
	}
	answer, err := c.client.RoundTrip(c.endpoint.request(ctx, d, c.headers))
	if err != nil {
		// As Busy, since a proxy with nothing behind it hangs up too, and that is no fault of the message.
		outage := &dataplane.Busy{Err: fmt.Errorf("send to %s: %w", c.endpoint.base.Host, markDenied(err))}
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || credentials.CertificateRefused(err) {
			select {
			case c.lost <- outage:
			default:
			}
		}
		return outage
	}
	defer answer.Body.Close()
	if answer.ContentLength != 0 {
		defer time.AfterFunc(bodyPatience, cancel).Stop()
		_, _ = io.CopyN(io.Discard, answer.Body, maxAnswer) // the status is the verdict
	}
	return c.judge(answer)
}

// judge quotes nothing of an answer but its code, since a server may echo credentials.
func (c *conn) judge(answer *http.Response) error {
	code := answer.StatusCode
	if code/100 == 2 {
		return nil
	}
	err := fmt.Errorf("%s answered %d %s", c.endpoint.base.Host, code, http.StatusText(code))
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		c.denied.Store(true)
		return &dataplane.Busy{RetryAfter: max(retryAfter(answer.Header), deniedPause), Err: fmt.Errorf("%w: %w", dataplane.ErrDenied, err)}
	case code == http.StatusRequestTimeout, code == http.StatusTooEarly, code == http.StatusTooManyRequests, code >= 500:
		return &dataplane.Busy{RetryAfter: retryAfter(answer.Header), Err: err}
	case code == http.StatusNotFound, code == http.StatusConflict:
		return dataplane.Refused(dataplane.CodeRefused, err)
	case code == http.StatusRequestEntityTooLarge:
		return dataplane.Rejected(dataplane.CodeTooLarge, err)
	case code/100 == 3:
		return dataplane.Rejected(dataplane.CodeInvalidAddress, fmt.Errorf("%w, and redirects are not followed: correct the url", err))
	default:
		return dataplane.Rejected(dataplane.CodeRefused, err)
	}
}

// retryAfter is zero when the server names no time in the future.
func retryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}

func (c *conn) Lost() <-chan error { return c.lost }

func (c *conn) Close(context.Context, dataplane.Farewell) {
	c.end()
	c.sending.Lock()
	defer c.sending.Unlock()
	c.client.CloseIdleConnections()
}

func (*conn) Subscribe(_ context.Context, subs []dataplane.Subscription) []error {
	return make([]error, len(subs))
}

func (*conn) Unsubscribe(context.Context, []string) error { return nil }
