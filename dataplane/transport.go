package dataplane

import (
	"context"
	"crypto/tls"
	"hash/crc32"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Transport is a protocol plugin. It only speaks its protocol: reconnects,
// retries, order, draining, metrics and convergence belong to the runtime.
type Transport struct {
	Schema config.TransportSchema
	// Build checks the settings and prepares an endpoint. It may read files but
	// touches no network and holds nothing that needs closing.
	Build func(Spec) (Endpoint, error)
}

// Spec is the config entry that an endpoint is built from: a session, or, for
// a transport that has none, one receiver or one sender.
type Spec struct {
	BridgeID, MemberID string
	// Clustered says that other members run the same config.
	Clustered bool
	// TransportAddr is where this member's HTTP transport listens, and CredentialsDir where credentials_uri files are.
	TransportAddr, CredentialsDir string
	// TransportTLS is nil when that listener is not encrypted.
	TransportTLS *tls.Config

	Session  *config.Session
	Receiver *config.Receiver
	Sender   *config.Sender
}

// Endpoint is a way to reach one peer.
type Endpoint interface {
	Traits() Traits
	// Subscriptions lists what a receiver takes from this endpoint.
	Subscriptions(*config.Receiver) ([]Subscription, error)
	// Target says how a sender delivers to this endpoint.
	Target(*config.Sender) (Target, error)
	// Connect makes one attempt. The context covers only that attempt.
	Connect(context.Context, Link) (Conn, error)
}

// Traits are the facts about an endpoint that the runtime acts on.
type Traits struct {
	// Identity names what the endpoint occupies at its peer, such as a broker
	// and a client id. Endpoints with one identity never run at once, and each
	// inherits the messages and subscriptions of the last. It holds no secret.
	// When it is empty, the config entry's id is the identity.
	Identity string
	// Claim is the part of Identity that does not depend on how the peer is
	// addressed. Endpoints with one claim may turn out to evict each other.
	Claim string
	// Place names the space of topics that the endpoint reads and writes, such as
	// a broker, for loop protection. It is empty where messages cannot come back.
	Place string
	// Headerless says that the protocol cannot carry headers, and so not the loop trail.
	Headerless bool
	// Retention is how long the peer keeps subscriptions and their messages
	// with no connection; zero when it does not.
	Retention time.Duration
	// Redelivers says that a message which was never acked comes again.
	Redelivers bool
	Overflow   Overflow
	// ReceiveWindow is how many unacked messages the peer will send.
	ReceiveWindow int
	// MemoryBudget bounds the bytes held from this endpoint.
	MemoryBudget int
	// ReconnectDelay doubles up to ReconnectMaxDelay.
	ReconnectDelay, ReconnectMaxDelay time.Duration

	// patient is true for the outbox, which drops nothing however long it is kept waiting.
	patient bool
}

// Overflow says what to do with a message for which there is no memory.
type Overflow int

const (
	// OverflowWait blocks Inlet.Deliver until there is room.
	OverflowWait Overflow = iota
	// OverflowDecline declines that message; its producer will offer it again.
	OverflowDecline
	// OverflowRefetch declines it and all that follow, and reconnects once there is room.
	OverflowRefetch
)

// Subscription is one stream of messages from an endpoint.
type Subscription struct {
	// Key names the subscription at the peer; TagOf(Key) marks its arrivals.
	Key string
	// QoS is zero for a stream that the peer never sends twice.
	QoS byte
	// Filter is nil for a stream whose messages may have any topic. Staging follows a Pattern to find loops.
	Filter Filter
	// Draws is for finding loops, where the stream is fed from a Target's Place and not the endpoint's.
	Draws Draw
	// Settings are the transport's own. A change to them subscribes again.
	Settings config.Options
}

// Draw is what a subscription takes of the messages that are sent to a place.
type Draw struct {
	Place string
	// Addresses may match more than is really taken, but not less.
	Addresses Filter
}

// Filter is a topic pattern.
type Filter interface {
	Match(topic string) bool
	// Wildcards gives the number of one-level wildcards, and whether the pattern ends by matching the rest.
	Wildcards() (levels int, rest bool)
	// Capture returns what the nth one-level wildcard matched, or the rest when n is 0.
	Capture(topic string, n int) string
}

// Target is a sender, prepared.
type Target struct {
	// DefaultAddress serves a binding that has none.
	DefaultAddress string
	// Timeout bounds the wait for the peer's answer, unless the route sets its own. Zero is 30 s.
	Timeout time.Duration
	// CheckAddress refuses an address that cannot be sent to. Untrusted is true
	// when the address starts with text from the message. It may be nil.
	CheckAddress func(address string, untrusted bool) error
	// Place, if set, replaces the endpoint's, for an address that is not a topic there.
	Place string
	// Settings come back with each Dispatch.
	Settings config.Options
}

// Link is what the runtime gives a new connection.
type Link struct {
	Inlet Inlet
	// Previous is the last connection with this identity, closed, or nil. A
	// transport may take protocol state from it but must not keep it.
	Previous Conn
	// Token is the fencing token of an exclusive session's lease, and otherwise zero.
	Token uint64
}

// Inlet takes a connection's messages. It may be used before Connect returns.
type Inlet interface {
	// Deliver hands over messages in order, and clears the slice. It blocks for want
	// of memory, and briefly behind a crowded destination; never once the connection is closing.
	Deliver(...*Arrival)
}

// Conn is one connection. Send is called from one goroutine, Subscribe and
// Unsubscribe from another, and Close may interrupt both.
type Conn interface {
	// Subscribe starts streams, or confirms them. It returns one result for
	// each, wrapping ErrDenied for one that the peer refused.
	Subscribe(context.Context, []Subscription) []error
	// Unsubscribe ends streams by key, after sending every ack that is due. It
	// returns once the peer has answered, and may be repeated.
	Unsubscribe(ctx context.Context, keys []string) error
	// SendWindow is how many dispatches may await their Done at once.
	SendWindow() int
	// Send starts sending, in order, and does not keep the slice. Each dispatch
	// gets one call of Done, unless the connection ends first: then the runtime
	// sends it again on the next. An error ends the connection.
	Send([]*Dispatch) error
	// Lost yields the cause when the connection fails by itself.
	Lost() <-chan error
	// Close sends the acks that are due and ends the connection, giving up on
	// courtesy when the context ends. Once it returns, the connection calls
	// neither Deliver nor Done.
	Close(context.Context, Farewell)
}

// TrySender is a Conn that can send with no waiting. Under light load the goroutine
// that received a message then sends it too, since waking another takes longer.
type TrySender interface {
	// TrySend is Send for a few small messages, and never runs beside it. It reports
	// false, having done nothing, if it would have to wait. A failure comes through Lost.
	TrySend([]*Dispatch) bool
}

// Drainer is a Conn that wants to know when its session stops taking messages,
// so that it can turn producers away. Close follows once those in hand are settled.
// A Close with no Drain before it means that the session is about to connect again.
type Drainer interface {
	// Drain must not block, and may be repeated.
	Drain()
}

// Prober is an Endpoint that can tell whether its peer is in reach without
// taking its identity, so that a standby can offer to take over from an owner that is cut off.
type Prober interface {
	Probe(context.Context) error
}

// Bequeather is an Endpoint with subscriptions that the peer ties to no session. One that
// the config moves to another session or address is not ended: the peer may be the same.
type Bequeather interface {
	// Inheritable also names the stream that such a subscription feeds. One that the config
	// drops stays until those that it wants for that stream stand.
	Inheritable(key string) (stream string, ok bool)
}

// Inspector is an Endpoint that can tell whether its peer keeps anything for its identity.
type Inspector interface {
	// HasSession may evict whoever is connected under the identity. It takes no
	// message, leaves a session as it was, and leaves none where there was none.
	HasSession(context.Context) (bool, error)
}

// Farewell says what should become of the state that the peer keeps for an endpoint.
type Farewell int

const (
	// KeepSession leaves subscriptions and queued messages for the next connection.
	KeepSession Farewell = iota
	// EndSession has the peer forget them.
	EndSession
)

// Arrival is a message from a source, with the means to ack it.
type Arrival struct {
	Message
	// Via holds the tags of the subscriptions that brought the message. With
	// none, the topic is matched against every filter.
	Via []uint32
	// FullSize is the payload's size as sent when that was over the limit and
	// Payload holds only its start; otherwise zero.
	FullSize int
	// BestEffort says that the source will not send the message again.
	BestEffort bool
	// Settler may be nil when there is nobody to tell.
	Settler Settler

	arrivalState
}

// Settler hears, once, what became of an arrival.
type Settler interface {
	// Settle with nil means ack: every route has delivered, stored or, by policy,
	// dropped the message. With an error it means that the message was not taken
	// and must not be acked. Calls come in any order, from any goroutine, maybe
	// after the connection has ended. Settle must not block or call the runtime.
	Settle(error)
}

// TagOf is the tag of the subscription with that key: never zero, under 2^28,
// and the same in every process, since queued messages outlive ours. Two keys
// may share one, so the runtime checks the filter too.
func TagOf(key string) uint32 {
	return max(crc32.ChecksumIEEE([]byte(key))>>4, 1)
}
