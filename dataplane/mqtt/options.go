package mqtt

import (
	"fmt"
	"math"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// SessionOptions is the options block of a session.
type SessionOptions struct {
	Session        Connection      `yaml:"session" doc:"How to reach the broker."`
	CredentialsURI credentials.URI `yaml:"credentials_uri" doc:"A file of credentials, as file://NAME, read for each connection. The session's own keys win."`
}

// Connection describes one client of one broker.
type Connection struct {
	BrokerURL      string   `yaml:"broker_url" doc:"The broker, as tcp://host:port, tls://host:port, ws://host:port/path or wss://host:port/path."`
	BrokerURLs     []string `yaml:"broker_urls" doc:"Brokers to try in turn. A session that resumes takes only one."`
	ClientID       string   `yaml:"client_id" required:"true" doc:"The client identifier."`
	ClientIDSuffix string   `yaml:"client_id_suffix" default:"none" enum:"none,hostname,nonce" doc:"hostname appends the member id; nonce, for ephemeral sessions, eight random hexadecimal digits."`

	Username                  string          `yaml:"username" doc:"The user name."`
	Password                  string          `yaml:"password" secret:"true" doc:"The password."`
	AllowPlaintextCredentials bool            `yaml:"allow_plaintext_credentials" doc:"Permit a user name and password without TLS."`
	TLS                       credentials.TLS `yaml:"tls" doc:"Certificates. Only the URL's scheme turns TLS on."`

	ProtocolVersion       string `yaml:"protocol_version" default:"v5" enum:"v5,v3.1.1" doc:"The version of MQTT. 3.1.1 carries no headers."`
	MessageID             string `yaml:"message_id" default:"random" enum:"random,content_hash" doc:"content_hash, for 3.1.1, has an outbox take messages of one topic and payload for one."`
	CleanStart            bool   `yaml:"clean_start" doc:"Have a persistent session start afresh when the process does."`
	SessionExpiryInterval int64  `yaml:"session_expiry_interval" min:"0" max:"4294967295" doc:"Seconds for which the broker keeps a durable session with no connection; 0 means a day."`
	KeepAlive             int    `yaml:"keep_alive" default:"30" min:"0" max:"65535" doc:"Seconds of silence after which either side gives up; 0 turns it off."`
	NoLocal               bool   `yaml:"no_local" doc:"Do not receive what this session publishes. Shared subscriptions ignore it."`
	Will                  *Will  `yaml:"will" doc:"A message that the broker publishes if the connection dies."`

	ConnectTimeout    time.Duration `yaml:"connect_timeout" default:"30s" min:"1ms" doc:"The limit on each attempt until the first connection."`
	ReconnectTimeout  time.Duration `yaml:"reconnect_timeout" default:"30s" min:"1ms" doc:"The limit on each attempt after that."`
	ReconcileTimeout  time.Duration `yaml:"reconcile_timeout" default:"30s" min:"1ms" doc:"The limit on each subscribe and unsubscribe."`
	ReconnectDelay    time.Duration `yaml:"reconnect_delay" default:"100ms" min:"1ms" doc:"The first pause between attempts; it doubles, with jitter."`
	ReconnectMaxDelay time.Duration `yaml:"reconnect_max_delay" default:"2s" min:"1ms" doc:"The longest pause between attempts."`

	ReceiveMaximum  int `yaml:"receive_maximum" min:"1" max:"65535" doc:"How many unacknowledged messages the broker may send; by default 1024. A 3.1.1 broker cannot be told, and is taken to send 20."`
	SendMaximum     int `yaml:"send_maximum" min:"1" max:"4096" doc:"The most unacknowledged messages to send; by default what the broker states, or 20 under 3.1.1."`
	MaxSendBytes    int `yaml:"max_send_bytes" min:"1" max:"268435455" doc:"For a broker that does not state its limit: a larger packet is dead-lettered, not sent."`
	MaxPayloadBytes int `yaml:"max_payload_bytes" default:"8388608" min:"1" max:"268435455" doc:"A larger message is dead-lettered."`
	MemoryBudget    int `yaml:"ingress_memory_budget_bytes" default:"33554432" min:"1" doc:"The most memory that messages from this session may hold."`

	AssertStableClientIdentity bool          `yaml:"assert_stable_client_identity" inert:"nothing needs vouching for"`
	UnmatchedGrace             time.Duration `yaml:"unmatched_grace" inert:"routes are in place before a session connects"`
}

// Will is the message that a broker publishes for a client that vanished.
type Will struct {
	Topic   string `yaml:"topic" required:"true" doc:"Where to publish it."`
	Payload string `yaml:"payload" doc:"Its text."`
	QoS     int    `yaml:"qos" min:"0" max:"2" doc:"Its QoS."`
	Retain  bool   `yaml:"retain" doc:"Whether the broker retains it."`
}

// SenderOptions is the options block of a sender.
type SenderOptions struct {
	Sender Publishing `yaml:"sender" doc:"How to publish."`
}

// Publishing describes a sender's messages.
type Publishing struct {
	DefaultTopic       string        `yaml:"default_topic" doc:"The topic for a binding with no address."`
	QoS                int           `yaml:"qos" default:"1" min:"0" max:"2" doc:"The QoS to publish at."`
	Retain             *bool         `yaml:"retain" doc:"The retain flag; when absent, that of the source's message."`
	Timeout            time.Duration `yaml:"timeout" default:"30s" min:"1ms" doc:"How long the broker may take to answer before the connection is remade, unless the route sets send_timeout."`
	ThrottleRetryAfter time.Duration `yaml:"throttle_retry_after" default:"500ms" min:"1ms" doc:"The pause after the broker says that a quota is exceeded."`
}

// TopicOptions is the options block of a receiver's topic.
type TopicOptions struct {
	Subscription struct {
		QoSRecheckInterval time.Duration `yaml:"qos_recheck_interval" inert:"a subscription granted at QoS 0 is asked for again every few seconds"`
	} `yaml:"subscription" doc:"Settings of the subscription."`
}

// DurableIdentity implements config.DurableIdentifier.
func (o *SessionOptions) DurableIdentity() string {
	if o.Session.ClientIDSuffix == suffixHostname {
		return o.Session.ClientID + "-{member}"
	}
	return o.Session.ClientID
}

const (
	suffixNone     = "none"
	suffixHostname = "hostname"
	suffixNonce    = "nonce"

	version311    = "v3.1.1"
	idContentHash = "content_hash"
)

// Validate implements config.Options.
func (o *SessionOptions) Validate(c *config.Checker) {
	s, mode := &o.Session, c.SessionMode()
	if !c.Unresolved("session.broker_url") && !c.Unresolved("session.broker_urls") {
		s.validateBrokers(c, mode)
	}
	if err := checkText(s.ClientID); err != nil {
		c.Errorf("session.client_id", "%v", err)
	}
	// A credentials file may supply the rest, so then the check waits for it.
	if err := s.checkLogin(s.inlineLogin()); err != nil && o.CredentialsURI == "" {
		c.Errorf("session.username", "%v", err)
	}
	if !c.Unresolved("session.protocol_version") {
		s.validateVersion(c)
	}
	switch {
	case s.ClientIDSuffix == suffixNonce && mode.Durable():
		c.Errorf("session.client_id_suffix", "a nonce changes at each start, so the session could not resume: use hostname")
	case s.ClientIDSuffix == suffixHostname && mode == config.Exclusive:
		c.Errorf("session.client_id_suffix", "an exclusive session has one client id on every member: remove this key")
	}
	s.TLS.Validate(c, "session.tls")
	if s.Will != nil {
		if err := checkTopic(s.Will.Topic, false); err != nil {
			c.Errorf("session.will.topic", "%v", err)
		}
		if len(s.Will.Payload) > math.MaxUint16 {
			c.Errorf("session.will.payload", "MQTT allows at most %d bytes", math.MaxUint16)
		}
	}
}

func (s *Connection) validateVersion(c *config.Checker) {
	for _, rule := range [...]struct {
		key    string
		broken bool
	}{{"no_local", s.NoLocal}, {"session_expiry_interval", s.SessionExpiryInterval > 0}, {"clean_start", s.CleanStart && c.SessionMode() == config.Persistent}} {
		if rule.broken && s.is311() {
			c.Errorf("session."+rule.key, "MQTT 3.1.1 cannot do this: remove the key, or use protocol_version: v5")
		}
	}
	if s.MessageID == idContentHash && !s.is311() {
		c.Errorf("session.message_id", "content_hash is for protocol_version: v3.1.1; under MQTT 5, have producers set the user property %s", propertyID)
	}
}

func (s *Connection) validateBrokers(c *config.Checker, mode config.SessionMode) {
	key := "session.broker_url"
	switch {
	case (s.BrokerURL == "") == (len(s.BrokerURLs) == 0):
		c.Errorf(key, "set either broker_url or broker_urls, as in broker_url: tcp://localhost:1883")
		return
	case len(s.BrokerURLs) > 1 && mode.Durable():
		c.Errorf("session.broker_urls", "a session that resumes lives on one broker: list one URL")
	}
	for i, text := range s.urls() {
		if s.BrokerURL == "" {
			key = fmt.Sprintf("session.broker_urls[%d]", i)
		}
		b, err := parseBroker(text)
		if err == nil {
			err = checkEncryption(b, s.inlineLogin(), s.AllowPlaintextCredentials || c.Unresolved("session.allow_plaintext_credentials"))
		}
		if err != nil {
			c.Errorf(key, "%v", err)
		}
	}
}

func (s *Connection) urls() []string {
	if s.BrokerURL != "" {
		return []string{s.BrokerURL}
	}
	return s.BrokerURLs
}

// Validate implements config.Options.
func (o *SenderOptions) Validate(*config.Checker) {}

// Validate implements config.Options.
func (o *TopicOptions) Validate(*config.Checker) {}
