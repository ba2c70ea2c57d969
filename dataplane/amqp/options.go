package amqp

import (
	"cmp"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// SessionOptions is the options block of a session.
type SessionOptions struct {
	Session        Connection      `yaml:"session" doc:"How to reach the broker."`
	CredentialsURI credentials.URI `yaml:"credentials_uri" doc:"A file with the user name, password and certificates, read at each connect."`
}

// Connection describes one client of a broker.
type Connection struct {
	BrokerURL      string          `yaml:"broker_url" required:"true" doc:"The broker, as amqp://host:port/vhost, or amqps:// for TLS."`
	Username       string          `yaml:"username" doc:"The user name; it wins over one in the URL."`
	Password       string          `yaml:"password" secret:"true" doc:"The password."`
	Vhost          string          `yaml:"vhost" doc:"The virtual host; it wins over one in the URL."`
	Heartbeat      time.Duration   `yaml:"heartbeat" default:"10s" min:"1s" doc:"How often each side shows that it is alive."`
	ConnectTimeout time.Duration   `yaml:"connect_timeout" default:"30s" min:"1ms" doc:"The limit on each attempt."`
	TLS            credentials.TLS `yaml:"tls" doc:"Certificates."`
}

// ReceiverOptions is the options block of a receiver.
type ReceiverOptions struct {
	Receiver Consuming `yaml:"receiver" doc:"What to consume."`
}

// Consuming describes a consumer.
type Consuming struct {
	QueueName     string `yaml:"queue_name" doc:"The queue; by default each topic names one."`
	ConsumerTag   string `yaml:"consumer_tag" doc:"What the broker calls the consumer."`
	Exclusive     bool   `yaml:"exclusive" doc:"Be the queue's only consumer."`
	PrefetchCount int    `yaml:"prefetch_count" default:"256" min:"1" max:"65535" doc:"How many unacknowledged messages the broker may send."`
}

// TopicOptions is the options block of a receiver's topic.
type TopicOptions struct {
	Subscription QueueBinding `yaml:"subscription" doc:"An exchange to bind the queue to."`
}

// QueueBinding feeds a queue from an exchange.
type QueueBinding struct {
	Exchange
	RoutingKey string `yaml:"routing_key" doc:"The binding key; by default the topic."`
}

// Exchange is one that is declared if it does not exist.
type Exchange struct {
	Name    string `yaml:"exchange" doc:"The exchange."`
	Type    string `yaml:"exchange_type" default:"direct" doc:"Its type, such as direct, topic or fanout."`
	Durable bool   `yaml:"durable" default:"true" doc:"Whether what is declared outlives the broker."`
}

// SenderOptions is the options block of a sender.
type SenderOptions struct {
	Sender struct {
		Exchange     string        `yaml:"exchange" doc:"The exchange; the default one routes to the queue that the key names."`
		RoutingKey   string        `yaml:"routing_key" doc:"The key for a binding with no address."`
		DeliveryMode string        `yaml:"delivery_mode" default:"persistent" enum:"persistent,transient,2,1" doc:"Whether the broker writes messages to disk."`
		Mandatory    bool          `yaml:"mandatory" default:"true" doc:"Dead-letter a message that no queue takes; otherwise the broker discards it."`
		Timeout      time.Duration `yaml:"timeout" default:"30s" min:"1ms" doc:"How long the broker may take to confirm before the connection is remade, unless the route sets send_timeout."`
	} `yaml:"sender" doc:"How to publish."`
	Publisher *Exchange `yaml:"publisher" doc:"Declare the exchange."`
}

// Validate implements config.Options.
func (o *SessionOptions) Validate(c *config.Checker) {
	o.Session.TLS.Validate(c, "session.tls")
	if _, err := amqp.ParseURI(o.Session.BrokerURL); err != nil { // its text may quote a password
		c.Errorf("session.broker_url", "write the broker as amqp://host:port/vhost or amqps://host:port/vhost")
	}
}

// Validate implements config.Options.
func (*ReceiverOptions) Validate(*config.Checker) {}

// Validate implements config.Options.
func (*TopicOptions) Validate(*config.Checker) {}

// Validate implements config.Options.
func (o *SenderOptions) Validate(c *config.Checker) {
	if p := o.Publisher; p != nil {
		if p.Name != "" && o.Sender.Exchange != "" && p.Name != o.Sender.Exchange && !c.Unresolved("sender.exchange") {
			c.Errorf("publisher.exchange", "the sender publishes to another exchange: name the same one, or leave this out")
		}
		p.Name = cmp.Or(p.Name, o.Sender.Exchange)
		o.Sender.Exchange = p.Name
	}
}
