// Package mllp is the transport that receives HL7 v2 messages over the minimal lower layer protocol.
package mllp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// Transport returns the plugin.
func Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:     "mllp",
			Summary:  "Receives HL7 v2 messages over MLLP.",
			Receiver: func() config.Options { return new(ReceiverOptions) },
		},
		Build: build,
	}
}

// ReceiverOptions is the options block of a receiver.
type ReceiverOptions struct {
	Host                string        `yaml:"host" default:"127.0.0.1" doc:"The address to listen on; 0.0.0.0 for all of them."`
	Port                int           `yaml:"port" default:"2575" min:"1" max:"65535" doc:"The port, which no other receiver may have."`
	TLS                 TLS           `yaml:"tls" doc:"With a certificate, the port speaks only TLS. The files are read for each connection."`
	MaxMessageSize      int           `yaml:"max_message_size" default:"8388608" min:"1024" doc:"The largest message, in bytes."`
	MaxConnections      int           `yaml:"max_connections" default:"1024" min:"1" doc:"Any further connection is closed at once."`
	IdleTimeout         time.Duration `yaml:"idle_timeout" default:"1h" min:"0s" doc:"A connection that starts no message for this long is closed. Zero is no limit."`
	ReadTimeout         time.Duration `yaml:"read_timeout" default:"1m" min:"1ms" doc:"The limit on a handshake, on the rest of a message that has started, and on writing its ACK."`
	MaxDispatchDuration time.Duration `yaml:"max_dispatch_duration" default:"5m" min:"1ms" doc:"How long a message may wait to be settled before its connection is closed with no ACK."`
	MaxConnectionAge    time.Duration `yaml:"max_connection_age" min:"0s" doc:"An older connection is closed after its next ACK, so that its sender can move to another member. Zero is no limit."`
}

// TLS names a listener's certificates.
type TLS struct {
	CertFile     string `yaml:"cert_file" doc:"The certificate to present."`
	KeyFile      string `yaml:"key_file" doc:"That certificate's key."`
	ClientCAFile string `yaml:"client_ca_file" doc:"If set, senders need a certificate from one of these authorities."`
}

// Validate implements config.Options.
func (o *ReceiverOptions) Validate(c *config.Checker) {
	if net.ParseIP(o.Host) == nil && strings.ContainsAny(o.Host, ":/[] ") {
		c.Errorf("host", "write only an address or a name here, and the port under port")
	}
	if t := o.TLS; t != (TLS{}) && (t.CertFile == "" || t.KeyFile == "") && !c.Unresolved("tls.cert_file") && !c.Unresolved("tls.key_file") {
		c.Errorf("tls", "set both cert_file and key_file")
	}
}

// load returns nil when there is to be no TLS.
func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	c, err := credentials.TLS{CertFile: t.CertFile, KeyFile: t.KeyFile, CACertFile: t.ClientCAFile}.Load()
	if err == nil && t.ClientCAFile != "" {
		c.ClientCAs, c.ClientAuth = c.RootCAs, tls.RequireAndVerifyClientCert
	}
	return c, err
}

type endpoint struct {
	listener.Receiver
	options *ReceiverOptions
}

func build(spec dataplane.Spec) (dataplane.Endpoint, error) {
	if spec.Receiver == nil {
		return nil, errors.New("the mllp transport only receives")
	}
	options := spec.Receiver.Options.(*ReceiverOptions)
	_, err := options.TLS.load()
	// Without the host: a trial that changes only that could not bind beside the old listener.
	return &endpoint{listener.Receiver{Identity: "port " + strconv.Itoa(options.Port)}, options}, err
}

func (e *endpoint) Connect(ctx context.Context, link dataplane.Link) (dataplane.Conn, error) {
	s, running := listener.Inherit[*server](link)
	if running && s.options.Load().Host != e.options.Host {
		s.finish(ctx)
		running = false
	}
	if running {
		s.use(e.options)
	} else {
		socket, err := listener.Listen(net.JoinHostPort(e.options.Host, strconv.Itoa(e.options.Port)))
		if err != nil {
			return nil, err
		}
		s = serve(socket, e.options)
	}
	return listener.NewSource(s, s.door, link.Inlet), nil
}
