package broker

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"strings"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"
)

type embedded struct{ *mochi.Server }

func (e embedded) end(bool) { _ = e.Close() }

func (b *Broker) startEmbedded() (server, error) {
	capabilities := mochi.NewDefaultServerCapabilities()
	capabilities.MaximumPacketSize = uint32(b.MaxPacketSize)
	capabilities.MaximumInflight, capabilities.MaximumClientWritesPending = math.MaxUint16, math.MaxUint16
	s := mochi.New(&mochi.Options{Capabilities: capabilities, Logger: slog.New(slog.DiscardHandler)})
	if err := errors.Join(s.AddHook(&rules{Options: b.Options}, nil), s.AddHook(&safekeeping{}, nil)); err != nil {
		return nil, err
	}
	listener := listeners.Config{ID: "tcp", Address: b.Addr}
	if c := b.Certificates; c != nil {
		pair, err := tls.LoadX509KeyPair(c.Server.Cert, c.Server.Key)
		if err != nil {
			return nil, err
		}
		listener.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: c.Pool}
		if b.ClientCertificates {
			listener.TLSConfig.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	if err := s.AddListener(listeners.NewTCP(listener)); err != nil {
		return nil, err
	}
	return embedded{s}, s.Serve()
}

type rules struct {
	mochi.HookBase
	Options Options
}

func (*rules) ID() string { return "rules" }

func (*rules) Provides(event byte) bool {
	return event == mochi.OnConnectAuthenticate || event == mochi.OnACLCheck || event == mochi.OnPacketRead
}

func (r *rules) OnConnectAuthenticate(_ *mochi.Client, p packets.Packet) bool {
	password, known := r.Options.Users[string(p.Connect.Username)]
	return len(r.Options.Users) == 0 || known && password == string(p.Connect.Password)
}

func (r *rules) OnACLCheck(_ *mochi.Client, topic string, write bool) bool {
	return !write || r.Options.Forbidden == "" || !strings.HasPrefix(topic, r.Options.Forbidden+"/")
}

// OnPacketRead turns flow control off. A message that mochi holds back for a
// full window is forgotten as it is sent, and the window never reopens.
func (*rules) OnPacketRead(_ *mochi.Client, p packets.Packet) (packets.Packet, error) {
	p.Properties.ReceiveMaximum = 0
	return p, nil
}
