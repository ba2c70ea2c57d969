// Package processors holds the built-in steps that routes apply to messages.
package processors

import (
	"fmt"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// All returns every type of processor in this package.
func All() []dataplane.Plugin {
	return []dataplane.Plugin{Filter(), Transform(), Headers(), Tenant(), CircuitBreaker()}
}

// buildable is a pointer to an options block that makes a processor.
type buildable[T any] interface {
	*T
	config.Options
	build() (dataplane.Processor, error)
}

func define[T any, P buildable[T]](name, summary string) dataplane.ProcessorType {
	return dataplane.ProcessorType{
		Schema: config.ProcessorSchema{Name: name, Summary: summary, Options: func() config.Options { return P(new(T)) }},
		Build:  func(entry *config.Processor) (dataplane.Processor, error) { return entry.Options.(P).build() },
	}
}

// PayloadLimit is the option of the processors that read payloads.
type PayloadLimit struct {
	MaxPayloadBytes int `yaml:"max_payload_bytes" min:"0" doc:"A larger payload fails the message; 0 leaves the limit to the source."`
}

func (l PayloadLimit) admit(payload []byte) error {
	if l.MaxPayloadBytes > 0 && len(payload) > l.MaxPayloadBytes {
		return dataplane.Rejected(dataplane.CodeTooLarge,
			fmt.Errorf("the payload has %d bytes, and the processor's max_payload_bytes is %d", len(payload), l.MaxPayloadBytes))
	}
	return nil
}

func invalidPayload(err error) error { return dataplane.Rejected(dataplane.CodeInvalidPayload, err) }
