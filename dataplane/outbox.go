package dataplane

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Outbox is the replicated store behind shared_outbox routes: named queues, each
// in order. Calls for different queues come concurrently, and may number a thousand.
type Outbox interface {
	// Append stores the records at the end of a queue, and returns how many of the
	// first it has taken, durably. It takes fewer only with an error: ErrOutboxFull
	// when a limit is in the way. It rides out elections and stores nothing twice in
	// doing so. A record whose ID the queue has seen lately counts as taken, and is not stored.
	// The records' bytes are not used once it has returned.
	Append(ctx context.Context, queue string, limits QueueLimits, records []Record) (taken int, err error)
	// Claim makes a token the only one that may complete the queue's records, and
	// returns once this member's copy is up to date. A lower token than the last gets ErrFenced.
	Claim(ctx context.Context, queue string, token uint64) (QueueClaim, error)
	// Read waits for records numbered above after, and returns at least one and
	// otherwise at most maxRecords and maxBytes. The caller may keep their bytes.
	Read(ctx context.Context, queue string, after uint64, maxRecords, maxBytes int) ([]StoredRecord, error)
	// Complete removes the records up to and including through. Last says that
	// the claimant has sent nothing beyond, and will not.
	Complete(ctx context.Context, queue string, token, through uint64, last bool) error
	// Backlogs lists the queues that hold records, from this member's copy, without waiting.
	Backlogs() []Backlog
}

// Errors of an Outbox.
var (
	ErrOutboxFull = errors.New("the outbox is full")
	// ErrRecordTooLarge is about the first record that Append did not take.
	ErrRecordTooLarge = errors.New("the message is too large for the outbox")
	ErrFenced         = errors.New("another member has claimed the outbox queue")
)

// QueueLimits travel with each append, so that every member applies the same.
type QueueLimits struct {
	// Depth bounds the queue's records; zero is no limit.
	Depth int
	// TotalBytes bounds all queues together.
	TotalBytes int64
	// Remember is how long an ID deduplicates; negative is for ever.
	Remember time.Duration
}

// Record is a message for an outbox.
type Record struct {
	// ID is empty unless the producer set one.
	ID   string
	Data []byte
}

// StoredRecord is a record read back. Numbers only grow, also across a queue's emptying.
type StoredRecord struct {
	Number uint64
	Data   []byte
}

// QueueClaim is where a queue stands for its new claimant.
type QueueClaim struct {
	// Completed is the number of the last record removed, and Last of the last stored.
	Completed, Last uint64
	// Interrupted is true when an earlier claimant did not say that it had finished.
	Interrupted bool
}

// Backlog is the size of one queue.
type Backlog struct {
	Queue   string
	Records uint64
	Bytes   uint64
}

const queueSeparator = " -> "

// QueueName names the queue of one binding of a route.
func QueueName(routeID, bindingID string) string { return routeID + queueSeparator + bindingID }

func splitQueueName(queue string) (routeID, bindingID string) {
	routeID, bindingID, _ = strings.Cut(queue, queueSeparator)
	return routeID, bindingID
}
