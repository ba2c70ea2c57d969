package wire

// Topology is what a member runs, in outline.
type Topology struct {
	InstanceID    string       `json:"instance_id"`
	Running       bool         `json:"running"`
	ConfigVersion uint64       `json:"config_version,omitempty"`
	Routes        []RouteModes `json:"routes"`
}

// RouteModes says how a route delivers.
type RouteModes struct {
	ID           string `json:"id"`
	DeliveryMode string `json:"delivery_mode"`
	DispatchMode string `json:"dispatch_mode"`
}

// RoutePolicies lists the running routes.
type RoutePolicies struct {
	Routes []RoutePolicy `json:"routes"`
}

// RoutePolicy is a route's limits and its handling of failures, with the defaults filled in.
type RoutePolicy struct {
	RouteModes
	MaxInFlight        int    `json:"max_in_flight"`
	MaxReplay          int    `json:"max_replay"`
	AckAfter           string `json:"ack_after"`
	OnExpired          string `json:"on_expired"`
	OnPermanentFailure string `json:"on_perm_failure"`
	OnFiltered         string `json:"on_filtered"`
}
