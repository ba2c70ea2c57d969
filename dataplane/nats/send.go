package nats

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cohort-bridge/cohort/dataplane"
)

const headerContentType = "Content-Type"

// publication is a dispatch that awaits its stream's answer.
type publication struct {
	dispatch *dataplane.Dispatch
	answer   jetstream.PubAckFuture
}

func (c *conn) SendWindow() int { return sendWindow }

func (c *conn) Send(batch []*dataplane.Dispatch) error {
	for _, d := range batch {
		m, err := encode(d)
		if err != nil {
			d.Done(dataplane.Rejected(dataplane.CodeInvalidPayload, err))
			continue
		}
		// The library's own retries would reorder.
		answer, err := c.streams.PublishMsgAsync(m, jetstream.WithRetryAttempts(0))
		switch {
		case errors.Is(err, nats.ErrMaxPayload):
			d.Done(dataplane.Rejected(dataplane.CodeTooLarge, fmt.Errorf("the server takes at most %d bytes", c.client.MaxPayload())))
		case err != nil:
			return err
		default:
			c.published <- publication{d, answer}
		}
	}
	return nil
}

// isServers reports whether a header would give the server orders, such as to purge a stream.
func isServers(name string) bool { return len(name) >= 5 && strings.EqualFold(name[:5], "Nats-") }

func encode(d *dataplane.Dispatch) (*nats.Msg, error) {
	m := nats.NewMsg(d.Address)
	m.Data = d.Message.Payload
	for _, h := range d.Message.Headers {
		badName := h.Name == "" || strings.ContainsFunc(h.Name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
		if badName || strings.ContainsAny(h.Value, "\r\n") {
			return nil, fmt.Errorf("header %.64q cannot be sent over NATS", h.Name)
		}
		if !isServers(h.Name) {
			m.Header.Add(h.Name, h.Value)
		}
	}
	if d.Message.ContentType != "" {
		m.Header.Set(headerContentType, d.Message.ContentType)
	}
	if id := d.Message.ID; id != "" {
		// A stream discards a repeated id whatever its subject, which would undo a fan-out.
		m.Header.Set(jetstream.MsgIDHeader, url.PathEscape(id)+idSeparator+d.Address)
	}
	if trail := d.AppendTrail(nil); len(trail) > 0 {
		m.Header.Set(dataplane.HeaderTrail, string(trail))
	}
	return m, nil
}

const idSeparator = "/"

func (c *conn) collectAnswers() {
	for {
		select {
		case <-c.life.Done():
			return
		case p := <-c.published:
			select {
			case <-c.life.Done():
				return
			case <-p.answer.Ok():
				p.dispatch.Done(nil)
			case err := <-p.answer.Err():
				p.dispatch.Done(c.classify(p.dispatch.Address, err))
			}
		}
	}
}

// classify tells a message that is at fault from a server that is.
func (c *conn) classify(subject string, err error) error {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.Code == http.StatusBadRequest {
		return dataplane.Rejected(dataplane.CodeRefused, err)
	}
	if !errors.Is(err, jetstream.ErrNoStreamResponse) {
		return err
	}
	// Nobody answers either while a stream elects a leader, or when no stream takes the subject.
	ctx, cancel := context.WithTimeout(c.life, c.endpoint.Session.ConnectTimeout)
	defer cancel()
	if _, lookup := c.streams.StreamNameBySubject(ctx, subject); errors.Is(lookup, jetstream.ErrStreamNotFound) {
		return dataplane.Rejected(dataplane.CodeInvalidAddress, fmt.Errorf("no stream takes subject %q", subject))
	}
	return err
}
