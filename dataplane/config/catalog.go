package config

import "slices"

// Catalog lists the plugins that a document may use.
type Catalog struct {
	Transports []TransportSchema
	Processors []ProcessorSchema
}

// TransportSchema describes the options of a transport. Each function returns a
// new, zero Options. A nil Session means that the transport has no sessions; any
// other nil function, that the entry takes no options.
type TransportSchema struct {
	Name    string
	Aliases []string
	Summary string

	Session, Receiver, Sender, Topic func() Options
}

// ProcessorSchema describes the options of a type of processor.
type ProcessorSchema struct {
	Name, Summary string
	Options       func() Options
}

// Options is a pointer to a tagged struct that holds a whole options block. Its
// defaults are applied even when the block is absent.
type Options interface {
	// Validate reports what the tags cannot express. It may normalize its
	// receiver, and must touch neither the network nor the disk.
	Validate(*Checker)
}

// DurableIdentifier is implemented by session options that name state on a broker.
type DurableIdentifier interface {
	// DurableIdentity returns what the broker knows the session by, such as its client id.
	DurableIdentity() string
}

// Transport returns the transport with this name or alias, or nil.
func (c Catalog) Transport(name string) *TransportSchema {
	for i := range c.Transports {
		if t := &c.Transports[i]; t.Name == name || slices.Contains(t.Aliases, name) {
			return t
		}
	}
	return nil
}

// Processor returns the type of processor with this name, or nil.
func (c Catalog) Processor(name string) *ProcessorSchema {
	for i := range c.Processors {
		if p := &c.Processors[i]; p.Name == name {
			return p
		}
	}
	return nil
}
