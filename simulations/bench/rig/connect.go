package rig

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/eclipse/paho.golang/packets"
)

// side is one end of the bridge.
type side string

const (
	source      side = "source"
	destination side = "destination"
)

// Listen serves as both brokers on loopback, over TLS unless secure is nil.
func (r *Rig) Listen(secure *tls.Config) (sourceAddr, destinationAddr string, err error) {
	sourceAddr, sourceErr := r.listen(source, secure)
	destinationAddr, destinationErr := r.listen(destination, secure)
	return sourceAddr, destinationAddr, errors.Join(sourceErr, destinationErr)
}

// Dial publishes to one real broker and subscribes at another.
func (r *Rig) Dial(sourceAddr, destinationAddr string) error {
	subscribe := &packets.Subscribe{PacketID: 1, Properties: &packets.Properties{},
		Subscriptions: []packets.SubOptions{{Topic: destinationRoot + "/#", QoS: r.load.QoS}}}
	return errors.Join(r.dial(destination, destinationAddr, "", subscribe), r.dial(source, sourceAddr, sourceRoot))
}

// Loop joins the two ends with no bridge between them.
func (r *Rig) Loop() error {
	addr, err := r.listen(destination, nil)
	if err != nil {
		return err
	}
	return r.dial(source, addr, destinationRoot)
}

func (r *Rig) listen(at side, secure *tls.Config) (addr string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	context.AfterFunc(r.life, func() { _ = listener.Close() })
	r.workers.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				r.end(err)
				return
			}
			r.workers.Go(r.newConn(at, socket, sourceRoot).serve)
		}
	})
	return listener.Addr().String(), nil
}

// dial connects as a client. At the source, it publishes on every route under root.
func (r *Rig) dial(at side, addr, root string, requests ...packets.Packet) error {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return fmt.Errorf("connect to the %s: %w", at, err)
	}
	c := r.newConn(at, socket, root)
	c.reply(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "rig-" + string(at),
		CleanStart: true, Properties: r.receiveMaximum()})
	for _, request := range requests {
		c.reply(request)
	}
	err = c.flush()
	r.workers.Go(c.serve)
	return err
}

func (r *Rig) receiveMaximum() *packets.Properties {
	return &packets.Properties{ReceiveMaximum: new(uint16(r.load.Window))}
}

// control handles the packets that are too rare for their cost to matter.
func (c *conn) control(p packet) error {
	decoded, err := p.decode()
	if err != nil {
		return err
	}
	switch q := decoded.(type) {
	case *packets.Connect:
		if q.ProtocolVersion != 5 {
			return errors.New("the rig speaks only MQTT 5")
		}
		c.openStream(q.Properties)
		c.reply(&packets.Connack{Properties: c.rig.receiveMaximum()})
	case *packets.Connack:
		if q.ReasonCode != 0 {
			c.rig.end(fmt.Errorf("the %s refused the rig: %s", c.side, q.Reason()))
		} else if c.openStream(q.Properties); c.stream != nil {
			c.stream.subscribe("#", subscription{qos: c.rig.load.QoS})
		}
	case *packets.Subscribe:
		granted := &packets.Suback{PacketID: q.PacketID, Properties: &packets.Properties{}}
		for _, sub := range q.Subscriptions {
			granted.Reasons = append(granted.Reasons, sub.QoS)
			if c.stream != nil {
				c.stream.subscribe(sub.Topic, subscription{sub.QoS, q.Properties.SubscriptionIdentifier})
			}
		}
		c.reply(granted)
	case *packets.Unsubscribe:
		if c.stream != nil {
			c.stream.unsubscribe(q.Topics)
		}
		c.reply(&packets.Unsuback{PacketID: q.PacketID, Reasons: make([]byte, len(q.Topics)), Properties: &packets.Properties{}})
	case *packets.Pingreq:
		c.reply(&packets.Pingresp{})
	case *packets.Disconnect:
		return fmt.Errorf("DISCONNECT with reason %#x", q.ReasonCode)
	}
	return nil
}

// openStream gives a connection to the source its traffic, within what its peer will take.
func (c *conn) openStream(peer *packets.Properties) {
	if c.side != source {
		return
	}
	window := c.rig.load.Window
	if peer != nil && peer.ReceiveMaximum != nil {
		window = min(window, int(*peer.ReceiveMaximum))
	}
	c.stream = c.rig.newStream(c, window)
}
