package dataplane

import (
	"errors"
	"time"
)

// Causes that a transport wraps so that the runtime can act on them.
var (
	// ErrDenied means that the peer refused credentials, a certificate or a
	// subscription, or that we refused its certificate. It dooms a trial,
	// whether it ends a connection or answers a send.
	ErrDenied = errors.New("denied")
	// ErrTakenOver means that another client took this endpoint's identity.
	ErrTakenOver = errors.New("another client took over the session")
	// ErrPoisoned means that the peer hung up because of a message we sent.
	ErrPoisoned = errors.New("the peer hung up on a message")
	// ErrNoClient is the outage of a destination whose clients connect to us. Its
	// route stays ready, or a load balancer would keep those clients away for good.
	ErrNoClient = errors.New("no client is connected to this member")
)

// ErrDiscarded answers a send that the sender's own options say to throw away. The
// source is acked and the message counts as dropped, whatever the route's policy.
var ErrDiscarded error = &Failure{CategoryDiscarded, CodeDiscarded, errors.New("the sender discarded the message, as its options allow")}

// Reasons for declining an arrival.
var (
	ErrNoRoom   = errors.New("the memory budget is used up")
	ErrStopping = errors.New("the session is stopping")
)

// Categories of dead letters.
const (
	CategoryRejected  = "rejected"
	CategoryExhausted = "retries_exhausted"
	CategoryExpired   = "expired"
	CategoryFiltered  = "filtered"
	// CategoryLooped and CategoryDiscarded messages are dropped, and never dead-lettered.
	CategoryLooped    = "looped"
	CategoryDiscarded = "discarded"
	CategoryUnrouted  = "unrouted"
)

// Error codes of dead letters.
const (
	CodeInvalidAddress = "INVALID_ADDRESS"
	CodeInvalidPayload = "INVALID_PAYLOAD"
	CodeTooLarge       = "PAYLOAD_TOO_LARGE"
	CodeForbidden      = "FORBIDDEN"
	CodeUnsupported    = "NOT_SUPPORTED"
	CodeRefused        = "REFUSED"
	CodePoison         = "POISON_MESSAGE"
	CodeExpired        = "MESSAGE_EXPIRED"
	CodePanic          = "PROCESSOR_PANIC"
	CodeFiltered       = "FILTERED"
	CodeNoBinding      = "NO_BINDING"
	CodeLoop           = "LOOP"
	CodeDiscarded      = "DISCARDED"
	CodeNoRoute        = "NO_ROUTE"
)

// Failure is a fault of one message. Any other error from a send is an outage:
// the message waits and no attempt is spent.
type Failure struct {
	Category string
	Code     string
	Err      error
}

// Rejected reports a message that would fail again.
func Rejected(code string, err error) error {
	return &Failure{Category: CategoryRejected, Code: code, Err: err}
}

// Refused reports a message that may pass another time. It is retried within the route's policy.
func Refused(code string, err error) error {
	return &Failure{Category: CategoryExhausted, Code: code, Err: err}
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

func (f *Failure) retryable() bool { return f.Category == CategoryExhausted }

// intended reports whether the route did as it was told, so that nothing is wrong.
func (f *Failure) intended() bool {
	return f.Category == CategoryFiltered || f.Category == CategoryLooped || f.Category == CategoryDiscarded
}

// reason is the short, fixed text that goes with the category.
func (f *Failure) reason() string {
	switch f.Category {
	case CategoryExhausted:
		return "the destination kept refusing the message"
	case CategoryExpired:
		return "the message expired before delivery"
	case CategoryFiltered:
		return "a processor filtered the message out"
	case CategoryUnrouted:
		return "no route takes the message"
	default:
		return "the message cannot be delivered"
	}
}

// Busy is an outage that the destination itself reported, as an answer or by hanging up.
// RetryAfter may be zero.
type Busy struct {
	RetryAfter time.Duration
	Err        error
}

func (b *Busy) Error() string { return b.Err.Error() }
func (b *Busy) Unwrap() error { return b.Err }

var (
	failExpired   = &Failure{CategoryExpired, CodeExpired, errors.New("message expired")}
	failFiltered  = &Failure{CategoryFiltered, CodeFiltered, ErrFiltered}
	failLooped    = &Failure{CategoryLooped, CodeLoop, errors.New("the message has been here before")}
	failNoBinding = &Failure{CategoryRejected, CodeNoBinding, errors.New("the resolver has no binding for the message")}
	failNoRoute   = &Failure{CategoryUnrouted, CodeNoRoute, errors.New("no route takes this topic")}
)
