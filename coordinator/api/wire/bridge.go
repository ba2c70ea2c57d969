package wire

import (
	"encoding/json"
	"errors"
	"time"
)

// OperationTimeout is how long a member works on a stop, an inject or a redrive.
const OperationTimeout = 30 * time.Second

// Bridge describes one member's data plane.
type Bridge struct {
	InstanceID string `json:"instance_id"`
	MemberID   string `json:"member_id"`
	Running    bool   `json:"running"`
	RouteCount int    `json:"route_count"`
}

// Done answers a call that has nothing to report but its success.
type Done struct {
	Status string `json:"status"`
}

// RouteList is the running config's routes.
type RouteList struct {
	Routes []ListedRoute `json:"routes"`
}

// ListedRoute is one route of a RouteList.
type ListedRoute struct {
	ID           string   `json:"id"`
	DeliveryMode string   `json:"delivery_mode"`
	DispatchMode string   `json:"dispatch_mode"`
	MaxInFlight  int      `json:"max_in_flight"`
	Bindings     []string `json:"bindings"`
}

// Inject is a message for a route to deliver.
type Inject struct {
	// ID is generated if nil.
	ID      *string `json:"id,omitempty"`
	Subject string  `json:"subject,omitempty"`
	// Topic is where the message is taken to have arrived; by default its subject.
	Topic   string                 `json:"topic,omitempty"`
	Payload []byte                 `json:"payload"`
	Headers map[string]HeaderValue `json:"headers,omitempty"`
}

// HeaderValue is text. In JSON it may also be a number or a boolean, kept as written.
type HeaderValue string

// UnmarshalJSON implements json.Unmarshaler.
func (v *HeaderValue) UnmarshalJSON(value []byte) error {
	switch value[0] {
	case '"':
		return json.Unmarshal(value, (*string)(v))
	case '{', '[', 'n':
		return errors.New("a header's value must be text, a number or a boolean")
	}
	*v = HeaderValue(value)
	return nil
}

// Injected says that an Inject was delivered.
type Injected struct {
	Status     string `json:"status"`
	EnvelopeID string `json:"envelope_id"`
	Warning    string `json:"warning,omitempty"`
}
