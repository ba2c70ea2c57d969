package node

import (
	"context"
	"errors"

	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
)

// outbox is the replicated outbox as the data plane needs it.
type outbox struct{ queues *store.Outbox }

var _ dataplane.Outbox = outbox{}

func (o outbox) Append(ctx context.Context, queue string, limits dataplane.QueueLimits, records []dataplane.Record) (int, error) {
	converted := make([]store.Record, len(records))
	for i, r := range records {
		converted[i] = store.Record(r)
	}
	taken, err := o.queues.Append(ctx, queue, store.Limits(limits), converted)
	return taken, outboxError(err)
}

func (o outbox) Claim(ctx context.Context, queue string, token uint64) (dataplane.QueueClaim, error) {
	found, err := o.queues.Claim(ctx, queue, token)
	return dataplane.QueueClaim{Completed: found.Completed, Last: found.Last, Interrupted: found.Interrupted}, outboxError(err)
}

func (o outbox) Read(ctx context.Context, queue string, after uint64, maxRecords, maxBytes int) ([]dataplane.StoredRecord, error) {
	records, err := o.queues.Read(ctx, queue, after, maxRecords, maxBytes)
	converted := make([]dataplane.StoredRecord, len(records))
	for i, r := range records {
		converted[i] = dataplane.StoredRecord(r)
	}
	return converted, err
}

func (o outbox) Complete(ctx context.Context, queue string, token, through uint64, last bool) error {
	return outboxError(o.queues.Complete(ctx, queue, token, through, last))
}

func (o outbox) Backlogs() (backlogs []dataplane.Backlog) {
	for _, q := range o.queues.LocalBacklogs() {
		backlogs = append(backlogs, dataplane.Backlog{Queue: q.Name, Records: q.Depth(), Bytes: q.Bytes})
	}
	return backlogs
}

func outboxError(err error) error {
	switch {
	case errors.Is(err, store.ErrOutboxFull):
		return dataplane.ErrOutboxFull
	case errors.Is(err, store.ErrRecordTooLarge):
		return dataplane.ErrRecordTooLarge
	case errors.Is(err, store.ErrFenced):
		return dataplane.ErrFenced
	}
	return err
}
