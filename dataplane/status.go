package dataplane

import "time"

// Standing says how settled the config being swapped to is.
type Standing int

const (
	// Final is a config that the cohort will not take back.
	Final Standing = iota
	// Trial is a config that may yet be reverted. What it removes keeps
	// running, and the messages that it fails are held.
	Trial
	// Provisional is a config read from the member's own disk, which may be
	// out of date. Nothing is unsubscribed or ended on its word.
	Provisional
)

// Convergence is the verdict so far on the running trial.
type Convergence struct {
	// Plan is the trial judged, or nil when none is running.
	Plan *Plan
	// Converged is true while the trial has worked for confirm_hold.
	Converged bool
	// Abstains is true when this member is stopped: it is Converged, but proves nothing.
	Abstains bool
	// Doomed is true, for good, once the trial cannot succeed or would cost messages.
	Doomed bool
	// Reason says what stands in the way.
	Reason string
	// Unproven lists the changed routes that have had no message.
	Unproven []string
}

// Status is a snapshot of the running config's sessions and routes, in the config's order.
type Status struct {
	Role Role
	// Paused is true between Pause and Resume.
	Paused bool
	// Adopted lists the members whose sessions this one is serving.
	Adopted  []string
	Sessions []SessionStatus
	Routes   []RouteStatus
	// Unrouted counts arrivals that no route took; they are dead-lettered.
	Unrouted uint64
	// DeadLetterError says why dead letters are waiting to be stored.
	DeadLetterError string
}

// Role is a member's part in exclusive sessions.
type Role string

// The roles.
const (
	// Standalone is the role when the config has no exclusive session.
	Standalone Role = "standalone"
	// Active holds the lease of at least one, and Standby of none.
	Active  Role = "active"
	Standby Role = "standby"
)

// SessionStatus describes one connection.
type SessionStatus struct {
	ID        string
	Transport string
	// Exclusive sessions have an Owner, which is empty while nobody holds the lease.
	// One without HasLease is not meant to be connected.
	Exclusive, HasLease bool
	Owner               string
	Connected           bool
	// Ready is true when the session is connected and every subscription is active.
	Ready               bool
	SubscriptionsWanted int
	ActiveTopics        []string
	// Unsettled counts messages taken from the source and not yet acked to it.
	Unsettled       int
	UnsettledBytes  int
	OldestUnsettled time.Duration
	ReceiveWindow   int
	// MemoryFull is true while the memory budget is used up, or all but.
	MemoryFull bool
	// Connects counts successful connections.
	Connects uint64
	// Recycles counts reconnects made to fetch again what did not fit in memory.
	Recycles uint64
	// Shed counts best-effort messages dropped because they did not fit in memory.
	Shed      uint64
	LastError string
}

// RouteStatus describes one route. Its counters run for as long as the route's id stays in the config.
type RouteStatus struct {
	ID string
	// Ready is true when the route's source and destinations are up and it is not stalled, except for ErrNoClient.
	Ready bool
	// Standby is true when another member runs the route; it is then not Ready.
	Standby bool
	// Stalled is true when messages have waited for some seconds and none has moved.
	Stalled bool
	// InFlight counts messages that the route has taken and not yet settled.
	InFlight     int
	Received     uint64
	Delivered    uint64
	DeadLettered uint64
	// Dropped counts messages discarded by the route's policy.
	Dropped uint64
	// Filtered counts messages that a processor discarded, and Looped those that loop protection stopped.
	Filtered, Looped uint64
	// Stored counts messages that this member put in the outbox; Backlog is the cohort's that wait there.
	Stored, Backlog uint64
	Retried         uint64
	Latency         Latency
	LastError       string
}

// Latency is a histogram of the time from a message's arrival to its delivery.
type Latency struct {
	// Buckets[i] counts deliveries over LatencyBounds[i-1] and up to
	// LatencyBounds[i]; the last counts those over every bound.
	Buckets [len(LatencyBounds) + 1]uint64
	Sum     time.Duration
}

// LatencyBounds are the upper bounds of Latency's buckets.
var LatencyBounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	time.Second, 5 * time.Second, 30 * time.Second,
}
