package harness

import (
	"bytes"
	"text/template"
	"time"
)

// The topics of a rig's traffic.
const (
	SourceTopic = "events/sample"
	// DestinationLevel starts every address that a rig collects from.
	DestinationLevel = "processed"
)

// Bridge is a config with one route, from a subscription that the members share.
// Change a copy to make the next version.
type Bridge struct {
	Members   []string
	SourceURL string
	// DestinationURL, if set, gives the sender a session of its own.
	DestinationURL string
	Address        string
	// Exclusive has one member at a time run the source, as ExclusiveClientID.
	Exclusive bool
	// Window, Hold and LeaseTTL are left out when zero.
	Window, Hold, LeaseTTL time.Duration
}

// ExclusiveClientID is the client id of an exclusive source session.
const ExclusiveClientID = "sample-in"

// SourceClientID is the client id of a member's source session.
func SourceClientID(m *Member) string { return "sample-in-" + m.ID }

var bridgeTemplate = template.Must(template.New("bridge").Parse(`bridge:
  id: sample
  deployment_mode: clustered
  cluster:
    rollout: coordinated
    members:
{{- range .Members}}
      - {{printf "%q" .}}
{{- end}}
{{- with .Window}}
    confirm_window: {{.}}
{{- end}}
{{- with .Hold}}
    confirm_hold: {{.}}
{{- end}}

sessions:
  - id: source
    transport: mqtt
    session_mode: {{if .Exclusive}}exclusive{{else}}persistent{{end}}
    options:
      session:
        broker_url: {{printf "%q" .SourceURL}}
        client_id: sample-in
{{- if not .Exclusive}}
        client_id_suffix: hostname
{{- end}}
{{- with .DestinationURL}}
  - id: destination
    transport: mqtt
    options:
      session:
        broker_url: {{printf "%q" .}}
        client_id: sample-out
        client_id_suffix: hostname
{{- end}}

receivers:
  - id: events
    session_id: source
    topics:
      - { topic: "{{if not .Exclusive}}$share/sample/{{end}}events/#", qos: 1 }

senders:
  - { id: out, session_id: {{if .DestinationURL}}destination{{else}}source{{end}} }

bindings:
  - { id: onward, sender_id: out, address: {{printf "%q" .Address}} }

routes:
  - { id: forward, receiver_id: events, bindings: [onward]{{with .LeaseTTL}}, session: { session_id: source, sender_id: out, lease_ttl: {{.}} }{{end}} }
`))

// YAML returns the document.
func (b Bridge) YAML() []byte {
	var text bytes.Buffer
	if err := bridgeTemplate.Execute(&text, b); err != nil {
		panic(err) // the template names a field that Bridge lacks
	}
	return text.Bytes()
}
