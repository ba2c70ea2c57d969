package dataplane

import (
	"context"
	"time"
)

// DeadLetters is the store for messages that cannot be delivered.
type DeadLetters interface {
	// Add returns nil only once every letter is durable. After an error it is
	// called again with the same letters, so it must be idempotent by ID.
	Add(ctx context.Context, letters []DeadLetter) error
}

// DeadLetter is a message that could not be delivered, and why.
type DeadLetter struct {
	ID        string
	RouteID   string
	BindingID string
	// SessionID and SourceID name the session and the receiver that the message came from.
	SessionID     string
	SourceID      string
	CorrelationID string
	Subject       string
	Reason        string
	Category      string
	ErrorCode     string
	LastError     string
	FailedAt      time.Time
	Attempts      int
	// Message is the whole message; DecodeMessage reads it.
	Message []byte
	// PayloadSize is the size as received, and Truncated says that less was kept.
	PayloadSize int
	Truncated   bool
}
