package config

import (
	"errors"
	"strings"
	"time"
)

// DeliveryMode says when a route acknowledges its source.
type DeliveryMode string

// The delivery modes.
const (
	DirectHold   DeliveryMode = "direct_hold"
	SharedOutbox DeliveryMode = "shared_outbox"
)

// DispatchMode says how many of a route's bindings get a message.
type DispatchMode string

// The dispatch modes.
const (
	Single DispatchMode = "single"
	FanOut DispatchMode = "fan_out"
)

// AckAfter names the event after which the source is acknowledged.
type AckAfter string

// The events; each delivery mode implies one.
const (
	AckAfterTargetAccept  AckAfter = "target_accept"
	AckAfterOutboxPersist AckAfter = "outbox_persist"
)

// Disposition is the fate of a message that is not delivered.
type Disposition string

// The dispositions.
const (
	Drop Disposition = "drop"
	DLQ  Disposition = "dlq"
)

// Route carries messages from a receiver to bindings.
type Route struct {
	ID                 string        `yaml:"id" required:"true" literal:"true" doc:"The name of the route."`
	ReceiverID         string        `yaml:"receiver_id" required:"true" literal:"true" doc:"The source."`
	Bindings           []string      `yaml:"bindings" required:"true" literal:"true" doc:"The destinations."`
	DeliveryMode       DeliveryMode  `yaml:"delivery_mode" default:"direct_hold" enum:"direct_hold,shared_outbox" doc:"Acknowledge the source once the destination has the message, or once the outbox has."`
	DispatchMode       DispatchMode  `yaml:"dispatch_mode" default:"single" enum:"single,fan_out" doc:"Send to one binding, or to all."`
	TrustBridgeHeaders bool          `yaml:"trust_bridge_headers" doc:"Keep the x-bridge.* headers that another bridge propagated."`
	Processors         []string      `yaml:"processors" literal:"true" doc:"The processors to apply, in order."`
	Policy             Policy        `yaml:"policy" doc:"Limits, retries and failures."`
	Session            *RouteSession `yaml:"session" doc:"The lease of the route's exclusive session."`
	Resolver           *Resolver     `yaml:"resolver" doc:"How a message picks its binding."`
}

// Policy holds a route's limits and its handling of failures.
type Policy struct {
	MaxInFlight        int           `yaml:"max_in_flight" default:"1024" min:"1" doc:"The most messages being delivered at once."`
	AckAfter           AckAfter      `yaml:"ack_after" enum:"target_accept,outbox_persist" doc:"When the source is acknowledged; follows from delivery_mode."`
	MaxReplayAttempts  int           `yaml:"max_replay_attempts" default:"5" min:"0" doc:"The most attempts at a message that the destination refuses; 0 is no limit."`
	ReplayBudget       time.Duration `yaml:"replay_budget" default:"15m" doc:"The outbox gives up on a message once this and the attempts are both spent."`
	SendRetryBudget    time.Duration `yaml:"send_retry_budget" default:"60s" doc:"How long direct_hold retries a refused message; 0s is no retries."`
	SendTimeout        time.Duration `yaml:"send_timeout" min:"1ms" doc:"How long one send may take; by default the sender's timeout, or 30s for a sender that has none."`
	MaxOutboxDepth     int           `yaml:"max_outbox_depth" default:"10000" min:"0" doc:"The backlog at which the route pushes back."`
	DepthCacheTTL      time.Duration `yaml:"depth_cache_ttl" default:"1s" inert:"the outbox's depth is always exact"`
	OnExpired          Disposition   `yaml:"on_expired" default:"dlq" enum:"drop,dlq" doc:"The fate of an expired message."`
	OnPermanentFailure Disposition   `yaml:"on_permanent_failure" default:"dlq" enum:"drop,dlq" doc:"The fate of a message that cannot be delivered."`
	OnFiltered         Disposition   `yaml:"on_filtered" default:"drop" enum:"drop,dlq" doc:"The fate of a message that a processor filters out."`
	AllowUnfenced      bool          `yaml:"allow_unfenced" inert:"nothing needs vouching for"`
	AllowRetryDrop     bool          `yaml:"allow_retry_drop" inert:"there is always a DLQ"`
	Backoff            Backoff       `yaml:"backoff" doc:"The pauses between attempts."`
}

// Backoff shapes the pauses between attempts.
type Backoff struct {
	InitialInterval time.Duration `yaml:"initial_interval" default:"1s" min:"1ms" doc:"The first pause."`
	MaxInterval     time.Duration `yaml:"max_interval" default:"30s" min:"1ms" doc:"The longest pause."`
	Multiplier      float64       `yaml:"multiplier" default:"2" min:"1" doc:"The growth from one pause to the next."`
	Jitter          float64       `yaml:"jitter" default:"0.2" min:"0" max:"1" doc:"The random share of a pause."`
}

// RouteSession tunes the lease of a route's exclusive session. A zero duration is unset.
type RouteSession struct {
	SessionID            string        `yaml:"session_id" required:"true" literal:"true" doc:"The leased session."`
	SenderID             string        `yaml:"sender_id" required:"true" literal:"true" doc:"The sender that drains the outbox."`
	LeaseTTL             time.Duration `yaml:"lease_ttl" min:"5s" doc:"How long a lease outlives its last renewal."`
	StepDownGrace        time.Duration `yaml:"step_down_grace" doc:"How long an owner may drain before it releases the lease."`
	ConnectAfterLease    bool          `yaml:"connect_after_lease" default:"true" doc:"Only true: a standby stays offline."`
	BrokerHealthStepDown DurationOrOff `yaml:"broker_health_step_down" doc:"How long the broker may be unreachable before the owner yields, or off."`
	FailoverSLO          time.Duration `yaml:"failover_slo" doc:"The config is refused if a failover may take longer."`
	StartupAllowance     time.Duration `yaml:"startup_allowance" max:"10m" doc:"The start-up time to count against failover_slo."`

	RenewInterval       time.Duration  `yaml:"renew_interval" inert:"renewals are timed from lease_ttl"`
	LeaseRenewJitter    time.Duration  `yaml:"lease_renew_jitter" inert:"renewals are timed from lease_ttl"`
	RenewCallTimeout    time.Duration  `yaml:"renew_call_timeout" inert:"renewals are timed from lease_ttl"`
	MaxRenewFails       int            `yaml:"max_renew_fails" inert:"renewals are timed from lease_ttl"`
	AcquirePollInterval time.Duration  `yaml:"acquire_poll_interval" inert:"members react to the log and poll nothing"`
	DrainBatchSize      int            `yaml:"drain_batch_size" inert:"the outbox sizes its own batches"`
	DrainMaxBatchSize   int            `yaml:"drain_max_batch_size" inert:"the outbox sizes its own batches"`
	DrainMaxConcurrency int            `yaml:"drain_max_concurrency" inert:"the outbox sizes its own batches"`
	DrainInterval       time.Duration  `yaml:"drain_interval" inert:"members react to the log and poll nothing"`
	DrainStrategy       *DrainStrategy `yaml:"drain_strategy" inert:"members react to the log and poll nothing"`
}

// DrainStrategy is how GoBridge polls its outbox.
type DrainStrategy struct {
	Type        string        `yaml:"type" enum:"fixed_poll,adaptive_backoff"`
	Interval    time.Duration `yaml:"interval"`
	MinInterval time.Duration `yaml:"min_interval"`
	MaxInterval time.Duration `yaml:"max_interval"`
	Multiplier  float64       `yaml:"multiplier"`
}

// DurationOrOff is a positive duration or the word "off". Its zero value is unset.
type DurationOrOff struct {
	Off   bool
	After time.Duration
}

func (d DurationOrOff) String() string {
	switch {
	case d.Off:
		return "off"
	case d.After == 0:
		return "unset"
	default:
		return d.After.String()
	}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *DurationOrOff) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "off") {
		*d = DurationOrOff{Off: true}
		return nil
	}
	after, err := time.ParseDuration(string(text))
	if err != nil || after <= 0 {
		return errors.New("write a positive duration such as 30s, or off")
	}
	*d = DurationOrOff{After: after}
	return nil
}

// ResolverType names a way to pick a binding.
type ResolverType string

// The resolver types.
const (
	ResolveRules     ResolverType = "rules"
	ResolveHeaderMap ResolverType = "header_map"
	ResolveAll       ResolverType = "all"
	ResolveStatic    ResolverType = "static"
)

// Resolver picks among a route's bindings.
type Resolver struct {
	Type           ResolverType      `yaml:"type" required:"true" enum:"rules,header_map,all,static" doc:"The first matching rule, a header's value, every binding, or the first."`
	DefaultBinding string            `yaml:"default_binding" literal:"true" doc:"The binding of a message that matches nothing; without one it fails."`
	HeaderKey      string            `yaml:"header_key" doc:"The header that header_map looks up."`
	HeaderMap      map[string]string `yaml:"header_map" literal:"true" doc:"Bindings by header value."`
	Rules          []Rule            `yaml:"rules" doc:"The rules, tried in order."`
}

// Rule picks a binding when all its conditions hold.
type Rule struct {
	BindingID string      `yaml:"binding_id" required:"true" literal:"true" doc:"The binding to pick."`
	Match     []Condition `yaml:"match" doc:"Conditions that must all hold; none matches every message."`
}

// Operator is the comparison of a Condition.
type Operator string

// The operators.
const (
	OpEq       Operator = "eq"
	OpNe       Operator = "ne"
	OpPrefix   Operator = "prefix"
	OpContains Operator = "contains"
	OpRegex    Operator = "regex"
	OpGt       Operator = "gt"
	OpLt       Operator = "lt"
	OpGte      Operator = "gte"
	OpLte      Operator = "lte"
	OpExists   Operator = "exists"
	OpIn       Operator = "in"
)

// Condition tests one field of a message.
type Condition struct {
	Field    string   `yaml:"field" required:"true" doc:"subject, header.NAME, a JSON path such as $.a.b, or a header's name."`
	Operator Operator `yaml:"operator" required:"true" enum:"eq,ne,prefix,contains,regex,gt,lt,gte,lte,exists,in" doc:"The comparison."`
	Value    Value    `yaml:"value" doc:"What the field is compared with."`
}

// Value is free-form data. Data is nil, a bool, an int64, a float64, a string,
// or a []any or map[string]any of those. A reference yields a string.
type Value struct {
	Data any
}
