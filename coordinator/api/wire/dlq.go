package wire

import "time"

// Limits of the DLQ's calls.
const (
	MaxPageEntries = 1000
	MaxDeleteIDs   = 1000
	MaxRedriveIDs  = 100
)

// DeadLetterFilter selects dead letters. An empty field selects all.
type DeadLetterFilter struct {
	RouteID  string `json:"route_id,omitempty"`
	Category string `json:"category,omitempty"`
	// Since is inclusive and Before is exclusive; both are RFC 3339.
	Since  string `json:"since,omitempty"`
	Before string `json:"before,omitempty"`
}

// Parameters returns the filter's fields by their names in a query.
func (f *DeadLetterFilter) Parameters() map[string]*string {
	return map[string]*string{"route_id": &f.RouteID, "category": &f.Category, "since": &f.Since, "before": &f.Before}
}

// DeadLetterSummary counts dead letters. The count is exact, so it is never capped.
type DeadLetterSummary struct {
	Configured  bool  `json:"configured"`
	Count       int64 `json:"count"`
	CountCapped bool  `json:"count_capped"`
}

// DeadLetter describes a message that could not be delivered.
type DeadLetter struct {
	ID            string    `json:"id"`
	RouteID       string    `json:"route_id"`
	BindingID     string    `json:"binding_id"`
	SessionID     string    `json:"session_id"`
	SourceID      string    `json:"source_id"`
	CorrelationID string    `json:"correlation_id"`
	Subject       string    `json:"subject"`
	Reason        string    `json:"reason"`
	Category      string    `json:"category"`
	ErrorCode     string    `json:"error_code"`
	LastError     string    `json:"last_error"`
	FailedAt      time.Time `json:"failed_at"`
	Attempts      int       `json:"attempts"`
	// PayloadSize is the size as received, and Truncated says that less was kept.
	PayloadSize int64 `json:"payload_size"`
	Truncated   bool  `json:"truncated"`
}

// DeadLetterPage is a run of dead letters, oldest first.
type DeadLetterPage struct {
	Messages []DeadLetter `json:"messages"`
	Limit    int          `json:"limit"`
	Offset   int          `json:"offset"`
	HasMore  bool         `json:"has_more"`
	// Next is the cursor of the following page.
	Next string `json:"next,omitempty"`
}

// DeadLetterDetail is a dead letter with its message.
type DeadLetterDetail struct {
	DeadLetter
	EnvelopeID      string    `json:"envelope_id,omitempty"`
	Topic           string    `json:"topic"`
	Headers         []Header  `json:"headers"`
	ContentType     string    `json:"content_type,omitempty"`
	ResponseTopic   string    `json:"response_topic,omitempty"`
	CorrelationData []byte    `json:"correlation_data,omitempty"`
	Retain          bool      `json:"retain"`
	ExpiresAt       time.Time `json:"expires_at,omitzero"`
	Payload         []byte    `json:"payload"`
}

// Header is one of a message's headers, which keep their order and may repeat.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Delete asks for entries to be deleted.
type Delete struct {
	IDs []string `json:"ids"`
}

// DeleteByFilter asks for the oldest Limit matching entries to be deleted, or with 0 for all.
type DeleteByFilter struct {
	DeadLetterFilter
	Limit            int  `json:"limit,omitempty"`
	ConfirmDeleteAll bool `json:"confirm_delete_all,omitempty"`
}

// Deleted answers a Delete or a DeleteByFilter.
type Deleted struct {
	Deleted int `json:"deleted"`
}

// Purge asks for every entry to be deleted.
type Purge struct {
	ConfirmPurgeAll bool `json:"confirm_purge_all"`
}

// Purged answers a Purge.
type Purged struct {
	Purged int `json:"purged"`
}

// Redrive asks for entries to be delivered and then deleted.
type Redrive struct {
	IDs []string `json:"ids"`
	// RouteID and BindingID, if set, replace those of each entry. With a RouteID
	// alone, that route picks the binding.
	RouteID   string `json:"route_id,omitempty"`
	BindingID string `json:"binding_id,omitempty"`
}

// Redriven answers a Redrive.
type Redriven struct {
	Redriven int            `json:"redriven"`
	Failed   int            `json:"failed"`
	Errors   []RedriveError `json:"errors,omitempty"`
}

// RedriveError says why one entry was not redriven.
type RedriveError struct {
	ID    string `json:"id"`
	Error string `json:"error"`
	Code  Code   `json:"code,omitempty"`
}
