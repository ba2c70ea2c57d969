// Package traffic publishes and collects messages on a test broker, and accounts for them.
// It uses paho's own client, so it shares no MQTT code with the bridge.
package traffic

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/simulations/broker"
)

// Received is a message and when it came.
type Received struct {
	*paho.Publish
	At time.Time
}

// Client keeps all that it receives. Its session is durable, so after Reconnect it has missed nothing that the broker kept.
type Client struct {
	broker  *broker.Broker
	id      string
	filters []string
	// handle, unless nil, takes each message in place of received.
	handle func(Received)

	mu       sync.Mutex
	paho     *paho.Client
	received []Received
}

// Dial connects with whatever the broker demands, and subscribes to the filters.
func Dial(ctx context.Context, b *broker.Broker, filters ...string) (*Client, error) {
	return Tap(ctx, b, nil, filters...)
}

// Tap is Dial for a long run: the client hands each message over, in order, and keeps none.
func Tap(ctx context.Context, b *broker.Broker, handle func(Received), filters ...string) (*Client, error) {
	c := &Client{broker: b, id: "traffic-" + rand.Text()[:8], filters: filters, handle: handle}
	return c, c.Reconnect(ctx)
}

// Reconnect connects and subscribes again, as after a restart of the broker.
func (c *Client) Reconnect(ctx context.Context) error {
	c.Close()
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: 30 * time.Second,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){c.keep},
	})
	connect := &paho.Connect{ClientID: c.id, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600)), RequestProblemInfo: true}}
	for name, password := range c.broker.Users {
		connect.Username, connect.Password, connect.UsernameFlag, connect.PasswordFlag = name, []byte(password), true, true
	}
	if _, err := client.Connect(ctx, connect); err != nil {
		return fmt.Errorf("connect to %s: %w", c.broker.Addr, err)
	}
	c.mu.Lock()
	c.paho = client
	c.mu.Unlock()
	for _, filter := range c.filters {
		options := []paho.SubscribeOptions{{Topic: filter, QoS: 1, RetainAsPublished: true}}
		if _, err := client.Subscribe(ctx, &paho.Subscribe{Subscriptions: options}); err != nil {
			return fmt.Errorf("subscribe to %s: %w", filter, err)
		}
	}
	return nil
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	certificates := c.broker.Certificates
	if certificates == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", c.broker.Addr)
	}
	pair, err := tls.LoadX509KeyPair(certificates.Client.Cert, certificates.Client.Key)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: certificates.Pool, Certificates: []tls.Certificate{pair}}}
	return dialer.DialContext(ctx, "tcp", c.broker.Addr)
}

func (c *Client) keep(r paho.PublishReceived) (bool, error) {
	if c.handle != nil {
		c.handle(Received{r.Packet, time.Now()})
		return true, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, Received{r.Packet, time.Now()})
	return true, nil
}

func (c *Client) connection() *paho.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.paho
}

// Publish returns once the broker has accepted a message.
func (c *Client) Publish(ctx context.Context, p *paho.Publish) error {
	_, err := c.connection().Publish(ctx, p)
	return err
}

// Received returns what has come so far.
func (c *Client) Received() []Received {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.received)
}

// Close disconnects.
func (c *Client) Close() {
	if client := c.connection(); client != nil {
		_ = client.Disconnect(&paho.Disconnect{}) // the broker may be gone
	}
}
