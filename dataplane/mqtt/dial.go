package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
	"github.com/cohort-bridge/cohort/dataplane/socket"
)

// broker is a parsed broker URL.
type broker struct {
	address string
	secure  bool
	// webSocket is nil for a plain stream.
	webSocket *url.URL
}

// String tells brokers apart. It leaves out the query, which may hold a token.
func (b broker) String() string {
	if b.webSocket != nil {
		return b.address + strings.TrimSuffix(b.webSocket.EscapedPath(), "/")
	}
	return b.address
}

// parseBroker's errors never quote the URL, which may hold a password.
func parseBroker(text string) (broker, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return broker{}, errors.New("write the broker as tcp://host:port or tls://host:port")
	}
	if u.User != nil {
		return broker{}, errors.New("put credentials in username and password, not in the URL")
	}
	var b broker
	var port string
	switch u.Scheme {
	case "tcp", "mqtt":
		port = "1883"
	case "ssl", "tls", "mqtts", "mqtt+ssl", "tcps":
		b.secure, port = true, "8883"
	case "ws":
		b.webSocket, port = u, "80"
	case "wss":
		b.webSocket, b.secure, port = u, true, "443"
	default:
		return broker{}, errors.New("the scheme must be tcp, mqtt or ws, or for TLS one of tls, ssl, mqtts, mqtt+ssl, tcps and wss")
	}
	port = cmp.Or(u.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return broker{}, errors.New("the port must be from 1 to 65535")
	}
	b.address = net.JoinHostPort(strings.ToLower(u.Hostname()), port)
	return b, nil
}

// stream carries MQTT packets, through TLS and WebSocket if the URL says so.
type stream struct {
	net.Conn
	// tcp lies beneath those layers.
	tcp socket.Conn
}

func (b broker) dial(ctx context.Context, trust credentials.TLS) (_ stream, err error) {
	var settings *tls.Config
	if b.secure {
		if settings, err = trust.Load(); err != nil {
			return stream{}, err
		}
		settings.ServerName, _, _ = net.SplitHostPort(b.address)
	}
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", b.address)
	if err != nil {
		return stream{}, err
	}
	s := stream{tcp: socket.Prompt(dialed)}
	if s.Conn = s.tcp; b.secure {
		secured := tls.Client(s.tcp, settings)
		s.Conn, err = secured, secured.HandshakeContext(ctx)
	}
	if err == nil && b.webSocket != nil {
		s.Conn, err = upgrade(ctx, s.Conn, b.webSocket)
	}
	if err != nil {
		_ = dialed.Close()
	}
	return s, err
}

// upgrade opens a WebSocket on a socket. It follows no redirect, so credentials go only where the config says.
func upgrade(ctx context.Context, socket net.Conn, to *url.URL) (net.Conn, error) {
	dialed := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	ws, response, err := websocket.Dial(ctx, to.String(), &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body
		Subprotocols: []string{"mqtt"},
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: dialed, DialTLSContext: dialed},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err // without the URL
	}
	switch {
	case err == nil:
		return &webSocketConn{socket, ws, websocket.NetConn(context.Background(), ws, websocket.MessageBinary)}, nil
	case response == nil || response.StatusCode == http.StatusSwitchingProtocols:
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("%w: the WebSocket handshake got HTTP status %d", dataplane.ErrDenied, response.StatusCode)
	default:
		return nil, fmt.Errorf("the WebSocket handshake got HTTP status %d: check the URL's path, which is often /mqtt", response.StatusCode)
	}
}

// webSocketConn leaves deadlines to the socket beneath, so that they work as on any other connection.
type webSocketConn struct {
	net.Conn
	ws     *websocket.Conn
	stream io.ReadWriter
}

func (c *webSocketConn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c *webSocketConn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// Close skips the closing handshake, which would wait on a dead peer. MQTT has said its own goodbye.
func (c *webSocketConn) Close() error { return c.ws.CloseNow() }
