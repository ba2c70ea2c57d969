package nats

import (
	"net/url"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// SessionOptions is the options block of a session.
type SessionOptions struct {
	Session        Connection      `yaml:"session" doc:"How to reach the server."`
	CredentialsURI credentials.URI `yaml:"credentials_uri" doc:"A file with the user name, password and certificates, read at each connect."`
}

// Connection describes one client of a NATS server.
type Connection struct {
	BrokerURL                 string          `yaml:"broker_url" required:"true" doc:"The server, as nats://host:port, or tls://host:port for TLS. Separate several of one cluster with commas."`
	Username                  string          `yaml:"username" doc:"The user name."`
	Password                  string          `yaml:"password" secret:"true" doc:"The password."`
	Token                     string          `yaml:"token" secret:"true" doc:"A token, in place of those."`
	CredsFile                 string          `yaml:"creds_file" doc:"A file with a user's JWT and seed."`
	AllowPlaintextCredentials bool            `yaml:"allow_plaintext_credentials" doc:"Permit a password or token without TLS."`
	TLS                       credentials.TLS `yaml:"tls" doc:"Certificates. Only the URL's scheme turns TLS on."`
	ConnectTimeout            time.Duration   `yaml:"connect_timeout" default:"10s" min:"1ms" doc:"The limit on each attempt, and on each request to JetStream."`
	PingInterval              time.Duration   `yaml:"ping_interval" default:"10s" min:"1ms" doc:"The connection is given up after two pings go unanswered."`
}

// ReceiverOptions is the options block of a receiver.
type ReceiverOptions struct {
	Receiver struct {
		Stream        string        `yaml:"stream" required:"true" doc:"The stream to read, which must exist."`
		Consumer      string        `yaml:"consumer" doc:"The start of the durable consumers' names, one for each topic; by default the receiver's id and a hash of the bridge's."`
		Start         string        `yaml:"start" default:"all" enum:"all,new" doc:"Where a consumer begins when it is first made."`
		AckWait       time.Duration `yaml:"ack_wait" default:"3s" min:"300ms" doc:"How long a dead member's messages wait before they go to another."`
		MaxAckPending int           `yaml:"max_ack_pending" default:"1024" min:"1" doc:"How many unacknowledged messages a consumer may have out."`
	} `yaml:"receiver" doc:"What to consume."`
}

// SenderOptions is the options block of a sender.
type SenderOptions struct {
	Sender struct {
		DefaultSubject string        `yaml:"default_subject" doc:"The subject for a binding with no address."`
		Timeout        time.Duration `yaml:"timeout" default:"10s" min:"1ms" doc:"How long a stream may take to answer before the connection is remade, unless the route sets send_timeout."`
	} `yaml:"sender" doc:"How to publish."`
}

func (c *Connection) secure() bool { return strings.HasPrefix(c.BrokerURL, "tls://") }

// Validate implements config.Options.
func (o *SessionOptions) Validate(c *config.Checker) {
	const key = "session.broker_url"
	s := &o.Session
	s.TLS.Validate(c, "session.tls")
	for text := range strings.SplitSeq(s.BrokerURL, ",") {
		switch u, err := url.Parse(strings.TrimSpace(text)); {
		case err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" || (u.Scheme == "tls") != s.secure():
			c.Errorf(key, "write every server as nats://host:port, or every one as tls://host:port")
		case u.User != nil:
			c.Errorf(key, "put credentials in username and password, not in the URL")
		case u.RawQuery != "": // the client would ignore it, and errors would repeat it
			c.Errorf(key, "a NATS URL has no query: put a token in the key token")
		}
	}
	switch {
	case s.secure():
	case s.TLS != credentials.TLS{}:
		c.Errorf(key, "tls is configured but this URL is not encrypted: use tls://")
	case s.Password+s.Token+string(o.CredentialsURI) != "" && !s.AllowPlaintextCredentials && !c.Unresolved("session.allow_plaintext_credentials"):
		c.Errorf(key, "the credentials would travel unencrypted: use tls://, or set allow_plaintext_credentials: true")
	}
}

// Validate implements config.Options.
func (o *ReceiverOptions) Validate(c *config.Checker) {
	for _, name := range [...][2]string{{"stream", o.Receiver.Stream}, {"consumer", o.Receiver.Consumer}} {
		if strings.ContainsAny(name[1], notInNames) {
			c.Errorf("receiver."+name[0], "the name cannot hold spaces or any of . * > / \\")
		}
	}
}

const notInNames = " \t\r\n.*>/\\"

// Validate implements config.Options.
func (*SenderOptions) Validate(*config.Checker) {}
