// Package config reads, validates, compares and redacts the bridge document.
//
// Parse yields a Document: the text as the operator wrote it, references
// unresolved. Resolve turns that into a Config on one member.
//
// One decoder fills the structs here and those of plugins, driven by tags:
//
//	yaml:"name"      the key; an embedded struct's keys belong to its parent
//	default:"30s"    the value of an absent key
//	doc:"..."        the description, for references and schemas
//	enum:"a,b"       the allowed values, matched in any case
//	required:"true"  the key must be present and not empty
//	secret:"true"    the value never appears in a message, diff or reply
//	min:"1" max:"9"  bounds of a number or a duration
//	inert:"reason"   accepted with a notice, then reset to its default
//	unordered:"true" the order of the list has no meaning
//	literal:"true"   no references: every member must read the same value
//
// A field is a string, bool, number, time.Duration, Value, an
// encoding.TextUnmarshaler, or a struct, pointer, slice or string-keyed map of
// those. A pointer stays nil when its key is absent.
package config

import "time"

// Config is a resolved and valid document, with defaults applied. Entries hold
// no positions, so reflect.DeepEqual on two of them says whether one changed.
type Config struct {
	Version     int         `yaml:"version" min:"0" doc:"Informational; the cohort numbers its configs itself."`
	Bridge      Bridge      `yaml:"bridge" doc:"Settings of the bridge as a whole."`
	ConfigWatch ConfigWatch `yaml:"config_watch" doc:"How a member watches its config file."`
	HTTP        HTTP        `yaml:"http" doc:"The admin, monitor and transport listeners."`
	Stores      Stores      `yaml:"stores" doc:"Limits of the replicated stores."`
	Sessions    []Session   `yaml:"sessions" unordered:"true" doc:"Connections to brokers."`
	Receivers   []Receiver  `yaml:"receivers" unordered:"true" doc:"Where messages come from."`
	Senders     []Sender    `yaml:"senders" unordered:"true" doc:"How messages are sent."`
	Bindings    []Binding   `yaml:"bindings" unordered:"true" doc:"Destinations: a sender and an address."`
	Routes      []Route     `yaml:"routes" unordered:"true" doc:"Paths from a receiver to bindings."`
	Processors  []Processor `yaml:"processors" unordered:"true" doc:"Steps that routes apply to messages."`

	// Notices are remarks for the operator that do not stop the config from running.
	Notices []string `yaml:"-"`

	source *source
}

// DeploymentMode says whether the bridge is one process or a cohort.
type DeploymentMode string

// The deployment modes.
const (
	Standalone DeploymentMode = "standalone"
	Clustered  DeploymentMode = "clustered"
)

// RolloutMode says how a cohort takes a change.
type RolloutMode string

// The rollout modes. RolloutIndependent is valid only for a standalone bridge.
const (
	RolloutRefuse      RolloutMode = "refuse"
	RolloutIndependent RolloutMode = "independent"
	RolloutCoordinated RolloutMode = "coordinated"
)

// LogLevel is the least severe level that is logged, as log/slog spells it.
type LogLevel string

// The log levels. "warning" is read as LogWarn.
const (
	LogDebug LogLevel = "debug"
	LogInfo  LogLevel = "info"
	LogWarn  LogLevel = "warn"
	LogError LogLevel = "error"
)

// Bridge holds the settings of the bridge as a whole.
type Bridge struct {
	ID                    string         `yaml:"id" required:"true" doc:"The name of the bridge."`
	InstanceID            string         `yaml:"instance_id" doc:"The display name of the process; by default the member id."`
	DeploymentMode        DeploymentMode `yaml:"deployment_mode" default:"standalone" enum:"standalone,clustered" doc:"One process, or a cohort."`
	ShutdownTimeout       time.Duration  `yaml:"shutdown_timeout" default:"30s" min:"1ms" doc:"How long the process may take to stop."`
	DrainTimeout          time.Duration  `yaml:"drain_timeout" default:"30s" min:"1ms" doc:"How long messages in flight may take to settle at a stop."`
	NotReadyDelay         time.Duration  `yaml:"not_ready_delay" default:"0s" doc:"How long a stopping member reports not ready before it drains."`
	PerRecordDrainTimeout time.Duration  `yaml:"per_record_drain_timeout" default:"3s" inert:"each send has its own send_timeout"`
	MaxDrainTimeout       time.Duration  `yaml:"max_drain_timeout" default:"10s" inert:"each send has its own send_timeout"`
	LogLevel              LogLevel       `yaml:"log_level" default:"info" enum:"debug,info,warn,warning,error" doc:"The least severe level that is logged."`
	MaxMQTTSessions       int            `yaml:"max_mqtt_sessions" min:"0" doc:"The most MQTT sessions that the document may hold; 0 is no limit."`
	Cluster               Cluster        `yaml:"cluster" doc:"The roster and how changes roll out."`
}

// MaxMembers is the size of the largest roster.
const MaxMembers = 9

// Cluster holds the roster and the timing of rollouts.
type Cluster struct {
	Rollout       RolloutMode       `yaml:"rollout" default:"refuse" enum:"refuse,independent,coordinated" doc:"Whether a cohort takes live changes (coordinated) or only replacements (refuse)."`
	Members       []string          `yaml:"members" unordered:"true" doc:"The ids of the members, in any order."` // sorted
	ConfirmWindow time.Duration     `yaml:"confirm_window" default:"0s" doc:"How long a change runs as a trial before it is reverted; 0s makes a commit final."`
	ConfirmHold   time.Duration     `yaml:"confirm_hold" default:"2s" doc:"How long a member must be healthy to count as converged; at most half the window."`
	StageTimeout  time.Duration     `yaml:"stage_timeout" default:"30s" min:"1ms" doc:"How long members may take to build a change."`
	Endpoints     map[string]string `yaml:"endpoints" inert:"members reach each other on the peer port"`
}

// WatchMode says how a change to the config file is noticed.
type WatchMode string

// The watch modes.
const (
	WatchNotify WatchMode = "notify"
	WatchPoll   WatchMode = "poll"
)

// ConfigWatch says how a member watches its config file.
type ConfigWatch struct { //nolint:revive // named after its key, config_watch
	Mode         WatchMode     `yaml:"mode" default:"notify" enum:"notify,poll" doc:"File system events, or polling alone."`
	PollInterval time.Duration `yaml:"poll_interval" default:"30s" min:"1ms" doc:"How often the file is read, in either mode."`
	Debounce     time.Duration `yaml:"debounce" default:"100ms" doc:"How long events are gathered before the file is read."`
}

// MinAPIKeyLength is the length of the shortest API key.
const MinAPIKeyLength = 16

// HTTP holds the listeners and their keys.
type HTTP struct {
	AdminAddr     string            `yaml:"admin_addr" default:":8080" doc:"The admin listener."`
	MonitorAddr   string            `yaml:"monitor_addr" default:":8081" doc:"The monitor listener."`
	TransportAddr string            `yaml:"transport_addr" default:":8082" doc:"The listener of HTTP receivers and senders."`
	TransportTLS  bool              `yaml:"transport_tls" doc:"Encrypt that listener too, with tls_cert_file."`
	AdminAPIKey   string            `yaml:"admin_api_key" secret:"true" doc:"The admin key named admin; 16 characters or more."`
	AdminAPIKeys  map[string]string `yaml:"admin_api_keys" secret:"true" doc:"Admin keys by name; the name is the actor in the audit log."`
	MonitorAPIKey string            `yaml:"monitor_api_key" secret:"true" doc:"A key for the monitor API alone; admin keys work there too."`
	CORSOrigins   string            `yaml:"cors_origins" doc:"The origins that browsers may call from, separated by commas."`
	TLSCertFile   string            `yaml:"tls_cert_file" doc:"The certificate of the admin and monitor listeners."`
	TLSKeyFile    string            `yaml:"tls_key_file" doc:"The key of that certificate."`
}

// Stores holds the limits of the stores, which all live in the replicated log.
type Stores struct {
	Lease                StoreBackend `yaml:"lease" doc:"Leases of exclusive sessions."`
	Outbox               OutboxStore  `yaml:"outbox" doc:"Messages of shared_outbox routes."`
	DLQ                  DLQStore     `yaml:"dlq" doc:"Dead letters."`
	ManagedSubscriptions StoreBackend `yaml:"managed_subscriptions" doc:"Subscriptions of durable sessions."`
}

// StoreBackend is GoBridge's choice of database for a store.
type StoreBackend struct {
	Type    string       `yaml:"type" enum:"memory,sqlite,dynamodb" inert:"every store lives in the replicated log"`
	Options StoreOptions `yaml:"options" doc:"Options of the store."`
}

// StoreOptions are the options of GoBridge's databases.
type StoreOptions struct {
	Retention *time.Duration `yaml:"retention" min:"-2562047h" doc:"Outbox only: how long delivered ids are remembered; 1h if absent, forever if negative."`

	Path                     string        `yaml:"path" inert:"every store lives in the replicated log"`
	TableName                string        `yaml:"table_name" inert:"every store lives in the replicated log"`
	AcknowledgeSingleReplica bool          `yaml:"acknowledge_single_replica" inert:"every store lives in the replicated log"`
	AcknowledgeVolatile      bool          `yaml:"acknowledge_volatile" inert:"every store lives in the replicated log"`
	StaleClaimDuration       time.Duration `yaml:"stale_claim_duration" inert:"every store lives in the replicated log"`
	CompactionGrace          time.Duration `yaml:"compaction_grace" inert:"every store lives in the replicated log"`
	MaxScanPages             int           `yaml:"max_scan_pages" inert:"every store lives in the replicated log"`
}

// OutboxStore limits the outbox.
type OutboxStore struct {
	StoreBackend
	MaxBytes int64 `yaml:"max_bytes" default:"4294967296" min:"1" doc:"The size at which the outbox pushes back."`
}

// DLQStore limits the dead-letter queue.
type DLQStore struct {
	StoreBackend
	MaxBytes          int64          `yaml:"max_bytes" default:"1073741824" min:"1" doc:"The size at which the DLQ pushes back."`
	AutoRedriveWindow *time.Duration `yaml:"auto_redrive_window" doc:"Only 0s: dead letters are redriven by an operator."`
}
