package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/dataplane"
)

// ownerRetry separates looks for an owner while a lease moves.
const ownerRetry = 100 * time.Millisecond

// parcel is an injection on its way to another member.
type parcel struct {
	RouteID, BindingID string
	Message            []byte
	Trusted            bool
}

// The reply is nil for a message that was delivered.
const callInject peer.Method[parcel, *wire.Error] = "inject"

// errNotOwner is the answer of a member that cannot take a parcel, and has sent nothing.
var errNotOwner = &peer.Error{Code: "not_owner", Message: "the destination's lease is moving"}

// courier gets an operator's message to its destination, through the member that holds it.
type courier struct {
	plane    *dataplane.Plane
	endpoint *peer.Endpoint
}

func (n *Node) openCourier(network peer.Network) error {
	endpoint, err := peer.NewEndpoint(network, "inject")
	if err != nil {
		return err
	}
	n.courier = courier{n.plane, endpoint}
	callInject.Handle(endpoint, n.courier.accept)
	n.onStop("stop taking injected messages", func() error { endpoint.Close(); return nil })
	return nil
}

// deliver returns nil once the message has been delivered.
func (c courier) deliver(ctx context.Context, i dataplane.Injection) *wire.Error {
	// unsent is why there has been no attempt yet.
	unsent := errors.New("the request ran out of time")
	refusal, err := backoff.Retry(ctx, func() (*wire.Error, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		err := c.plane.Inject(ctx, i)
		elsewhere, forward := errors.AsType[*dataplane.Elsewhere](err)
		if !forward {
			return explainInjection(err), nil
		}
		if elsewhere.Owner == "" {
			unsent = errors.New("the destination is exclusive, and no member holds its lease")
			return nil, unsent
		}
		refusal, err := callInject.Call(ctx, c.endpoint, elsewhere.Owner, parcel{i.RouteID, i.BindingID, dataplane.AppendMessage(nil, &i.Message), i.Trusted})
		switch {
		case errors.Is(err, peer.ErrNotSent), errors.Is(err, errNotOwner):
			unsent = fmt.Errorf("member %s holds the destination: %w", elsewhere.Owner, err)
			return nil, unsent
		case err != nil:
			return explainInjection(err), nil
		}
		return refusal, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(ownerRetry)))
	if err != nil {
		return &wire.Error{Code: wire.CodeUnavailable, Message: fmt.Sprintf("not sent: %v", unsent)}
	}
	return refusal
}

// accept never forwards again: the sender asks afresh who the owner is.
func (c courier) accept(ctx context.Context, _ string, p parcel) (*wire.Error, error) {
	m, err := dataplane.DecodeMessage(p.Message)
	if err != nil {
		return &wire.Error{Code: wire.CodeUnavailable, Message: err.Error()}, nil
	}
	err = c.plane.Inject(ctx, dataplane.Injection{RouteID: p.RouteID, BindingID: p.BindingID, Message: m, Trusted: p.Trusted})
	if _, moved := errors.AsType[*dataplane.Elsewhere](err); moved || errors.Is(err, dataplane.ErrPaused) {
		return nil, errNotOwner
	}
	return explainInjection(err), nil
}

var errStopped = &wire.Error{Code: wire.CodeUnavailable, Message: dataplane.ErrPaused.Error() + ": start it, or ask another member"}

func explainInjection(err error) *wire.Error {
	failure, failed := errors.AsType[*dataplane.Failure](err)
	switch {
	case err == nil:
		return nil
	case failed:
		return &wire.Error{Code: wire.CodeNotDelivered, Message: fmt.Sprintf("not delivered (%s, %s): %v", failure.Category, failure.Code, err)}
	case errors.Is(err, dataplane.ErrUnknownRoute), errors.Is(err, dataplane.ErrUnknownBinding):
		return &wire.Error{Code: wire.CodeNotFound, Message: err.Error()}
	case errors.Is(err, dataplane.ErrPaused):
		return errStopped
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer in %s; see whether its session is connected", wire.OperationTimeout)
	}
	return &wire.Error{Code: wire.CodeOutcomeUnknown, Message: fmt.Sprintf("the destination did not confirm the message, and may or may not have it: %v", err)}
}

// bridge implements api.Bridge.
type bridge struct{ *Node }

func (b bridge) Pause(ctx context.Context) error { return b.plane.Pause(ctx) }

func (b bridge) Resume() { b.plane.Resume() }

func (b bridge) Inject(ctx context.Context, i dataplane.Injection) error {
	if refusal := b.courier.deliver(ctx, i); refusal != nil {
		return refusal
	}
	return nil
}
