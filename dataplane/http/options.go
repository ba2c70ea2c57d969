package http

import (
	"path"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// Access holds the keys that receivers and senders share.
type Access struct {
	Path             string          `yaml:"path" doc:"Where on the transport listener; by default /transport/http/receivers/ID/messages, or /transport/http/senders/ID/events."`
	APIKey           string          `yaml:"api_key" secret:"true" doc:"What clients must send as X-API-Key or as a bearer token; 16 characters or more. Without one, anyone may connect."`
	CredentialsURI   credentials.URI `yaml:"credentials_uri" doc:"A file whose password is the key. A replaced file takes effect within a second."`
	MaxConnectionAge time.Duration   `yaml:"max_connection_age" min:"0s" doc:"An older connection is closed after its answer or event, so that its client can move to another member. Zero is no limit."`
}

// ReceiverOptions is the options block of a receiver.
type ReceiverOptions struct {
	Access
	MaxBodySize         int           `yaml:"max_body_size" default:"1048576" min:"1" doc:"The largest request body, in bytes."`
	DedupWindow         int           `yaml:"dedup_window" default:"4096" min:"0" doc:"How many idempotency keys each member remembers."`
	MaxDispatchDuration time.Duration `yaml:"max_dispatch_duration" default:"5m" min:"1ms" doc:"How long a request waits for its message to be settled before it gets 504."`
}

// SenderOptions is the options block of a sender.
type SenderOptions struct {
	Access
	Mode               string        `yaml:"mode" default:"sse" enum:"sse" doc:"Server-sent events. To post to a URL, use the webhook transport."`
	HeartbeatInterval  time.Duration `yaml:"heartbeat_interval" default:"30s" min:"1ms" doc:"After this long with no event, a client is sent a comment, to keep its connection open."`
	WriteTimeout       time.Duration `yaml:"write_timeout" default:"15s" min:"1ms" doc:"A client that takes longer over a write is disconnected."`
	MaxClients         int           `yaml:"max_clients" default:"10000" min:"1" doc:"How many clients each member serves."`
	ClientBufferSize   int           `yaml:"client_buffer_size" default:"256" min:"1" doc:"How many events a client may fall behind before the route waits for it."`
	AcceptLoss         bool          `yaml:"at_most_once_accept_loss" doc:"Discard events while there is no client, and disconnect one whose buffer stays full for 2 s."`
	FailOnZeroDelivery bool          `yaml:"fail_on_zero_delivery" doc:"Messages wait while there is no client, as they do by default."`
	RedirectEndpoint   string        `yaml:"redirect_endpoint" doc:"Refused: every member serves its own events."`
}

// Validate implements config.Options.
func (a *Access) Validate(c *config.Checker) {
	if p := a.Path; p != "" && (p[0] != '/' || strings.ContainsAny(p, "?#{}% ") || p != path.Clean(p) && p != path.Clean(p)+"/") {
		c.Errorf("path", "write a plain path that starts with a slash, such as /hooks/orders")
	}
	if a.APIKey != "" {
		if err := checkKey(a.APIKey); err != nil {
			c.Errorf("api_key", "%v", err)
		}
	}
}

// Validate implements config.Options.
func (o *SenderOptions) Validate(c *config.Checker) {
	o.Access.Validate(c)
	if o.AcceptLoss && o.FailOnZeroDelivery {
		c.Errorf("fail_on_zero_delivery", "this contradicts at_most_once_accept_loss: remove one")
	}
	if o.RedirectEndpoint != "" {
		c.Errorf("redirect_endpoint", "every member serves its own events and none redirects: remove this, and connect clients to each member")
	}
}
