package config

// SessionMode says what a broker keeps of a session, and who may hold it.
type SessionMode string

// The session modes.
const (
	Ephemeral  SessionMode = "ephemeral"
	Persistent SessionMode = "persistent"
	Exclusive  SessionMode = "exclusive"
)

// Durable reports whether the broker keeps the session between connections.
func (m SessionMode) Durable() bool { return m == Persistent || m == Exclusive }

// Session is a connection to a broker.
type Session struct {
	ID        string      `yaml:"id" required:"true" literal:"true" doc:"The name by which receivers and senders use it."`
	Transport string      `yaml:"transport" required:"true" literal:"true" doc:"The protocol."` // the canonical name
	Mode      SessionMode `yaml:"session_mode" default:"ephemeral" enum:"ephemeral,persistent,exclusive" doc:"Starts clean (ephemeral), resumes (persistent), or resumes on one member at a time (exclusive)."`
	Options   Options     `yaml:"options" doc:"The transport's session options."`
}

// Receiver is a source of messages.
type Receiver struct {
	ID        string  `yaml:"id" required:"true" literal:"true" doc:"The name by which routes use it."`
	Transport string  `yaml:"transport" literal:"true" doc:"The protocol; by default the session's."` // the canonical name, always set
	SessionID string  `yaml:"session_id" literal:"true" doc:"The session to receive on."`
	Topics    []Topic `yaml:"topics" doc:"What to subscribe to."`
	Options   Options `yaml:"options" doc:"The transport's receiver options."`
}

// Topic is one subscription of a receiver.
type Topic struct {
	Topic   string  `yaml:"topic" required:"true" doc:"The topic filter."`
	QoS     int     `yaml:"qos" min:"0" max:"2" doc:"The quality of service to subscribe with."`
	Options Options `yaml:"options" doc:"The transport's subscription options."`
}

// Sender is a way to send messages.
type Sender struct {
	ID        string  `yaml:"id" required:"true" literal:"true" doc:"The name by which bindings use it."`
	Transport string  `yaml:"transport" literal:"true" doc:"The protocol; by default the session's."` // the canonical name, always set
	SessionID string  `yaml:"session_id" literal:"true" doc:"The session to send on."`
	Options   Options `yaml:"options" doc:"The transport's sender options."`
}

// Binding is a destination: a sender and an address.
type Binding struct {
	ID        string           `yaml:"id" required:"true" literal:"true" doc:"The name by which routes use it."`
	SenderID  string           `yaml:"sender_id" required:"true" literal:"true" doc:"The sender."`
	SessionID string           `yaml:"session_id" literal:"true" doc:"The sender's session, which is the default."`
	Address   string           `yaml:"address" doc:"Where to send; each {name} becomes the header of that name. Empty leaves it to the sender."`
	Options   map[string]Value `yaml:"options" secret:"true" inert:"a binding takes its settings from its sender"`
}

// Processor is a step that routes apply to messages.
type Processor struct {
	ID      string  `yaml:"id" required:"true" literal:"true" doc:"The name by which routes use it."`
	Type    string  `yaml:"type" required:"true" literal:"true" doc:"The kind of processor."`
	Options Options `yaml:"options" doc:"The options of that kind."`
}
