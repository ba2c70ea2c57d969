package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

const (
	// claimTTL outlasts a redrive, with room for its deletes and for clocks that differ.
	claimTTL = 2 * wire.OperationTimeout
	// redriveBytes bounds the messages that one request has in memory.
	redriveBytes = 2 * messages.MaxMessageBytes

	headerCausationID = dataplane.ReservedPrefix + "causation-id"
)

// supersededHeaders would make a redrive look like a repeat, or are written afresh.
var supersededHeaders = []string{dataplane.HeaderMessageID, headerCausationID, dataplane.ReservedPrefix + "dedup-id", dataplane.HeaderPossibleDuplicate}

var (
	errEntryGone  = &wire.Error{Code: wire.CodeGone, Message: "entry already redriven or concurrently deleted"}
	errEntryTaken = &wire.Error{Code: wire.CodeBusy, Message: fmt.Sprintf("entry is being redriven by another request, whose claim lasts %s at most", claimTTL)}
)

// Redrive claims entries, sends them, and only then deletes them.
func (b bridge) Redrive(ctx context.Context, request wire.Redrive) (result wire.Redriven, _ error) {
	if b.plane.Status().Paused {
		return result, errStopped
	}
	// What was sent must be recorded even if the caller has gone.
	recording := context.WithoutCancel(ctx)
	ctx, cancel := context.WithTimeout(ctx, wire.OperationTimeout)
	defer cancel()
	claim, err := b.store.Claim(recording, request.IDs, claimTTL)
	if err != nil {
		return result, api.StoreRefusal(err)
	}
	refusals := b.resend(ctx, claim, request)

	var delivered, kept []string
	for i, id := range request.IDs {
		if refusals[i] == nil {
			delivered = append(delivered, id)
		} else if claim.Outcomes[i] == messages.Claimed {
			kept = append(kept, id)
		}
	}
	var undeleted *wire.Error
	if _, err := b.store.Delete(recording, delivered); err != nil {
		undeleted = &wire.Error{Code: wire.CodeNotDeleted, Message: fmt.Sprintf("delivered, but the entry may remain; delete it, since a redrive would repeat it: %v", err)}
	}
	_ = claim.Release(recording, kept) // Failing that, the claim lapses.

	for i, id := range request.IDs {
		if refusal := cmp.Or(refusals[i], undeleted); refusal != nil {
			result.Errors = append(result.Errors, wire.RedriveError{ID: id, Error: refusal.Message, Code: refusal.Code})
		}
	}
	result.Failed = len(result.Errors)
	result.Redriven = len(request.IDs) - result.Failed
	return result, nil
}

// resend returns, for each id, nil or why it was not delivered. The entries of
// one topic go in the order asked, and hold up no others.
func (b bridge) resend(ctx context.Context, claim store.Claim, request wire.Redrive) []*wire.Error {
	type stream struct{ route, binding, topic string }
	var (
		refusals = make([]*wire.Error, len(request.IDs))
		last     = map[stream]chan struct{}{}
		memory   = semaphore.NewWeighted(redriveBytes)
		sending  sync.WaitGroup
	)
	for i, id := range request.IDs {
		if claim.Outcomes[i] == messages.Taken {
			refusals[i] = errEntryTaken
			continue
		}
		entry, err := claim.Get(id)
		if claim.Outcomes[i] == messages.Missing || errors.Is(err, store.ErrNotFound) {
			refusals[i] = errEntryGone
			continue
		}
		var injection dataplane.Injection
		if err == nil {
			injection, err = reissue(entry, request, b.running.Load())
		}
		if err != nil {
			refusals[i] = &wire.Error{Code: wire.CodeInvalid, Message: err.Error()}
			continue
		}
		size := int64(len(entry.Message))
		_ = memory.Acquire(context.WithoutCancel(ctx), size) // Those that hold it end with ctx.
		key := stream{injection.RouteID, injection.BindingID, injection.Message.Topic}
		previous, done := last[key], make(chan struct{})
		last[key] = done
		sending.Go(func() {
			defer close(done)
			defer memory.Release(size)
			if previous != nil {
				<-previous
			}
			if refusals[i] = b.courier.deliver(ctx, injection); refusals[i] != nil && refusals[i].Code == wire.CodeNotFound {
				refusals[i].Message = dataplane.ErrUnknownBinding.Error()
			}
		})
	}
	sending.Wait()
	return refusals
}

// reissue makes a new message of a dead letter.
func reissue(entry store.Entry, request wire.Redrive, running *config.Config) (dataplane.Injection, error) {
	i := dataplane.Injection{RouteID: cmp.Or(request.RouteID, entry.RouteID), BindingID: request.BindingID, Trusted: true}
	if i.RouteID == entry.RouteID {
		i.BindingID = cmp.Or(i.BindingID, entry.BindingID)
	}
	switch {
	case entry.Truncated:
		return i, fmt.Errorf("only the start of this payload of %d bytes was kept, so it cannot be redriven", entry.PayloadSize)
	case i.RouteID == "":
		return i, errors.New("no route took this message: name one to redrive it through")
	}
	m, err := dataplane.DecodeMessage(entry.Message)
	if err != nil {
		return i, err
	}
	// Another route has its own processors.
	m.Processed = m.Processed && i.RouteID == entry.RouteID
	// An entry has the headers that arrived, and a redrive must let through no more of them than the route does.
	admitted := m.Processed || slices.ContainsFunc(running.Routes, func(r config.Route) bool { return r.ID == i.RouteID && r.TrustBridgeHeaders })
	m.Headers = append(slices.DeleteFunc(m.Headers, func(h dataplane.Header) bool {
		name := strings.ToLower(h.Name)
		return slices.Contains(supersededHeaders, name) || !admitted && strings.HasPrefix(name, dataplane.ReservedPrefix) && name != dataplane.HeaderTrail
	}), dataplane.Header{Name: headerCausationID, Value: cmp.Or(m.ID, entry.ID)})
	m.ID = rand.Text()
	if m.Expires.Before(time.Now()) {
		m.Expires = time.Time{}
	}
	i.Message = m
	return i, nil
}
