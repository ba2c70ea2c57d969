package wire

import (
	"slices"
	"time"
)

// MaxObservationAge is how old the last look at a member may be before its probes fail.
const MaxObservationAge = 3 * time.Second

// WrongMember is the status of a probe whose MemberHeader names another member.
const WrongMember = "wrong_member"

// Level is how ready a member is.
type Level string

// The readiness levels.
const (
	LevelLive       Level = "live"
	LevelRunning    Level = "running"
	LevelConnected  Level = "connected"
	LevelSubscribed Level = "subscribed"
	LevelFull       Level = "full"
)

// Levels lists the readiness levels from least to most strict.
func Levels() []Level {
	return []Level{LevelLive, LevelRunning, LevelConnected, LevelSubscribed, LevelFull}
}

// Meets reports whether l is at least as strict as want.
func (l Level) Meets(want Level) bool {
	return slices.Index(Levels(), l) >= slices.Index(Levels(), want)
}

// ServiceLevel is how much of its work a member or a session can do.
type ServiceLevel string

// The service levels.
const (
	ServiceFull     ServiceLevel = "full"
	ServiceDegraded ServiceLevel = "degraded"
	ServiceNone     ServiceLevel = "none"
)

// Probe is the body of the keyless health endpoints.
type Probe struct {
	Status    string `json:"status"`
	Role      string `json:"role,omitempty"`
	Level     Level  `json:"level,omitempty"`
	Requested Level  `json:"requested,omitempty"`
	// Reason is set when a failing disk is the cause.
	Reason string `json:"reason,omitempty"`
}

// DeepHealth is all that one member knows of its own state.
type DeepHealth struct {
	Running         bool         `json:"running"`
	Healthy         bool         `json:"healthy"`
	Draining        bool         `json:"draining,omitempty"`
	InstanceID      string       `json:"instance_id"`
	Role            string       `json:"role"`
	ReadyForTraffic bool         `json:"ready_for_traffic"`
	Empty           bool         `json:"empty"`
	ServiceLevel    ServiceLevel `json:"service_level"`
	Level           Level        `json:"level"`
	Sessions        []Session    `json:"sessions"`
	Routes          []Route      `json:"routes"`
	// DeadLetterError says why dead letters are waiting to be stored.
	DeadLetterError string `json:"dead_letter_error,omitempty"`
	// StorageError is set while writes to the data directory fail.
	StorageError string      `json:"storage_error,omitempty"`
	ConfigWatch  ConfigWatch `json:"config_watch"`
	Cluster      Cluster     `json:"cluster"`
}

// StandingBy reports whether the member is a standby, at the highest level that one can have.
func (h DeepHealth) StandingBy() bool { return h.Role == "standby" && h.Level == LevelSubscribed }

// Session is the health of one connection.
type Session struct {
	SessionID                string       `json:"session_id"`
	Connected                bool         `json:"connected"`
	HasLease                 bool         `json:"has_lease"`
	SubscriptionsWanted      int          `json:"subscriptions_wanted"`
	SubscriptionsActive      int          `json:"subscriptions_active"`
	ActiveTopics             []string     `json:"active_topics,omitempty"`
	Ready                    bool         `json:"ready"`
	ServiceLevel             ServiceLevel `json:"service_level"`
	UnsettledCount           int          `json:"unsettled_count"`
	OldestUnsettledAgeMS     int64        `json:"oldest_unsettled_age_ms"`
	ReceiveWindowUtilization float64      `json:"receive_window_utilization"`
	RecoveryRecycleCount     uint64       `json:"recovery_recycle_count"`
	// An Exclusive session has an Owner, unless nobody holds its lease.
	Exclusive bool   `json:"exclusive,omitempty"`
	Owner     string `json:"owner,omitempty"`
	// MemoryFull is true while the session's memory budget is used up.
	MemoryFull bool `json:"memory_full,omitempty"`
	// Connects counts successful connections.
	Connects  uint64 `json:"connects"`
	LastError string `json:"last_error,omitempty"`
}

// Route is the health of one route, with this member's counts.
type Route struct {
	ID           string `json:"id"`
	DeliveryMode string `json:"delivery_mode"`
	Ready        bool   `json:"ready"`
	InFlight     int    `json:"in_flight"`
	// Standby is true when another member runs the route.
	Standby bool `json:"standby,omitempty"`
	// RouteDead is true when messages are waiting and none is moving.
	RouteDead    bool   `json:"route_dead"`
	Received     uint64 `json:"received"`
	Delivered    uint64 `json:"delivered"`
	DeadLettered uint64 `json:"dead_lettered"`
	Dropped      uint64 `json:"dropped"`
	// Stored counts what this member put in the outbox; Backlog is what waits there, from any member.
	Stored    uint64 `json:"stored,omitempty"`
	Backlog   uint64 `json:"backlog,omitempty"`
	LastError string `json:"last_error,omitempty"`
}

// ConfigWatch says which config a member runs, and what keeps it from the one it should.
type ConfigWatch struct {
	Degraded bool   `json:"degraded"`
	Reason   string `json:"reason,omitempty"`
	// ReconfigurePending is true while a rollout waits to commit.
	ReconfigurePending bool   `json:"reconfigure_pending"`
	DesiredVersion     uint64 `json:"desired_version,omitempty"`
	RunningVersion     uint64 `json:"running_version,omitempty"`
	LastApplyError     string `json:"last_apply_error,omitempty"`
	// RestartRequired lists the keys whose new values wait for a restart.
	RestartRequired []string `json:"restart_required,omitempty"`
	// Rollout is the latest one.
	Rollout *Rollout `json:"rollout,omitempty"`
}

// Cluster is a member's view of its cohort.
type Cluster struct {
	MemberID string `json:"member_id"`
	// Coordinator is empty while there is none.
	Coordinator string   `json:"coordinator"`
	Quorum      bool     `json:"quorum"`
	Members     []string `json:"members"`
	// Adopted lists the members whose sessions this one is serving.
	Adopted []string `json:"adopted,omitempty"`
}

// Status is the cohort as the answering member sees it.
type Status struct {
	BridgeID string `json:"bridge_id"`
	// ConfirmedVersion is the version that a member would boot on.
	ConfirmedVersion uint64     `json:"confirmed_version"`
	DeadLetters      uint64     `json:"dead_letters"`
	Health           DeepHealth `json:"health"`
}
