// Package broker runs a real MQTT broker on loopback: Mosquitto, or one that is embedded.
package broker

import (
	"errors"
	"os"

	"github.com/cohort-bridge/cohort/simulations/ports"
)

// Kind chooses the broker.
type Kind int

const (
	// Best is Mosquitto when it is installed, and otherwise the embedded one.
	Best Kind = iota
	Mosquitto
	// Embedded needs nothing installed. It ignores a client's Receive Maximum,
	// redelivers out of order and keeps nothing across a restart.
	Embedded
)

func (k Kind) String() string {
	if k == Mosquitto {
		return "Mosquitto"
	}
	return "the embedded broker"
}

// Options describe a broker. The zero value admits anyone and queues plenty.
type Options struct {
	Kind Kind
	// Users maps names to passwords. With any, nobody else may connect.
	Users map[string]string
	// Forbidden, if set, is a first topic level under which publishes are refused.
	Forbidden string
	// TLS serves on a certificate of a fresh authority; ClientCertificates demands one from clients too.
	TLS, ClientCertificates bool
	// MaxPacketSize is stated to clients and enforced.
	MaxPacketSize int
	// DefaultQueueLimit keeps Mosquitto's own limit of 1,000 messages for each client.
	DefaultQueueLimit bool
	// Persistent has Mosquitto keep sessions across Stop and Restart.
	Persistent bool
	// Extra lines end Mosquitto's config.
	Extra string
}

// Broker is a running broker. Its methods are not for concurrent use.
type Broker struct {
	// Options may be changed before a Restart.
	Options
	// Addr is its host and port, which a restart keeps.
	Addr string
	// Certificates is set for a TLS broker.
	Certificates *Certificates

	dir    string
	server server
}

type server interface {
	// end stops the server: gracefully, or as a crash would.
	end(gracefully bool)
}

// Start returns once the broker accepts connections.
func Start(options Options) (_ *Broker, err error) {
	if _, installed := MosquittoPath(); options.Kind == Best {
		if options.Kind = Embedded; installed {
			options.Kind = Mosquitto
		}
	}
	b := &Broker{Options: options}
	if b.Addr, err = ports.Reserve(); err != nil {
		return nil, err
	}
	if b.dir, err = os.MkdirTemp("", "cohort-broker-"); err != nil {
		return nil, err
	}
	if options.TLS {
		b.Certificates, err = NewCertificates(b.dir)
	}
	if err == nil {
		err = b.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	return b, nil
}

// URL is the broker's address as a config names it.
func (b *Broker) URL() string {
	if b.TLS {
		return "tls://" + b.Addr
	}
	return "tcp://" + b.Addr
}

// Kill ends the broker as a crash would.
func (b *Broker) Kill() { b.end(false) }

// Stop ends the broker gracefully.
func (b *Broker) Stop() { b.end(true) }

func (b *Broker) end(gracefully bool) {
	if b.server != nil {
		b.server.end(gracefully)
		b.server = nil
	}
}

// Restart starts the broker on its port, stopping it first if it is running.
func (b *Broker) Restart() (err error) {
	b.Stop()
	if b.Kind == Mosquitto {
		b.server, err = b.startMosquitto()
	} else {
		b.server, err = b.startEmbedded()
	}
	return err
}

// Close ends the broker and removes its files.
func (b *Broker) Close() {
	b.Kill()
	_ = os.RemoveAll(b.dir) // a temporary directory
}
