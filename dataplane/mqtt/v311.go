package mqtt

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	packets311 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/cohort-bridge/cohort/dataplane"
)

// The client thinks in MQTT 5. For a 3.1.1 broker, this file translates its
// control packets both ways, and makes up for what that version cannot say.

// window311 is assumed in both directions, since 3.1.1 has no way to state one. It is
// Mosquitto's default, beyond which that broker acknowledges QoS 2 messages and discards them.
const window311 = 20

func encode311(p packets.Packet) ([]byte, error) {
	var old packets311.ControlPacket
	switch p := p.(type) {
	case *packets.Connect:
		old = &packets311.ConnectPacket{
			FixedHeader:  packets311.FixedHeader{MessageType: packets311.Connect},
			ProtocolName: p.ProtocolName, ProtocolVersion: 4,
			ClientIdentifier: p.ClientID, CleanSession: p.CleanStart, Keepalive: p.KeepAlive,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
			WillFlag: p.WillFlag, WillTopic: p.WillTopic, WillMessage: p.WillMessage, WillQos: p.WillQOS, WillRetain: p.WillRetain,
		}
	case *packets.Subscribe:
		old = &packets311.SubscribePacket{
			FixedHeader: packets311.FixedHeader{MessageType: packets311.Subscribe, Qos: 1},
			MessageID:   p.PacketID, Topics: []string{p.Subscriptions[0].Topic}, Qoss: []byte{p.Subscriptions[0].QoS},
		}
	case *packets.Unsubscribe:
		old = &packets311.UnsubscribePacket{
			FixedHeader: packets311.FixedHeader{MessageType: packets311.Unsubscribe, Qos: 1},
			MessageID:   p.PacketID, Topics: p.Topics,
		}
	case *packets.Disconnect:
		old = packets311.NewControlPacket(packets311.Disconnect)
	default:
		return nil, fmt.Errorf("MQTT 3.1.1 has no %T", p)
	}
	var b bytes.Buffer
	err := old.Write(&b)
	return b.Bytes(), err
}

// connackReasons gives the MQTT 5 reason for each return code of section 3.2.2.3 of the 3.1.1 specification.
var connackReasons = [...]byte{0, reasonBadVersion, reasonBadClientID, reasonUnavailable, reasonBadCredentials, reasonNotAuthorized}

// readControl311 reads a CONNACK, or the answer to a request about one filter.
func readControl311(r *bufio.Reader, length int, into packets.Packet) error {
	var body [3]byte // an UNSUBACK has no third byte, and so reads as a success
	if length < 2 || length > len(body) {
		return errMalformed
	}
	if _, err := io.ReadFull(r, body[:length]); err != nil {
		return err
	}
	switch p := into.(type) {
	case *packets.Connack:
		if p.SessionPresent, p.ReasonCode = body[0]&1 == 1, reasonFailure; int(body[1]) < len(connackReasons) {
			p.ReasonCode = connackReasons[body[1]]
		}
	case *packets.Suback:
		p.PacketID, p.Reasons = binary.BigEndian.Uint16(body[:]), body[2:]
	}
	return nil
}

// grants remembers the subscriptions that a 3.1.1 session is known to have, by
// filter and QoS, since asking again has the broker repeat its retained messages.
type grants struct {
	mu  sync.Mutex
	qos map[string]byte
}

func (g *grants) has(sub dataplane.Subscription) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	qos, known := g.qos[sub.Key]
	return known && qos == sub.QoS
}

func (g *grants) add(sub dataplane.Subscription) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.qos == nil {
		g.qos = map[string]byte{}
	}
	g.qos[sub.Key] = sub.QoS
}

// forget comes before any request about the filter, whose answer may never arrive.
func (g *grants) forget(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.qos, key)
}

func (g *grants) take() (qos map[string]byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	qos, g.qos = g.qos, nil
	return qos
}

// contentHash is the id of a message under message_id: content_hash.
func contentHash(m *dataplane.Message) string {
	h := sha256.New()
	h.Write(append([]byte(m.Topic), 0)) // no topic holds a zero byte
	h.Write(m.Payload)
	return hex.EncodeToString(h.Sum(nil))
}

func (s *Connection) is311() bool { return s.ProtocolVersion == version311 }

// window is a configured window, or else the default for the protocol.
func (s *Connection) window(configured, forVersion5 int) int {
	if s.is311() {
		return cmp.Or(configured, window311)
	}
	return cmp.Or(configured, forVersion5)
}
